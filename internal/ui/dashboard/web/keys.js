// The keyboard, and the buttons of the top bar.

import { ask } from './dialog.js';
import { h } from './dom.js';
import { current, href } from './route.js';

const sections = { s: '', h: 'hosts', c: 'changes', v: 'volumes', n: 'snapshots', l: 'cleanups', e: 'events' };

const keys = {
  j: ['Next row', () => move(1)],
  k: ['Previous row', () => move(-1)],
  u: ['Up, to the group or the stack', up],
  '/': ['Filter', () => document.querySelector('main input')?.focus()],
  t: ['Light or dark', switchTheme],
  '?': ['These keys', help],
};

function move(by) {
  const rows = [...document.querySelectorAll('main [data-row]:not([inert] *)')];
  const at = rows.indexOf(document.activeElement);
  rows[Math.min(Math.max(at + by, 0), rows.length - 1)]?.focus();
}

function up() {
  const { section, names } = current();
  location.hash = section === 'stacks' && names.length > 1 ? href(section, names.slice(0, -1).join('/')) : href(section === 'change' ? 'changes' : '');
}

function switchTheme() {
  const root = document.documentElement.dataset;
  const dark = root.theme ? root.theme === 'dark' : matchMedia('(prefers-color-scheme: dark)').matches;
  localStorage.setItem('theme', root.theme = dark ? 'light' : 'dark');
}

function help() {
  const rows = [
    ...Object.entries(keys).map(([key, [does]]) => [[key], does]),
    [['Enter'], 'Open the row'],
    ...Object.entries(sections).map(([key, name]) => [['g', key], `Go to ${name || 'stacks'}`]),
  ];
  ask('Keys', h('dl.keys', rows.map(([presses, does]) => [h('dt', presses.map((key) => h('kbd', key))), h('dd', does)])));
}

export function listen() {
  document.documentElement.dataset.theme = localStorage.getItem('theme') ?? '';
  document.getElementById('theme').onclick = switchTheme;
  document.getElementById('help').onclick = help;
  document.getElementById('skip').onclick = () => document.getElementById('view').focus();
  let going = false;
  addEventListener('keydown', (event) => {
    const after = going;
    going = false;
    if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector('dialog[open]')) return;
    if (event.target.matches('input')) {
      if (event.key === 'Enter' || event.key === 'Escape') event.target.blur();
    } else if (after && Object.hasOwn(sections, event.key)) {
      location.hash = href(sections[event.key]);
    } else if (Object.hasOwn(keys, event.key)) {
      event.preventDefault();
      keys[event.key][1]();
    } else {
      going = event.key === 'g';
    }
  });
}
