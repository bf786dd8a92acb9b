// What a drain has left, over time.

import { h } from '../dom.js';
import { ms, number, span, stamp } from '../format.js';
import { card, link } from '../parts.js';

const SHOWN = 4;
// A drain that has ended is shown for this long, unless it was given up.
const LINGER = 15 * 60_000;
// A drain that has reported no new low for this long is called stalled.
const STALL = 10_000;

// ceiling returns a round number at or above n, whose half is whole too.
function ceiling(n) {
  const unit = 10 ** Math.floor(Math.log10(n));
  return [1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10].map((k) => k * unit).find((top) => top >= n && top % 2 === 0);
}

// outlook puts the drain's course in words. Its pace is that of the last third of the samples since it was last held.
function outlook({ samples, ended, held, since }) {
  const last = samples.at(-1);
  if (ended) return last.remaining ? ['halted', `given up at ${stamp(ended)}`] : ['serving', `drained in ${span(ms(last.at) - ms(samples[0].at))}`];
  if (held) return ['paused', 'paused'];
  const quiet = Date.now() - Math.max(ms(last.at), ms(since));
  const recent = samples.filter((sample) => ms(sample.at) >= ms(since));
  const from = recent[Math.floor((recent.length - 1) * 2 / 3)] ?? last;
  const took = ms(last.at) - ms(from.at);
  if (last.remaining && quiet > Math.max(STALL, took)) return ['ailing', `no progress for ${span(quiet)}`];
  return ['draining', last.remaining && took > 0 ? `about ${span(last.remaining * took / (from.remaining - last.remaining))} to go` : ''];
}

function chart(drain) {
  const { samples } = drain;
  const [began, end] = [ms(samples[0].at), Math.max(ms(drain.ended), ms(samples.at(-1).at) + 1)];
  const [first, left] = [samples[0].remaining, samples.at(-1).remaining];
  const top = ceiling(first);
  const height = (n) => (100 - 100 * n / top).toFixed(2);
  const line = `M${samples.map((s) => `${(100 * (ms(s.at) - began) / (end - began)).toFixed(2)},${height(s.remaining)}`).join('L')}H100`;
  const [tone, words] = outlook(drain);
  return h('figure.drain', { key: `${drain.instance} ${began}`, class: tone },
    h('figcaption', link(`${drain.group}/${drain.instance}`, drain.instance), h('b', number(left)), h('span.muted', `left of ${number(first)}`), h('span.outlook', words)),
    h('div.scale', { 'aria-hidden': 'true' }, [top, top / 2, 0].map((n) => h('span', number(n)))),
    h('div.plot', { vars: { y: `${height(left)}%` } },
      h('svg', { viewBox: '0 0 100 100', preserveAspectRatio: 'none', role: 'img', 'aria-label': `From ${first} to ${left} in ${span(end - began)}` },
        h('path.grid', { d: 'M0,0H100M0,50H100M0,100H100' }), h('path.area', { d: `${line}V100H0Z` }), h('path.line', { d: line }))),
    h('div.axis', h('time', stamp(began)), h('time', drain.ended ? stamp(end) : 'now')));
}

// drainCharts shows the drains under way. Without any, it shows how the last one ended.
export function drainCharts(drains) {
  const open = drains.filter((d) => !d.ended);
  const last = drains.slice(-1).filter((d) => d.samples.at(-1).remaining > 0 || Date.now() - ms(d.ended) < LINGER);
  const shown = open.length > 0 ? open.slice(0, SHOWN) : last;
  return shown.length > 0 && card(open.length > 0 ? 'Draining' : 'Last drain',
    open.length > SHOWN && h('span.muted', `${SHOWN} of ${open.length}`), h('div.drains', shown.map(chart)));
}
