// One long poll tells the page when anything has changed, and whether the controller still answers.

import { get } from './api.js';

// What the poll does not cover, such as an instance's address, is at most this many seconds old.
const WAIT = 4;
// A poll that is this many seconds overdue counts as lost.
const OVERDUE = 4;

// connection is how the poll stands. caller is whose access the page has, error is set while the
// controller does not answer, and loss aborts when it ceases to.
export const connection = { caller: undefined, error: undefined, loss: new AbortController() };

export const sleep = (ms) => new Promise((done) => { setTimeout(done, ms); });

// A hidden tab asks for nothing: a browser has only six connections for all tabs of a page.
async function visible() {
  while (document.hidden) {
    await new Promise((done) => { document.addEventListener('visibilitychange', done, { once: true }); });
  }
}

// watch calls news with each answer, and lost after each failure. The poll goes on while news is at
// work, so that a load which hangs does not hide the loss.
export async function watch(news, lost) {
  // Without a version, the controller would first take a fresh look at every group.
  const fresh = { version: 'none', after: Number.MAX_SAFE_INTEGER };
  for (let known = fresh; ;) {
    await visible();
    try {
      if (known === fresh) connection.caller = await get('caller', {}, undefined, 1000 * (WAIT + OVERDUE));
      const progress = await get('progress', { ...known, wait: WAIT }, undefined, 1000 * (WAIT + OVERDUE));
      known = { version: progress.version, after: progress.last };
      if (connection.error) Object.assign(connection, { error: undefined, loss: new AbortController() });
      const began = performance.now();
      await Promise.race([news(progress), sleep(1000)]);
      // A busy controller spends at most a third of its time on this page.
      await sleep(Math.max(150, 2 * (performance.now() - began)));
    } catch (error) {
      known = fresh;
      connection.error = error;
      connection.loss.abort();
      lost(error);
      await sleep(1000);
    }
  }
}
