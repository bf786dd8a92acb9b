// Hosts as boxes that hold their guests, however deep they nest.

import { h } from '../dom.js';
import { link, tone } from '../parts.js';
import { chip } from './pipeline.js';

export function placement(groups) {
  const guestsOf = Map.groupBy(groups, (g) => g.hosts);
  const draw = (g, i) => {
    if (!guestsOf.has(g.name)) return chip(g, i);
    const guests = guestsOf.get(g.name).flatMap((guest) => guest.instances.filter(({ host }) => host === i.name).map((one) => draw(guest, one)));
    return h('div.host', { key: i.id },
      h('header', h('span.dot', { class: tone(i) }, link(`${g.key}/${i.name}`, i.name)),
        h('span.muted', [i.phase === 'serving' ? !i.healthy && i.health : (i.reason === 'maintain' ? 'in maintenance' : i.phase), i.zone || i.address].filter(Boolean).join(' · '))),
      h('div.chips', guests.length > 0 ? guests : h('span.muted', 'no guests')));
  };
  return groups.filter((g) => !g.hosts).map((g) => h('div.hosts', { key: g.name }, g.instances.map((i) => draw(g, i))));
}
