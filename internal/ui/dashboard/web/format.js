// Numbers and times as people read them.

export const number = (n) => n.toLocaleString('en-US');

export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? '' : 's'}`;

export const sum = (items, of) => items.reduce((total, item) => total + of(item), 0);

// ms returns a time of the API as a number. One that is left out is now.
export const ms = (time) => (time ? Date.parse(time) : Date.now());

export function span(millis) {
  const seconds = Math.max(0, Math.round(millis / 1000));
  for (const [large, small, units] of [[86400, 3600, 'dh'], [3600, 60, 'hm'], [60, 1, 'ms']]) {
    const rest = Math.floor(seconds % large / small);
    if (seconds >= large) return `${Math.floor(seconds / large)}${units[0]}${rest ? ` ${rest}${units[1]}` : ''}`;
  }
  return `${seconds}s`;
}

// lasted is span, with finer units for what was quick.
export function lasted(millis) {
  if (millis < 1000) return `${Math.max(1, Math.round(millis))}ms`;
  return millis < 9950 ? `${(millis / 1000).toFixed(1)}s` : span(millis);
}

export const since = (time) => span(Date.now() - ms(time));

const clock = new Intl.DateTimeFormat('en-GB', { timeStyle: 'medium' });
const day = new Intl.DateTimeFormat('en-GB', { day: 'numeric', month: 'short' });
const dayOfYear = new Intl.DateTimeFormat('en-GB', { day: 'numeric', month: 'short', year: 'numeric' });

// stamp writes a time, with its date unless that is today's, and its year unless that is this one.
export function stamp(time) {
  const [date, now] = [new Date(time), new Date()];
  if (date.toDateString() === now.toDateString()) return clock.format(date);
  return `${(date.getFullYear() === now.getFullYear() ? day : dayOfYear).format(date)} ${clock.format(date)}`;
}

// due writes when something ends or begins, and how far off that is.
export function due(time) {
  const left = ms(time) - Date.now();
  return `${stamp(time)}, ${left < 0 ? `${span(-left)} ago` : `in ${span(left)}`}`;
}

export function size(bytes) {
  const power = Math.min(Math.floor(Math.log2(bytes || 1) / 10), 4);
  return `${(bytes / 1024 ** power).toFixed(power ? 1 : 0)} ${['B', 'KiB', 'MiB', 'GiB', 'TiB'][power]}`;
}
