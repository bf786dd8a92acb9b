// Shows the view that the address names, and keeps it up to date. A view has load, which fetches
// its data, and draw, which describes it; one that starts anything stops it in leave.

import { takeToken } from './api.js';
import { h, render } from './dom.js';
import { listen } from './keys.js';
import { watch } from './live.js';
import { prose } from './parts.js';
import { current, href } from './route.js';
import { change } from './views/change.js';
import { group } from './views/group.js';
import { instance } from './views/instance.js';
import { changes, cleanups, events, volumes } from './views/lists.js';
import { overview } from './views/overview.js';
import { stack } from './views/stack.js';

const main = document.getElementById('view');
const lists = new Map(Object.entries({ changes, change, volumes, cleanups, events }));

// page is what is shown. Its data outlasts a passing failure, and the banner then says so.
let page;

function navigate() {
  takeToken();
  const route = current();
  page?.loading?.abort();
  page?.view.leave?.();
  const view = route.section === 'stacks' ? [overview, stack, group, instance][route.names.length] : lists.get(route.section);
  page = { view: view ?? overview, path: route.path, arriving: Boolean(page) };
  const section = href({ stacks: '', change: 'changes' }[route.section] ?? route.section);
  for (const link of document.querySelectorAll('#top nav a')) link.ariaCurrent = link.getAttribute('href') === section ? 'page' : null;
  main.ariaBusy = 'true';
  load();
}

async function load() {
  const loaded = page;
  const loading = new AbortController();
  loaded.loading?.abort();
  loaded.loading = loading;
  const outcome = await loaded.view.load(current(), loading.signal).then((data) => ({ data, error: null }), (error) => ({ error }));
  if (loading.signal.aborted) return;
  Object.assign(loaded, outcome, { loading: null });
  draw();
  main.ariaBusy = null;
  if (loaded.arriving) {
    loaded.arriving = false;
    main.focus({ preventScroll: true });
    scrollTo(0, 0);
  }
}

function draw() {
  const { view, data, error, path } = page;
  if (!data && !error) return;
  render(main, h('div.page', { key: path }, error && !(data && error.passing) ? failure(error) : view.draw(data, current())));
}

function failure(error) {
  const { section, target } = current();
  const title = { notFound: 'Not here', unauthorized: 'This page needs its token' }[error.code] ?? 'Cannot show this';
  const why = error.code === 'notFound' ? `There is no ${section === 'change' ? 'change ' : ''}${target}. It may have been removed.` : error.message;
  return h('div.blank', h('h1', title), h('p', prose(why)), error.code === 'notFound' && h('p', h('a', { href: href('') }, 'See all stacks')));
}

function connection(state, label, trouble) {
  document.body.dataset.link = state;
  render(document.getElementById('link'), h('span', label));
  render(document.getElementById('trouble'), trouble && h('p', prose(trouble)));
}

async function news(progress) {
  connection('live', 'Live', progress.trouble);
  const halted = progress.groups.filter((g) => g.state === 'halted').length;
  document.title = halted ? `${halted} halted · ebb` : 'ebb';
  // A load under way may have begun before this news. It is not cut short, or a slow one might never end.
  if (page.loading) page.stale = true;
  else await load();
}

function lost(error) {
  const advice = error.code === 'unavailable' ? 'The controller does not answer. If it was shut down, `ebb status` starts it.' : error.message;
  connection('lost', 'Offline', page.data && `${advice} What is shown may be out of date.`);
}

function tick() {
  if (document.hidden) return;
  draw();
  if (page.stale && !page.loading) {
    page.stale = false;
    load();
  }
}

addEventListener('hashchange', navigate);
addEventListener('refresh', load);
addEventListener('redraw', draw);
setInterval(tick, 1000);
listen();
navigate();
watch(news, lost);
