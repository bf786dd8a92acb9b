// The way to the controller's API, through `ebb ui`.

let token = localStorage.getItem('token');

// takeToken moves the token out of the address bar. The storage belongs to this host and port alone.
export function takeToken() {
  const given = /^#token=(\w+)/.exec(location.hash)?.[1];
  if (!given) return false;
  localStorage.setItem('token', token = given);
  history.replaceState(null, '', '#/');
  return true;
}

export class Refusal extends Error {
  constructor({ code, message, plan }) {
    super(message);
    Object.assign(this, { code, plan });
  }

  // passing says that the same request may well succeed later.
  get passing() {
    return ['unavailable', 'busy', 'away'].includes(this.code);
  }
}

// A controller that is frozen or cut off never refuses, so each question has a time limit, in milliseconds.
const TIMEOUT = 15_000;

export const silence = () => new Refusal({ code: 'unavailable', message: 'the controller does not answer' });

// failed explains why no answer came.
const failed = (signal) => (signal?.aborted ? silence()
  : new Refusal({ code: 'away', message: '`ebb ui` does not answer. Run it again, and open the address that it prints.' }));

export async function open(route, query, options) {
  const given = Object.entries(query).filter(([, value]) => value !== undefined && value !== '');
  const answer = await fetch(`/v1/${route}?${new URLSearchParams(given)}`, { ...options, headers: { Authorization: `Bearer ${token}` } })
    .catch(() => { throw failed(options.signal); });
  if (answer.ok) return answer;
  const problem = await answer.json().catch(() => ({}));
  throw new Refusal(problem.code ? problem : { code: 'failed', message: problem.errors?.[0]?.message ?? `the controller answered ${answer.status}` });
}

const exchange = async (route, query, options) => (await open(route, query, options)).json().catch(() => { throw failed(options.signal); });

export const get = (route, query = {}, signal = undefined, timeout = TIMEOUT) => exchange(route, query, {
  signal: AbortSignal.any([AbortSignal.timeout(timeout), signal].filter(Boolean)),
});

export const post = (route, body, signal) => exchange(route, {}, { method: 'POST', body: JSON.stringify(body), signal });

// inWords says what a refusal means. Of an absent controller, it leaves out the error of the connection.
export function inWords({ code, message }) {
  if (code !== 'unavailable') return message;
  const [cause] = message.split(': ');
  const advice = cause === silence().message ? ' `ebb status` says why, and starts one that was shut down.' : '';
  return `${cause[0].toUpperCase()}${cause.slice(1)}.${advice}`;
}

// groupsOf returns the groups of a status, each with its stack and its key.
export const groupsOf = (status) => status.stacks.flatMap((s) => s.groups.map((g) => ({ ...g, stack: s.name, key: `${s.name}/${g.name}` })));
