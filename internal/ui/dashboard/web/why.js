// What a group waits for, what is safe, and what to do.

import { get } from './api.js';
import { h } from './dom.js';
import { count, ms, number, since, span } from './format.js';
import { buttons } from './orders.js';
import { command, inTrouble, link, more, pill, prose, stateOf, worstFirst } from './parts.js';

const remedy = (remedies) => h('ul.remedy', remedies.map((r) => h('li', prose(r.label), r.command && [': ', command(r.command)])));

// wait leaves out a detail that is part of the text shown above it.
function wait(w, explained, shown) {
  const timing = [
    `${since(w.since)} so far`,
    w.attempts > 1 && count(w.attempts, 'attempt'),
    w.deadline && `halts in ${span(ms(w.deadline) - Date.now())} without progress`,
  ];
  const subject = w.subject === explained.group ? h('b', w.subject) : link(`${explained.group}/${w.subject}`, w.subject);
  return h('li', { key: `${w.subject} ${w.kind}` },
    h('p', subject, ' waits for ', prose(w.for), w.on && [' (', link(w.on), ')'], h('span.timing', timing.filter(Boolean).join(' · '))),
    w.detail && !shown.includes(w.detail) && h('pre', w.detail),
    // A step that takes its normal course needs no remedy, and some remedies skip a safeguard.
    explained.state === 'working' && w.deadline && !w.detail ? h('details', h('summary', 'If it is stuck'), remedy(w.remedies)) : remedy(w.remedies));
}

// explanation shows up to so many of a group's waits. Given the group, it has a title and buttons too.
export function explanation(explained, most, group) {
  const { reason, safe, waits, leavers, moreLeavers } = explained;
  const state = stateOf({ state: explained.state, counts: group?.counts });
  const headline = waits.length > 0 && reason.startsWith(`${waits[0].subject} waits for`) ? '' : reason;
  return h('section.why', { key: explained.group, class: state, 'aria-label': `Why ${explained.group} is ${state}` },
    group && h('header', pill(state), h('h2', link(explained.group, explained.group, true)), group.counts && buttons(explained.group, [group])),
    headline && h('p.reason', prose(headline)),
    safe && h('p', safe),
    h('ul.waits', waits.slice(0, most).map((w) => wait(w, explained, headline))),
    leavers && h('p.leavers', 'Next to go: ', leavers.map((name, i) => [i > 0 && ', ', link(`${explained.group}/${name}`, name)]), moreLeavers && ` and ${number(moreLeavers)} more`, '.'),
    more(Math.max(waits.length - most, 0) + (explained.more ?? 0), 'wait'));
}

// loadTrouble asks why the worst few groups are in trouble, and troubleCards shows the answers.
export async function loadTrouble(groups, signal) {
  const troubled = groups.filter(inTrouble).sort(worstFirst).slice(0, 4);
  // A group may go between the two questions.
  const answers = await Promise.allSettled(troubled.map((g) => get('why', { target: g.key }, signal)));
  return answers.flatMap(({ value }, i) => (value ? [[troubled[i], value.groups[0]]] : []));
}

export const troubleCards = (trouble) => trouble.map(([group, explained]) => explanation(explained, 2, group));

// chain shows the answer of `why` for one group or instance: its own waits, then those that it waits for.
export const chain = ({ groups }) => groups.map((explained, i) => {
  const waiting = explained.waits.length > 0 || explained.reason && explained.state !== 'settled';
  return waiting && explanation(explained, i === 0 ? 6 : 3, i > 0 && {});
});
