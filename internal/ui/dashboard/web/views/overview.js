// All stacks, with trouble first.

import { get, groupsOf } from '../api.js';
import { h } from '../dom.js';
import { count, number, sum } from '../format.js';
import { card, choices, filter, groupRows, inTrouble, link, more, results, stateOf, states, table, tone, worstFirst } from '../parts.js';
import { matches, sought } from '../route.js';
import { warned, warningBox } from '../warnings.js';
import { loadTrouble, troubleCards } from '../why.js';
import { health } from './group.js';

const LISTED = 200;
const FOUND = 20;

const asks = (query) => ({ limit: FOUND, match: sought(query) });

const find = (_, asked, signal) => asked.match && get('status', asked, signal);

async function load(_, signal) {
  const groups = groupsOf(await get('status', { limit: -1 }, signal)).sort(worstFirst);
  return { groups, trouble: await loadTrouble(groups, signal) };
}

function headline(groups) {
  const troubled = groups.filter(inTrouble).length;
  const working = groups.filter((g) => g.state === 'working').length;
  if (troubled) return `${count(troubled, 'group')} ${troubled === 1 ? 'needs' : 'need'} attention`;
  if (working) return `${count(working, 'group')} at work`;
  const waiting = groups.filter((g) => g.state === 'waiting').length;
  if (waiting) return `${count(waiting, 'group')} ${waiting === 1 ? 'waits for its window' : 'wait for their windows'}`;
  return groups.some(warned) ? 'At rest, with warnings' : 'All is at rest';
}

function instances(status, outdated) {
  const found = groupsOf(status).flatMap((g) => g.instances.map((i) => ({ ...i, path: `${g.key}/${i.name}` })));
  return found.length > 0 && card('Instances', null, results(outdated, table(found, (i) => i.id, {
    Name: (i) => link(i.path, i.path, true),
    Phase: (i) => h('span.dot', { class: tone(i) }, i.phase),
    Health: (i) => health(i) && h('span.health', { class: i.health }, i.health),
    Host: (i) => i.host,
    Address: (i) => i.address,
  }), more(status.total - found.length, 'instance')));
}

function draw({ groups, trouble, found, outdated }, { query }) {
  if (groups.length === 0) return h('div.blank', h('h1', 'No stacks yet'), h('p', 'Make one, and watch it appear: ', h('code', 'ebb init && ebb apply')));
  const byState = Map.groupBy(groups, stateOf);
  const matching = groups.filter((g) => matches(query, g.key) && (!query.state || stateOf(g) === query.state));
  return [
    h('header.heading',
      h('h1', headline(groups)),
      h('span.muted', [
        count(new Set(groups.map((g) => g.stack)).size, 'stack'), count(groups.length, 'group'), count(sum(groups, (g) => g.counts.instances), 'instance'),
      ].join(' · '))),
    troubleCards(trouble),
    warningBox(groups, true),
    h('div.toolbar',
      choices(query, 'state', Object.fromEntries([
        ['', 'all'], ...states.map((state) => [state, (byState.has(state) || query.state === state) && `${number(byState.get(state)?.length ?? 0)} ${state}`]),
      ])),
      filter(query, 'match', 'Group or instance')),
    [...Map.groupBy(matching.slice(0, LISTED), (g) => g.stack)].map(([name, own]) => h('section.card', { key: name },
      h('header', h('h2', link(name, name, true)), h('span.muted', 'healthy / size')), groupRows(own))),
    more(matching.length - LISTED, 'group', 'Filter to find one.'),
    sought(query) && found && instances(found, outdated),
    matching.length === 0 && !outdated && !found?.total && h('p.empty', 'Nothing matches.'),
  ];
}

export const overview = { load, asks, find, draw };
