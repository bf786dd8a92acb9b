// Pause, resume and roll back: the changes that the page can ask for.

import { inWords, post } from './api.js';
import { ask, toast } from './dialog.js';
import { h } from './dom.js';
import { count, number } from './format.js';
import { connection } from './live.js';
import { prose } from './parts.js';
import { href, redraw, refresh } from './route.js';

const labels = { pause: 'Pause', resume: 'Resume', rollback: 'Roll back' };
const SHOWN = 100;
// An order says that it waits after SLOW milliseconds, and gives up after TIMEOUT. A plan may ask hooks for a minute.
const SLOW = 1000;
const TIMEOUT = 75_000;

// pending is the order under way. There is one at a time.
let pending;

// buttons offers what makes sense for a target with these groups.
export function buttons(target, groups) {
  if (connection.caller?.role !== 'admin') return null;
  const held = (g) => g.state === 'halted' || g.state === 'paused';
  const offered = {
    pause: groups.some((g) => !held(g)),
    resume: groups.some(held),
    rollback: groups.some((g) => g.canRollBack),
  };
  return h('div.buttons', Object.keys(labels).filter((kind) => offered[kind]).map((kind) => h('button', {
    // Pause and resume are one button, which keeps the focus as it turns from one into the other.
    key: kind === 'rollback' ? kind : 'hold',
    'aria-label': `${labels[kind]} ${target}`,
    'aria-busy': pending === `${kind} ${target}` && 'true',
    onclick: () => order(kind, target),
  }, labels[kind])));
}

async function order(kind, target) {
  if (pending) return;
  pending = `${kind} ${target}`;
  redraw();
  try {
    const change = await submit({ kind, target });
    if (change) toast(`${labels[kind]} ${target}: stored as `, h('a', { href: href('change', change.id) }, `change ${change.id}`));
  } catch (error) {
    await ask(`${labels[kind]} ${target}`, [
      h('p.problem', prose(inWords(error))),
      error.passing && h('p', error.sent ? 'It may or may not have been stored. See Changes before you try again.' : 'Nothing was changed.'),
    ]);
  }
  pending = undefined;
  redraw();
  refresh();
}

// send gives up as soon as the controller is known not to answer.
async function send(route, request) {
  if (connection.error) throw connection.error;
  const slow = setTimeout(() => toast('Waiting for the controller…'), SLOW);
  try {
    return await post(route, request, AbortSignal.any([connection.loss.signal, AbortSignal.timeout(TIMEOUT)]));
  } catch (error) {
    throw Object.assign(error, { sent: route === 'changes' });
  } finally {
    clearTimeout(slow);
  }
}

// submit returns the stored change, or nothing if the user draws back. A pause is the brake, and asks nothing.
async function submit(request) {
  let plan = request.kind !== 'pause' && await send('plan', request);
  for (let again = false; ; again = true) {
    if (plan && !await agree(plan, again)) return undefined;
    try {
      return (await send('changes', { ...request, confirm: plan.consent ?? plan.basis })).change;
    } catch (error) {
      if (!error.plan) throw error;
      ({ plan } = error);
    }
  }
}

function agree(plan, again) {
  const several = plan.groups.length > 1;
  const steps = [...(plan.grave ?? []).map((text) => ({ text, grave: true })), ...plan.steps];
  const grave = steps.some((step) => step.grave);
  const unseen = steps.slice(SHOWN);
  const moved = plan.groups.filter((g) => plan.steps.some((step) => step.group === g.group));
  return ask(`${labels[plan.kind]} ${plan.target}?`, [
    again && h('p.problem', 'Things have changed since that plan was made. This is the new one.'),
    plan.warnings?.map((warning) => h('p.problem', prose(warning))),
    plan.groups.filter((g) => g.diff).slice(0, SHOWN).map((g) => h('pre', several && `${g.group}\n`, g.diff.join('\n'))),
    plan.groups.filter((g) => g.additions).slice(0, SHOWN).map((g) => h('pre', `ebb adds to the unit of ${g.group}:`,
      g.additions.map((a) => `\n${a.new ? '+' : a.dropped ? '-' : ' '} ${a.text}`).join(''))),
    steps.length === 0 && h('p', plan.changes ? 'No instance is touched.' : 'There is nothing to change.'),
    h('ol.steps', steps.slice(0, SHOWN).map((step) => h('li',
      several && step.group && `${step.group}: `, step.blocked && 'once it can go on, ', step.text, step.grave && h('span.pill.halted', 'cannot be undone')))),
    unseen.length > 0 && h('p', `And ${count(unseen.length, 'more step')}, of which ${number(unseen.filter((step) => step.grave).length)} cannot be undone.`),
    !plan.truncated && moved.slice(0, SHOWN).map((g) => h('p.muted', `${g.group}: at least ${number(g.fewestAlive)} alive, at most ${number(g.mostExisting)} existing.`)),
    plan.notes?.map((note) => h('p', prose(note))),
  ], { label: labels[plan.kind], grave });
}
