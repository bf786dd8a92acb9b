// Shows the view that the address names, and keeps it up to date. A view has load, which fetches
// its data, and draw, which describes it; one that starts anything stops it in leave. Where the
// controller does the filtering, the view also has asks, which makes a question of the filters, and
// find, which fetches the answer. A change of the filters fetches nothing else.

import { inWords, takeToken } from './api.js';
import { h, render } from './dom.js';
import { listen } from './keys.js';
import { connection, watch } from './live.js';
import { prose } from './parts.js';
import { current, href } from './route.js';
import { change } from './views/change.js';
import { group } from './views/group.js';
import { hosts } from './views/hosts.js';
import { instance } from './views/instance.js';
import { changes, cleanups, events, volumes } from './views/lists.js';
import { overview } from './views/overview.js';
import { snapshots } from './views/snapshots.js';
import { stack } from './views/stack.js';

// A filter is sent once no key has been pressed for this many milliseconds.
const TYPING = 200;

const main = document.getElementById('view');
const lists = new Map(Object.entries({ hosts, changes, change, volumes, snapshots, cleanups, events }));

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

const question = (view) => JSON.stringify(view.asks?.(current().query));

// find fetches what the filters ask for. An answer to filters that have changed since is dropped.
async function find(shown, signal) {
  const { view } = shown;
  const asked = question(view);
  const answer = await view.find?.(current(), view.asks(current().query), signal);
  if (asked === question(view) || !shown.found) shown.found = { asked, answer };
}

async function load() {
  const loaded = page;
  const loading = new AbortController();
  loaded.loading?.abort();
  loaded.loading = loading;
  const signal = AbortSignal.any([loading.signal, connection.loss.signal]);
  const outcome = await Promise.all([loaded.view.load?.(current(), signal), find(loaded, signal)])
    .then(([data]) => ({ data: data ?? {}, error: null }), (error) => ({ error }));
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

function narrowed() {
  const shown = page;
  clearTimeout(shown.typing);
  draw();
  if (shown.found?.asked === question(shown.view)) return;
  // A failure leaves the old rows out of reach, until the next load tells of it or makes up for it.
  shown.typing = setTimeout(() => shown === page && find(shown).then(draw, () => {}), document.activeElement.matches('input') ? TYPING : 0);
}

function draw() {
  const { view, data, found, error, path } = page;
  if (!data && !error) return;
  const whole = { ...data, found: found?.answer, outdated: found?.asked !== question(view) };
  render(main, h('div.page', { key: path }, error && !(data && error.passing) ? failure(error) : view.draw(whole, current())));
}

function failure(error) {
  const { section, target } = current();
  const title = { notFound: 'Not here', unauthorized: 'This page needs its token', unavailable: 'No controller' }[error.code] ?? 'Cannot show this';
  const why = error.code === 'notFound' ? `There is no ${section === 'change' ? 'change ' : ''}${target}. It may have been removed.` : inWords(error);
  return h('div.blank', h('h1', title), h('p', prose(why)), error.passing && h('p.muted', 'This page keeps trying.'),
    error.code === 'notFound' && h('p', h('a', { href: href('') }, 'See all stacks')));
}

function showConnection(state, label, trouble) {
  document.body.dataset.link = state;
  const { role, stack: only } = connection.caller ?? {};
  render(document.getElementById('link'), [h('span.state', label), role && role !== 'admin' && h('span.tag', 'read-only'), only && h('span.tag', only)]);
  render(document.getElementById('trouble'), trouble && h('p', prose(trouble)));
}

async function news(progress) {
  showConnection('live', 'Live', progress.trouble);
  const halted = progress.groups.filter((g) => g.state === 'halted').length;
  document.title = halted ? `${halted} halted · ebb` : 'ebb';
  // A load under way may have begun before this news. It is not cut short, or a slow one might never end.
  if (page.loading) page.stale = true;
  else await load();
}

function lost(error) {
  showConnection('lost', 'Offline', page.data && `${inWords(error)} What is shown may be out of date.`);
  document.title = 'Offline · ebb';
  if (!page.data) {
    page.error = error;
    draw();
  }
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
addEventListener('narrow', narrowed);
addEventListener('redraw', draw);
setInterval(tick, 1000);
listen();
navigate();
watch(news, lost);
