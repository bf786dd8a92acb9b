// A change as one lane for each instance, with a bar for each phase that it went through.

import { h } from '../dom.js';
import { count, lasted, ms, stamp } from '../format.js';
import { card, link, more, phases } from '../parts.js';

const LANES = 60;

// lanesOf reads the moves out of the events. An event of one instance begins with its new phase.
// Where many moved at once it reads "N instances PHASE", and the group has a lane for each phase.
function lanesOf(events) {
  const lanes = new Map();
  for (const e of events.filter(({ kind }) => kind === 'phase')) {
    const phase = e.instance ? e.text.split(' ')[0] : e.text.split(' ').at(-1);
    if (!phases.includes(phase) && phase !== 'removed') continue;
    const key = `${e.group}/${e.instance ?? phase}`;
    if (!lanes.has(key)) lanes.set(key, { key, group: e.group, instance: e.instance, phase, moved: 0, moves: [] });
    const { moves } = lanes.get(key);
    lanes.get(key).moved += e.instance ? 1 : Number.parseInt(e.text, 10);
    if (e.instance || moves.length === 0) moves.push({ phase, at: ms(e.at) });
    if (!e.instance) moves[1] = { phase: 'removed', at: ms(e.at) };
  }
  return [...lanes.values()];
}

export function timeline(change, events) {
  const lanes = lanesOf(events);
  if (lanes.length === 0) return null;
  const began = ms(change.began);
  const end = Math.max(ms(change.ended), ms(events.at(-1).at), began + 1);
  const share = (millis) => `${(100 * millis / (end - began)).toFixed(2)}%`;
  const bars = ({ moves, instance, moved }) => moves.map(({ phase, at }, i) => {
    const took = (moves[i + 1]?.at ?? end) - at;
    const text = instance ? `${phase} ${lasted(took)}` : `${count(moved, 'instance')} over ${lasted(took)}`;
    return (phase !== 'removed' || !instance && i === 0) && h('span.bar', {
      key: i, class: phase, title: `${text}, from ${stamp(at)}`, vars: { at: share(at - began), for: share(took) },
    }, h('span', instance && phase === 'serving' ? phase : text));
  });
  const halts = events.filter((e) => e.kind === 'halt');
  const seen = phases.filter((phase) => lanes.some((lane) => lane.moves.some((move) => move.phase === phase)));
  return card('Timeline', h('div.legend', seen.map((phase) => h('span.dot', { class: phase }, phase))),
    h('div.timeline',
      lanes.slice(0, LANES).map((lane) => [
        h('span.subject', { key: lane.key }, lane.instance ? link(lane.key, lane.instance, true) : [link(lane.group, lane.group.split('/')[1]), ` ${lane.phase}`]),
        h('div.lane', { key: lane.key }, bars(lane),
          halts.filter((e) => e.group === lane.group).map((e) => h('i.halt', { title: e.text, vars: { at: share(ms(e.at) - began) } }))),
      ]),
      h('div.axis', [0, 1, 2, 3, 4].map((i) => h('time', i ? `+${lasted((end - began) * i / 4)}` : stamp(began))))),
    more(lanes.length - LANES, 'instance'));
}
