// One group. It loads one page of instances, so its cost does not grow with the group's size.

import { get, groupsOf } from '../api.js';
import { h } from '../dom.js';
import { drainCharts } from '../figures/drain.js';
import { pipeline } from '../figures/pipeline.js';
import { due, number, since } from '../format.js';
import { buttons } from '../orders.js';
import { card, changeTable, choices, eventList, facts, filter, heading, link, outOf, pager, phases, pill, results, stateOf, table, tone, versions } from '../parts.js';
import { href, sought } from '../route.js';
import { expiring, warningBox } from '../warnings.js';
import { chain } from '../why.js';

const PAGE = 50;

const asks = (query) => ({ limit: PAGE, cursor: query.cursor, only: query.only, match: sought(query) });

const find = ({ target }, asked, signal) => get('status', { target, ...asked }, signal);

async function load({ target }, signal) {
  const ask = (route, extra) => get(route, { target, ...extra }, signal);
  const [moving, why, { drains }, { changes }, { events }] = await Promise.all([
    ask('status', { limit: PAGE, only: 'moving' }), ask('why'), ask('drains'), ask('changes'), ask('events', { limit: 10 }),
  ]);
  const [g] = groupsOf(moving);
  const serving = g.counts.phases.serving <= 12 ? groupsOf(await ask('status', { limit: 12, only: 'serving' }))[0].instances : [];
  // An instance that has moved between the two answers is shown once.
  const named = [...new Map([...serving, ...g.instances].map((i) => [i.id, i])).values()];
  return { g, named, why, drains, changes, events };
}

export const health = (i) => (i.life === 'alive' && !['creating', 'stopped'].includes(i.phase) ? i.health : '');

export const ports = (i) => Object.entries(i.ports).map(([name, port]) => `${name} ${port}`).join(', ');

function note(i) {
  if (i.remaining > 0) return `${number(i.remaining)} left to drain`;
  return !i.healthy && [i.crashes > 1 && `${i.crashes} crashes`, i.detail].filter(Boolean).join(': ');
}

function instances({ g, found, outdated }, query) {
  const listed = groupsOf(found)[0].instances;
  const ailing = (g.counts.phases.serving ?? 0) - g.counts.healthy;
  const offer = (value, n, label) => (n > 0 || query.only === value) && `${number(n)} ${label}`;
  const tools = h('div.toolbar', choices(query, 'only', {
    '': 'all',
    ailing: offer('ailing', ailing, 'not healthy'),
    outdated: offer('outdated', g.counts.outdated, 'outdated'),
    ...(phases.includes(query.only) && { [query.only]: query.only }),
  }), filter(query, 'match', 'Name, address or host'));
  return card('Instances', tools, results(outdated, table(listed, (i) => i.id, {
    Name: (i) => [link(`${g.key}/${i.name}`, i.name, true), i.leader && h('span.tag', 'leader')],
    Phase: (i) => [h('span.dot', { class: tone(i) }, i.phase), i.reason && h('span.muted', ` ${i.reason}`)],
    For: (i) => h('time', since(i.since)),
    Health: (i) => health(i) && h('span.health', { class: i.health }, i.health),
    Version: (i) => i.version,
    Revision: (i) => g.counts.outdated > 0 && h('code', { class: i.revision !== g.revision && 'outdated' }, i.revision),
    Host: (i) => i.host && link(`${g.stack}/${g.hosts}/${i.host}`, i.host),
    Zone: (i) => i.zone,
    Address: (i) => i.address,
    Ports: ports,
    Note: (i) => note(i) && h('span.note', { title: note(i) }, note(i)),
  }, g.counts.instances > 0 ? 'No instance matches.' : 'There are no instances.'), pager(found, listed.length)));
}

// dates says when certificates end, how old the last snapshot is, and when the window opens.
const dates = ({ key, certificates: c, rotation, snapshots: s, restoring, window: w }) => ({
  'Certificates expire': c && h('span', { class: expiring(c) && 'problem' }, due(c.expires), c.issued && h('span.muted', ' · ebb renews them')),
  Rotating: rotation && `${rotation.what}, at the stage ${rotation.stage} for ${since(rotation.since)}`,
  'Last snapshot': s && [h('a', { href: href('snapshots', key) }, s.last ? `${since(s.lastAt)} ago` : 'none yet'), s.taking && h('span.muted', ' · one is being taken')],
  Restoring: restoring,
  [w?.open ? 'Window closes' : 'Window opens']: w && h('span', { title: w.schedule }, w.open ? w.closes && due(w.closes) || 'never' : due(w.opens)),
});

function draw(data, { target, query }) {
  const { g } = data;
  const sibling = (name) => name && link(`${g.stack}/${name}`, name);
  return [
    heading(target, pill(stateOf(g)), g.life !== 'alive' && pill(g.life), buttons(target, [g])),
    facts({
      Healthy: `${number(g.counts.healthy)} of ${number(outOf(g))}`,
      Size: outOf(g) > g.size && `going to ${number(g.size)}`,
      Revision: h('code', g.revision),
      Provider: g.provider,
      Flavor: g.flavor,
      Version: versions(g),
      'Runs on': sibling(g.hosts),
      Joins: sibling(g.cluster),
      Needs: g.needs?.map((name, i) => [i > 0 && ', ', sibling(name)]),
      ...dates(g),
    }),
    chain(data.why),
    warningBox([g]),
    g.strays && h('section.why.degraded', { key: 'strays' }, h('p', `Listed by the provider without a record, and left alone: ${g.strays.join(', ')}`)),
    pipeline(g, data.named, query),
    drainCharts(data.drains),
    instances(data, query),
    h('div.columns',
      card('Changes', h('a', { href: href('changes', target) }, 'See all'), changeTable(data.changes.slice(-6))),
      card('Events', h('a', { href: href('events', target) }, 'See all'), eventList(data.events, target))),
  ];
}

export const group = { load, asks, find, draw };
