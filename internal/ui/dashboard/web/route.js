// The address after # says what is shown, so that reloading and going back both work.

export function current() {
  const [path, query] = location.hash.replace(/^#\/?/, '').split('?');
  const [section, ...names] = path.split('/').filter(Boolean).map(decode);
  return { path, section: section ?? '', names, target: names.join('/'), query: Object.fromEntries(new URLSearchParams(query)) };
}

function decode(name) {
  try {
    return decodeURIComponent(name);
  } catch {
    return name;
  }
}

// href returns the address of a section, or of one target in it.
export const href = (section, target = '') => `#/${[section, ...String(target).split('/')].filter(Boolean).map(encodeURIComponent).join('/')}`;

// narrow changes the filters of what is shown, and goes back to the first page unless told otherwise.
export function narrow(changes) {
  const { path, query } = current();
  const given = Object.entries({ ...query, cursor: '', ...changes }).filter(([, value]) => value);
  history.replaceState(null, '', `#/${path}${given.length ? '?' : ''}${new URLSearchParams(given)}`);
  dispatchEvent(new Event('narrow'));
}

// sought is what the filter holds. Capitals and spaces around it do not count.
export const sought = (query) => (query.match ?? '').trim().toLowerCase();

export const matches = (query, ...texts) => texts.join(' ').toLowerCase().includes(sought(query));

// refresh has the view load its data again, and redraw has it draw what it has.
export const refresh = () => dispatchEvent(new Event('refresh'));
export const redraw = () => dispatchEvent(new Event('redraw'));
