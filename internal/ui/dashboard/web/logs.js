// Follows the output of one unit at a time.

import { open, Refusal } from './api.js';
import { h } from './dom.js';
import { connection, sleep } from './live.js';
import { redraw } from './route.js';

const TAIL = 300;
const KEPT = 100_000; // characters

let following;

export function stopLogs() {
  following?.stop.abort();
  following = undefined;
}

// A hidden tab gives its connection back. The view follows again once it is drawn.
document.addEventListener('visibilitychange', () => document.hidden && stopLogs());

// followLogs starts to read a unit's output, unless it does already.
export function followLogs(target, unit) {
  if (following?.target === target && following.unit === unit) return;
  stopLogs();
  following = { target, unit, text: '', stop: new AbortController() };
  follow(following);
}

// A unit that says nothing gets no answer at all, so an attempt that has not failed after a moment
// counts as one that works. The banner alone tells of a controller that is away.
async function follow(log) {
  while (!log.stop.signal.aborted) {
    const working = setTimeout(() => { log.problem = ''; }, 1000);
    try {
      const signal = AbortSignal.any([log.stop.signal, connection.loss.signal]);
      const answer = await open('logs', { target: log.target, unit: log.unit, tail: TAIL, follow: true }, { signal });
      const reader = answer.body.pipeThrough(new TextDecoderStream()).getReader();
      for (let text = '', chunk; !(chunk = await reader.read()).done;) {
        text = (text + chunk.value).slice(-KEPT);
        Object.assign(log, { text, problem: '' });
        log.drawing ??= setTimeout(() => { log.drawing = undefined; redraw(); }, 100);
      }
    } catch (error) {
      log.problem = error instanceof Refusal && !error.passing ? error.message : '';
    }
    clearTimeout(working);
    await sleep(2000);
  }
}

// The box is a reversed column, which the browser keeps scrolled to its end unless the user leaves it.
export const logBox = () => [
  following?.problem && h('p.empty', following.problem),
  following?.text ? h('div.log', { tabindex: 0, role: 'region', 'aria-label': 'Output' }, h('pre', following.text))
    : !following?.problem && h('p.empty', 'There is no output yet.'),
];
