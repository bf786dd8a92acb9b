// The pieces that views are made of.

import { toast } from './dialog.js';
import { h } from './dom.js';
import { count, due, lasted, ms, number, stamp } from './format.js';
import { href, narrow } from './route.js';

// The states of a group, worst first.
export const states = ['halted', 'degraded', 'paused', 'crashing', 'working', 'waiting', 'maintenance', 'stopped', 'settled'];
// stateOf is a group's state, but for work whose units keep crashing. That has a deadline, and will not make it.
export const stateOf = (g) => (g.state === 'working' && g.counts?.crashing ? 'crashing' : g.state);
export const worstFirst = (a, b) => states.indexOf(stateOf(a)) - states.indexOf(stateOf(b));
export const inTrouble = (g) => states.indexOf(stateOf(g)) < states.indexOf('working');

// outOf is what a group's healthy instances are counted against. More than its size may serve, as in a shrink.
export const outOf = (g) => Math.max(g.size, g.counts.phases.serving ?? 0);

export const phases = ['creating', 'joining', 'serving', 'restarting', 'stopped', 'draining', 'leaving', 'stopping', 'settling', 'destroying', 'cleaning'];

// tone is the class that colours an instance: its phase, unless it serves or crashes and is not healthy.
export const tone = (i) => ((i.phase === 'serving' || i.crashes > 0 && i.life === 'alive') && !i.healthy ? 'ailing' : i.phase);

export const pill = (state) => h('span.pill', { class: state }, state === 'rolledBack' ? 'rolled back' : state);

// prose sets what stands between backquotes as code.
export const prose = (text) => text.split('`').map((part, i, all) => (i % 2 && i < all.length - 1 ? h('code', part) : (i % 2 ? '`' : '') + part));

// quoted writes a word so that a shell reads it back.
const quoted = (word) => (/^[\w./:=,@%+-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

// command shows the words of one, with a button that copies it.
export function command(words) {
  const text = words.map(quoted).join(' ');
  const copy = () => navigator.clipboard.writeText(text).then(() => toast('Copied: ', h('code', text)), () => toast('The browser does not let this page copy.'));
  return h('span.command', h('code', text), h('button.copy', { onclick: copy, 'aria-label': `Copy ${text}` }, 'Copy'));
}

// link leads to a stack, a group or an instance. The keys j and k stop at one that is a row's.
export const link = (target, label = target, row = false) => h('a', { href: href('stacks', target), 'data-row': row }, label);

export function heading(target, ...rest) {
  const names = target.split('/');
  return h('header.heading',
    h('h1', names.slice(0, -1).map((name, i) => [link(names.slice(0, i + 1).join('/'), name), h('span.slash', '/')]), names.at(-1)), rest);
}

export const card = (title, aside, ...body) => h('section.card', { key: title }, h('header', h('h2', title), aside), body);

export const facts = (pairs) => h('dl.facts', Object.entries(pairs).filter(([, value]) => value).map(([name, value]) => h('div', { key: name }, h('dt', name), h('dd', value))));

// table draws a row for each item. Each column is a function from an item to its cell, and one that
// is empty in every row is left out.
export function table(items, key, columns, empty) {
  if (items.length === 0) return h('p.empty', empty);
  const filled = Object.entries(columns).map(([name, of]) => [name, items.map(of)]).filter(([, cells]) => cells.some(Boolean));
  return h('div.scroll', h('table',
    h('thead', h('tr', filled.map(([name]) => h('th', { key: name, scope: 'col' }, name)))),
    h('tbody', items.map((item, i) => h('tr', { key: key(item) }, filled.map(([name, cells]) => h('td', { key: name, 'data-label': name }, cells[i] && h('div', cells[i]))))))));
}

export const filter = (query, name, label) => h('input', {
  type: 'search', placeholder: label, 'aria-label': label, value: query[name] ?? '', spellcheck: 'false',
  oninput: (event) => narrow({ [name]: event.target.value }),
});

// choices sets one filter to one of a few values. Choosing it again clears it.
export function choices(query, name, options) {
  const offered = Object.entries(options).filter(([, label]) => label);
  return offered.length > 1 && h('div.choices', offered.map(([value, label]) => h('button', {
    key: value, 'aria-pressed': String((query[name] ?? '') === value), onclick: () => narrow({ [name]: query[name] === value ? '' : value }),
  }, label)));
}

// results holds what the controller has found. While that is for other filters, it can be neither clicked nor reached by key.
export const results = (outdated, ...body) => h('div.results', { inert: outdated }, body);

// pager says which of all that the filters admit are listed.
export const pager = ({ previous, next, skipped = 0, total = 0 }, listed) => (previous || next) && h('footer.pager',
  h('span.muted', `${listed ? `${number(skipped + 1)}–${number(skipped + listed)}` : 'None'} of ${number(total)}`),
  h('button', { disabled: !previous, onclick: () => narrow({}) }, 'First'),
  h('button', { disabled: !previous, onclick: () => narrow({ cursor: previous }) }, 'Previous'),
  h('button', { disabled: !next, onclick: () => narrow({ cursor: next }) }, 'Next'));

export const more = (n, noun, advice = '') => n > 0 && h('p.empty', `And ${count(n, `more ${noun}`)}. ${advice}`);

// shares splits a group's instances by tone, with the places that none of them fills.
export function shares({ counts, size }) {
  const by = { ...counts.phases, serving: counts.healthy, ailing: (counts.phases.serving ?? 0) - counts.healthy, missing: size - counts.instances };
  return ['serving', 'ailing', ...phases.filter((p) => p !== 'serving'), 'missing'].filter((name) => by[name] > 0).map((name) => [name, by[name]]);
}

// strip shows a small group as a cell for each instance, and a large one in proportion.
export function strip(g) {
  const parts = shares(g);
  const small = Math.max(g.size, g.counts.instances) <= 12;
  const label = parts.map(([name, n]) => `${number(n)} ${name === 'ailing' ? 'not healthy' : name}`).join(', ');
  return h('span.strip', { class: small && 'small', role: 'img', 'aria-label': label || 'no instances', title: label },
    parts.map(([name, n]) => Array.from({ length: small ? n : 1 }, () => h('i', { class: name, vars: { n } }))));
}

export const versions = (g) => Object.entries(g.versions ?? {}).map(([version, n], _, all) => (all.length > 1 ? `${version} (${n})` : version)).join(', ');

export const groupRows = (groups) => h('ul.groups', groups.map((g) => h('li', { key: g.key },
  link(g.key, g.name, true),
  h('span.state', pill(stateOf(g))),
  strip(g),
  h('span.tally', h('b', number(g.counts.healthy)), ` / ${number(outOf(g))}`, outOf(g) > g.size && ` → ${number(g.size)}`),
  h('span.note', { title: g.reason }, g.life !== 'alive' && `${g.life} · `, g.reason || [[g.flavor, versions(g)].filter(Boolean).join(' '), g.provider, g.hosts && `on ${g.hosts}`].filter(Boolean).join(' · ')))));

export const changeTable = (changes) => table(changes.toReversed(), (c) => c.id, {
  Change: (c) => [h('a', { href: href('change', c.id), 'data-row': true }, `${c.kind} ${c.target}`), c.summary && h('span.muted', ` ${c.summary}`)],
  State: (c) => pill(c.state),
  Began: (c) => h('time', stamp(c.began)),
  Took: (c) => h('time', lasted(ms(c.ended) - ms(c.began))),
  By: (c) => c.by,
}, 'There are no changes.');

// eventList shows the newest first. Subjects are written from below the target that the page is about.
export function eventList(events, target = '') {
  if (events.length === 0) return h('p.empty', 'There are no events.');
  return h('ol.events', events.toReversed().map((e) => {
    const subject = [e.group, e.instance].filter(Boolean).join('/');
    const label = subject.startsWith(`${target}/`) ? subject.slice(target.length + 1) : subject !== target && subject;
    return h('li', { key: e.seq, class: e.kind }, h('time', stamp(e.at)), h('span', label && [link(subject, label), ' '], e.text));
  }));
}

export const volumeTable = (volumes, empty) => table(volumes, (v) => v.id, {
  Instance: (v) => v.instance,
  Volume: (v) => [v.name, ' ', h('code', v.id), v.path !== v.id && h('span.under', v.path)],
  State: (v) => pill(v.state),
  Host: (v) => v.host,
  Kept: (v) => (v.until || v.detail) && [v.until && `until ${due(v.until)}`, v.detail && h('span.under', v.detail)],
}, empty);
