// The lists: changes, volumes, cleanups and events, of all stacks or of one target.

import { get } from '../api.js';
import { h } from '../dom.js';
import { number, since } from '../format.js';
import { changeTable, choices, eventList, filter, link, more, pager, prose, results, table, volumeTable } from '../parts.js';
import { matches, sought } from '../route.js';

const LISTED = 200;

export const list = (title, { target }, tools, ...body) => [
  h('header.heading', h('h1', title, target && [h('span.muted', ' of '), link(target)]), h('div.toolbar', tools)),
  h('section.card', body),
];

export const changes = {
  load: ({ target }, signal) => get('changes', { target }, signal),
  draw(data, route) {
    const found = data.changes.filter((c) => matches(route.query, c.kind, c.target, c.summary, c.state, c.by, ...c.groups ?? []));
    return list('Changes', route, filter(route.query, 'match', 'Filter changes'), changeTable(found.slice(-LISTED)), more(found.length - LISTED, 'change'));
  },
};

export const volumes = {
  asks: (query) => ({ limit: LISTED, cursor: query.cursor, only: query.show ? '' : 'loose' }),
  find: ({ target }, asked, signal) => get('volumes', { target, ...asked }, signal),
  draw: ({ found, outdated }, route) => [
    list('Volumes', route, choices(route.query, 'show', { '': 'retained', all: 'all' }),
      results(outdated, volumeTable(found.volumes, route.query.show ? 'There are no volumes.' : 'No volume is retained.'), pager(found, found.volumes.length))),
    h('p.muted', prose('A retained volume has outlived its instance. `ebb volumes restore ID` gives it to a new one, and `ebb volumes purge ID` deletes it.')),
  ],
};

export const cleanups = {
  load: ({ target }, signal) => get('cleanups', { target }, signal),
  draw: (data, route) => list('Cleanups', route, null, table(data.cleanups.slice(0, LISTED), (c) => `${c.instance} ${c.name}`, {
    Instance: (c) => link(c.instance, c.instance, true),
    Cleanup: (c) => (c.kind === 'volume' ? ['delete volume ', h('code', c.name)] : c.name),
    For: (c) => h('time', since(c.since)),
    Attempts: (c) => number(c.attempts),
    'Last error': (c) => c.error && h('pre', c.error),
  }, 'Nothing is left to clean up.'), more(data.cleanups.length - LISTED, 'cleanup')),
};

export const events = {
  asks: (query) => ({ limit: sought(query) || query.show ? 5000 : LISTED }),
  find: ({ target }, asked, signal) => get('events', { target, ...asked }, signal),
  draw(data, route) {
    const kinds = new Map([['trouble', ['halt', 'warning']], ['requests', ['request']]]).get(route.query.show);
    const found = data.found.events.filter((e) => (kinds?.includes(e.kind) ?? true) && matches(route.query, `${e.group}/${e.instance ?? ''}`, e.text));
    return list('Events', route, [choices(route.query, 'show', { '': 'all', trouble: 'trouble', requests: 'requests' }), filter(route.query, 'match', 'Filter events')],
      eventList(found.slice(-LISTED), route.target), found.length >= LISTED && h('p.empty', prose('These are the newest. `ebb events` has more.')));
  },
};
