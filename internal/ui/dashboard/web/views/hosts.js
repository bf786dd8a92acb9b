// Each machine, with what runs on it in all stacks.

import { get } from '../api.js';
import { h } from '../dom.js';
import { number } from '../format.js';
import { command, filter, link, more, pill, table, tone } from '../parts.js';
import { href, matches } from '../route.js';
import { list } from './lists.js';

const LISTED = 200;
const GUESTS = 12;

const guest = ({ name, phase, health }) => h('a.chip', {
  key: name, class: tone({ phase, healthy: health === 'healthy' }), href: href('stacks', name), title: `${name}: ${phase}, ${health}`,
}, name.split('/').at(-1));

function state(host) {
  if (host.spare) return pill('spare');
  return [host.maintenance ? pill('maintenance') : pill(host.phase), host.cordoned && [' ', pill('cordoned')]];
}

function wayBack(host) {
  if (host.maintenance) return command(['ebb', 'maintain', host.name, '--done']);
  return host.cordoned && command(['ebb', 'uncordon', host.name]);
}

function draw(data, route) {
  const found = data.hosts.filter((host) => matches(route.query, host.name, host.address, host.zone, ...host.also ?? [], ...host.guests.map((g) => g.name)));
  const closed = (host) => Number(host.maintenance || host.cordoned || !host.spare && host.health !== 'healthy');
  return list('Hosts', route, filter(route.query, 'match', 'Name, address or guest'),
    table(found.toSorted((a, b) => closed(b) - closed(a)).slice(0, LISTED), (host) => host.name ?? host.address, {
      Host: (host) => (host.name ? [link(host.name, host.name, true), host.also?.map((name) => h('span.under', `also ${name}`))] : link(host.group)),
      State: state,
      Health: (host) => !host.spare && [h('span.health', { class: host.health }, host.health), host.health !== 'healthy' && host.detail && h('span.under', host.detail)],
      Address: (host) => host.address,
      Zone: (host) => host.zone,
      Guests: (host) => host.guests.length > 0 && h('div.chips',
        host.guests.slice(0, GUESTS).map(guest), host.guests.length > GUESTS && h('span.muted', `+${number(host.guests.length - GUESTS)}`)),
      'To end that': wayBack,
    }, data.hosts.length > 0 ? 'No host matches.' : 'There are no hosts.'), more(found.length - LISTED, 'host', 'Filter to find one.'));
}

export const hosts = { load: ({ target }, signal) => get('hosts', { target }, signal), draw };
