// One stack: its groups, how they are linked, and what runs where.

import { get, groupsOf } from '../api.js';
import { h } from '../dom.js';
import { linkMap } from '../figures/map.js';
import { placement } from '../figures/placement.js';
import { count, sum } from '../format.js';
import { buttons } from '../orders.js';
import { card, changeTable, groupRows, heading, more, worstFirst } from '../parts.js';
import { href } from '../route.js';
import { warningBox } from '../warnings.js';
import { loadTrouble, troubleCards } from '../why.js';

const LISTED = 200;
// Placement is drawn for up to these many groups, with up to these many instances of each.
const PLACED_GROUPS = 12;
const PLACED = 200;

async function load({ target }, signal) {
  const [status, { changes }] = await Promise.all([get('status', { target, limit: -1 }, signal), get('changes', { target }, signal)]);
  const groups = groupsOf(status);
  const hosting = new Set(groups.map((g) => g.hosts));
  const involved = groups.filter((g) => g.hosts || hosting.has(g.name));
  const fits = involved.length <= PLACED_GROUPS && involved.every((g) => g.counts.instances <= PLACED);
  const placed = await Promise.allSettled(fits ? involved.map((g) => get('status', { target: g.key, limit: PLACED }, signal)) : []);
  return { groups, changes, fits, trouble: await loadTrouble(groups, signal), placed: placed.flatMap(({ value }) => (value ? groupsOf(value) : [])) };
}

function draw({ groups, changes, fits, trouble, placed }, { target }) {
  return [
    heading(target, h('span.muted', `${count(groups.length, 'group')} · ${count(sum(groups, (g) => g.counts.instances), 'instance')}`), buttons(target, groups)),
    troubleCards(trouble),
    warningBox(groups, true),
    card('Groups', h('span.muted', 'healthy / size'),
      groupRows(groups.toSorted(worstFirst).slice(0, LISTED)), more(groups.length - LISTED, 'group', 'The filter of Stacks finds one.')),
    linkMap(groups),
    placed.length > 0 && card('Hosts', null, placement(placed)),
    !fits && card('Hosts', null, h('p.empty', 'There are too many instances to draw. A group’s filter finds those on one host.')),
    card('Changes', h('a', { href: href('changes', target) }, 'See all'), changeTable(changes.slice(-8))),
  ];
}

export const stack = { load, draw };
