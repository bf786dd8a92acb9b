// The snapshots of groups, as they are stored.

import { get, groupsOf } from '../api.js';
import { h } from '../dom.js';
import { number, since, size, stamp, sum } from '../format.js';
import { command, link, more, pill, prose, table } from '../parts.js';
import { warningBox } from '../warnings.js';
import { list } from './lists.js';

const LISTED = 200;
// A listing may ask S3, so it is kept for this long, or until a group has another snapshot.
const KEPT = 60_000;

let kept;

async function load({ target }, signal) {
  const groups = groupsOf(await get('status', { target, limit: -1 }, signal)).filter((g) => g.snapshots);
  const newest = groups.map((g) => `${g.key} ${g.snapshots.last}`).join();
  if (kept?.newest !== newest || Date.now() - kept.at > KEPT) {
    kept = { newest, at: Date.now(), ...groups.length > 0 ? await get('snapshots', { target }, signal) : { snapshots: [] } };
  }
  return { groups, ...kept };
}

function draw({ groups, snapshots, unreadable }, route) {
  const listed = snapshots.toSorted((a, b) => Date.parse(b.began) - Date.parse(a.began)).slice(0, LISTED);
  return [
    list('Snapshots', route, null, table(listed, (s) => s.id, {
      Group: (s) => link(s.group, s.group, true),
      Taken: (s) => [`${since(s.began)} ago`, h('span.under', `${stamp(s.began)} · ${s.occasion}`)],
      State: (s) => [pill(s.verified ? 'verified' : 'unverified'), s.encrypted && h('span.tag', 'encrypted')],
      Size: (s) => size(sum(s.parts, (part) => part.size)),
      Keys: (s) => s.keys !== undefined && number(s.keys),
      Version: (s) => s.version,
      'To restore it': (s) => command(['ebb', 'snapshot', 'restore', s.group, s.id]),
    }, groups.length > 0 ? 'No snapshot has been taken.' : prose('No group has `snapshots` in its spec.')), more(snapshots.length - LISTED, 'snapshot')),
    unreadable && h('section.why.warning', { key: 'unreadable' }, unreadable.map((text) => h('p', text))),
    warningBox(groups, true),
  ];
}

export const snapshots = { load, draw, leave: () => { kept = undefined; } };
