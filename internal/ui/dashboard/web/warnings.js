// Risks that do not keep a group from settling.

import { h } from './dom.js';
import { due, ms, span } from './format.js';
import { link, more, prose } from './parts.js';

const SHOWN = 8;

// expiring reports whether a certificate should have been renewed by now. The shipped alert has the same rule.
export const expiring = ({ expires, lifeSeconds }) => ms(expires) - Date.now() < 1000 * Math.min(14 * 86400, lifeSeconds / 4);

function warningsOf({ warnings = [], certificates, snapshots, state }) {
  const all = [...warnings];
  if (certificates && expiring(certificates) && !all.some((text) => text.includes('certificate'))) {
    all.push(`a certificate ${ms(certificates.expires) < Date.now() ? 'expired' : 'expires'} ${due(certificates.expires)}`);
  }
  const age = snapshots?.lastAt && Date.now() - ms(snapshots.lastAt);
  if (snapshots?.everySeconds && age > 2000 * snapshots.everySeconds && state !== 'stopped') all.push(`its last snapshot is ${span(age)} old`);
  return all;
}

export const warned = (g) => warningsOf(g).length > 0;

// warningBox lists the warnings of groups, with the name of each group if named is set.
export function warningBox(groups, named) {
  const all = groups.flatMap((g) => warningsOf(g).map((text) => h('p', h('b', 'Warning: '), named && [link(g.key), ': '], prose(text))));
  return all.length > 0 && h('section.why.warning', { key: 'warnings', 'aria-label': 'Warnings' }, all.slice(0, SHOWN), more(all.length - SHOWN, 'warning'));
}
