// One change, as a timeline.

import { get, Refusal } from '../api.js';
import { h } from '../dom.js';
import { timeline } from '../figures/timeline.js';
import { lasted, ms, stamp } from '../format.js';
import { card, eventList, facts, link, more, pill, prose } from '../parts.js';
import { explanation } from '../why.js';

const LISTED = 200;

async function load({ target: id }, signal) {
  if (!/^[1-9]\d*$/.test(id)) throw new Refusal({ code: 'notFound' });
  const [progress, { events }] = await Promise.all([
    get('progress', { change: id, after: Number.MAX_SAFE_INTEGER }, signal), get('events', { change: id, limit: 5000 }, signal),
  ]);
  return { ...progress, events };
}

function draw({ change: c, groups, events }) {
  const running = c.state === 'running';
  return [
    h('header.heading', h('h1', `${c.kind} ${c.target}`), pill(c.state)),
    facts({
      Change: c.id,
      What: c.summary,
      By: c.by,
      Began: stamp(c.began),
      [running ? 'So far' : 'Took']: lasted(ms(c.ended) - ms(c.began)),
      Groups: c.groups?.length <= 12 && c.groups.map((key, i) => [i > 0 && ', ', link(key)]),
    }),
    c.reason && h('section.why', { key: 'end', class: c.state }, h('p.reason', prose(c.reason))),
    running && groups.filter((g) => g.waits.length > 0).slice(0, 4).map((g) => explanation(g, 3, {})),
    timeline(c, events),
    card('Events', null, eventList(events.slice(-LISTED)), more(events.length - LISTED, 'event')),
  ];
}

export const change = { load, draw };
