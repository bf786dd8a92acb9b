// All stacks, with trouble first.

import { get, groupsOf } from '../api.js';
import { h } from '../dom.js';
import { count, number, sum } from '../format.js';
import { choices, filter, groupRows, inTrouble, link, more, states, worstFirst } from '../parts.js';
import { loadTrouble, troubleCards } from '../why.js';

const LISTED = 200;

async function load(_, signal) {
  const groups = groupsOf(await get('status', { limit: -1 }, signal)).sort(worstFirst);
  return { groups, trouble: await loadTrouble(groups, signal) };
}

function headline(groups) {
  const troubled = groups.filter(inTrouble).length;
  const working = groups.filter((g) => g.state === 'working').length;
  if (troubled) return `${count(troubled, 'group')} ${troubled === 1 ? 'needs' : 'need'} attention`;
  return working ? `${count(working, 'group')} at work` : 'All is at rest';
}

function draw({ groups, trouble }, { query }) {
  if (groups.length === 0) return h('div.blank', h('h1', 'No stacks yet'), h('p', 'Make one, and watch it appear: ', h('code', 'ebb init && ebb apply')));
  const byState = Map.groupBy(groups, (g) => g.state);
  const matching = groups.filter((g) => g.key.includes(query.match ?? '') && (!query.state || g.state === query.state));
  return [
    h('header.heading',
      h('h1', headline(groups)),
      h('span.muted', [
        count(new Set(groups.map((g) => g.stack)).size, 'stack'), count(groups.length, 'group'), count(sum(groups, (g) => g.counts.instances), 'instance'),
      ].join(' · '))),
    troubleCards(trouble),
    h('div.toolbar',
      choices(query, 'state', Object.fromEntries([
        ['', 'all'], ...states.map((state) => [state, (byState.has(state) || query.state === state) && `${number(byState.get(state)?.length ?? 0)} ${state}`]),
      ])),
      filter(query, 'match', 'Filter groups')),
    [...Map.groupBy(matching.slice(0, LISTED), (g) => g.stack)].map(([name, own]) => h('section.card', { key: name },
      h('header', h('h2', link(name, name, true)), h('span.muted', 'healthy / size')), groupRows(own))),
    matching.length === 0 && h('p.empty', 'No group matches.'),
    more(matching.length - LISTED, 'group', 'Filter to find one.'),
  ];
}

export const overview = { load, draw };
