// The phases from left to right, with the instances that are in each.

import { h } from '../dom.js';
import { number } from '../format.js';
import { phases, tone } from '../parts.js';
import { href, narrow } from '../route.js';

// These two are a detour from serving, and are shown only while an instance is on it.
const detours = ['restarting', 'stopped'];

export const chip = (group, i) => h('a.chip', {
  key: i.id, class: tone(i), href: href('stacks', `${group.key}/${i.name}`), title: `${i.name}: ${i.phase}, ${i.health}`,
}, i.name);

export function pipeline(g, named, query) {
  const counts = g.counts.phases;
  return h('ol.pipeline', { 'aria-label': 'Instances by phase' }, phases.filter((p) => counts[p] || !detours.includes(p)).map((phase) => {
    const n = counts[phase] ?? 0;
    const here = named.filter((i) => i.phase === phase).slice(0, phase === 'serving' ? 12 : 3);
    return h('li', { key: phase, class: `${phase} ${n ? '' : 'vacant'}` },
      h('button', { disabled: !n, 'aria-pressed': String(query.only === phase), onclick: () => narrow({ only: query.only === phase ? '' : phase }) },
        h('span', phase), h('b', number(n))),
      h('div.chips', here.map((i) => chip(g, i)), here.length > 0 && n > here.length && h('span.muted', `+${number(n - here.length)}`)),
      phase === 'leaving' && h('small', 'no return →'));
  }));
}
