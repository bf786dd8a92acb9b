// The lists: changes, volumes, cleanups and events, of all stacks or of one target.

import { get } from '../api.js';
import { h } from '../dom.js';
import { number, since } from '../format.js';
import { changeTable, choices, eventList, filter, link, more, pager, prose, table, volumeTable } from '../parts.js';

const LISTED = 200;

const list = (title, { target }, tools, ...body) => [
  h('header.heading', h('h1', title, target && [h('span.muted', ' of '), link(target)]), h('div.toolbar', tools)),
  h('section.card', body),
];

const matches = (query, ...texts) => texts.join(' ').toLowerCase().includes((query.match ?? '').toLowerCase());

export const changes = {
  load: ({ target }, signal) => get('changes', { target }, signal),
  draw(data, route) {
    const found = data.changes.filter((c) => matches(route.query, c.kind, c.target, c.summary, c.state, c.by));
    return list('Changes', route, filter(route.query, 'match', 'Filter changes'), changeTable(found.slice(-LISTED)), more(found.length - LISTED, 'change'));
  },
};

export const volumes = {
  load: ({ target, query }, signal) => get('volumes', { target, limit: LISTED, cursor: query.cursor, only: query.show ? '' : 'loose' }, signal),
  draw: (data, route) => [
    list('Volumes', route, choices(route.query, 'show', { '': 'retained', all: 'all' }),
      volumeTable(data.volumes, route.query.show ? 'There are no volumes.' : 'No volume is retained.'), pager(route.query, data.next)),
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
  load: ({ target, query }, signal) => get('events', { target, limit: query.match || query.show ? 5000 : LISTED }, signal),
  draw(data, route) {
    const kinds = new Map([['trouble', ['halt', 'warning']], ['requests', ['request']]]).get(route.query.show);
    const found = data.events.filter((e) => (kinds?.includes(e.kind) ?? true) && matches(route.query, `${e.group}/${e.instance ?? ''}`, e.text));
    return list('Events', route, [choices(route.query, 'show', { '': 'all', trouble: 'trouble', requests: 'requests' }), filter(route.query, 'match', 'Filter events')],
      eventList(found.slice(-LISTED), route.target), found.length >= LISTED && h('p.empty', prose('These are the newest. `ebb events` has more.')));
  },
};
