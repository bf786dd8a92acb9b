// One instance, with its output. One that is gone still has its events and its volumes.

import { get, groupsOf } from '../api.js';
import { h } from '../dom.js';
import { drainCharts } from '../figures/drain.js';
import { due, since } from '../format.js';
import { followLogs, logBox, stopLogs } from '../logs.js';
import { card, choices, eventList, facts, heading, link, pill, table, tone, volumeTable } from '../parts.js';
import { href } from '../route.js';
import { chain } from '../why.js';
import { health, ports } from './group.js';

async function load({ target }, signal) {
  const ask = (route, extra) => get(route, { target, ...extra }, signal);
  const unlessGone = (error) => { if (error.code !== 'notFound') throw error; };
  const [status, why, { drains }, { volumes }, { events }] = await Promise.all([
    ask('status').catch(unlessGone), ask('why').catch(unlessGone), ask('drains'), ask('volumes'), ask('events', { limit: 30 }),
  ]);
  const g = status && groupsOf(status)[0];
  if (!g) stopLogs();
  return { g, why, drains, volumes, events };
}

function present(g, why, { target, query }) {
  const [i] = g.instances;
  if (!document.hidden) followLogs(target, query.unit);
  const units = Object.fromEntries(i.units.map((unit, n) => [n === 0 ? '' : unit.name, unit.name]));
  return [
    heading(target, h('span.pill', { class: tone(i) }, i.phase), i.leader && h('span.tag', 'leader')),
    facts({
      Health: health(i) && h('span.health', { class: i.health }, i.health),
      'In this phase': since(i.since),
      Reason: i.reason,
      Crashes: i.crashes,
      Version: i.version,
      'Certificate expires': i.certificateExpires && due(i.certificateExpires),
      Revision: [h('code', i.revision), i.revision !== g.revision && ' outdated'],
      Host: i.host && link(`${g.stack}/${g.hosts}/${i.host}`, i.host),
      Zone: i.zone,
      Address: i.address,
      Ports: ports(i),
      ID: h('code', i.id),
    }),
    !i.healthy && i.detail && h('section.why.degraded', { key: 'health' }, h('pre', i.detail)),
    why?.groups[0].waits.length > 0 && chain(why),
    card('Output', i.units.length > 1 && choices(query, 'unit', units), logBox()),
    i.units.length > 0 && card('Units', null, table(i.units, (u) => u.name, {
      Name: (u) => u.name, State: (u) => u.state, Process: (u) => u.pid, 'Last exit': (u) => u.exit,
    })),
  ];
}

function draw({ g, why, drains, volumes, events }, route) {
  return [
    g ? present(g, why, route) : heading(route.target, pill(events.length + volumes.length > 0 ? 'removed' : 'unknown')),
    drainCharts(drains),
    volumes.length > 0 && card('Volumes', null, volumeTable(volumes)),
    card('Events', h('a', { href: href('events', route.target) }, 'See all'), eventList(events, route.target)),
  ];
}

export const instance = { load, draw, leave: stopLogs };
