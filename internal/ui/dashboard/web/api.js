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

export async function open(route, query, options) {
  const given = Object.entries(query).filter(([, value]) => value !== undefined && value !== '');
  const answer = await fetch(`/v1/${route}?${new URLSearchParams(given)}`, { ...options, headers: { Authorization: `Bearer ${token}` } })
    .catch(() => { throw new Refusal({ code: 'away', message: '`ebb ui` does not answer. Run it again, and open the address that it prints.' }); });
  if (answer.ok) return answer;
  const problem = await answer.json().catch(() => ({}));
  throw new Refusal(problem.code ? problem : { code: 'failed', message: problem.errors?.[0]?.message ?? `the controller answered ${answer.status}` });
}

export const get = async (route, query = {}, signal) => (await open(route, query, { signal })).json();

export const post = async (route, body) => (await open(route, {}, { method: 'POST', body: JSON.stringify(body) })).json();

// groupsOf returns the groups of a status, each with its stack and its key.
export const groupsOf = (status) => status.stacks.flatMap((s) => s.groups.map((g) => ({ ...g, stack: s.name, key: `${s.name}/${g.name}` })));
