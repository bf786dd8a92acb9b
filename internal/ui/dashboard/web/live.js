// One long poll tells the page when anything has changed.

import { get } from './api.js';

// What the poll does not cover, such as an instance's address, is at most this many seconds old.
const WAIT = 5;

export const sleep = (ms) => new Promise((done) => { setTimeout(done, ms); });

// A hidden tab asks for nothing: a browser has only six connections for all tabs of a page.
async function visible() {
  while (document.hidden) {
    await new Promise((done) => { document.addEventListener('visibilitychange', done, { once: true }); });
  }
}

// watch calls news with each answer, and waits for it. It calls lost with each failure.
export async function watch(news, lost) {
  // Without a version, the controller would first take a fresh look at every group.
  const fresh = { version: 'none', after: Number.MAX_SAFE_INTEGER };
  for (let known = fresh; ;) {
    await visible();
    try {
      const progress = await get('progress', { ...known, wait: WAIT });
      known = { version: progress.version, after: progress.last };
      const began = performance.now();
      await news(progress);
      // A busy controller spends at most a third of its time on this page.
      await sleep(Math.min(Math.max(150, 2 * (performance.now() - began)), 3000));
    } catch (error) {
      known = fresh;
      lost(error);
      await sleep(1000);
    }
  }
}
