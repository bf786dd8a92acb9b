// Views describe the page with h, and render makes the document match. It keeps the elements that
// are still wanted, so that focus, selection and scrolling survive each update. A string only ever
// becomes a text node or an attribute.

const SVG = 'http://www.w3.org/2000/svg';
const shown = new WeakMap();

// h describes an element. Its name may carry classes, as in 'div.card'. Of the optional properties,
// key identifies it among its siblings, on* are handlers, and vars are custom properties of CSS.
export function h(name, ...rest) {
  const [tag, ...classes] = name.split('.');
  const props = rest[0]?.constructor === Object ? { ...rest.shift() } : {};
  props.class = [...classes, props.class].filter(Boolean).join(' ') || undefined;
  return new Described(tag, props, rest);
}

class Described {
  constructor(tag, props, children) {
    Object.assign(this, { tag, props, children });
  }
}

// harmless writes control characters, and those that reorder text, as escapes.
const harmless = (text) => text.replaceAll('\r\n', '\n').replace(/(?![\n\t])[\p{Cc}\p{Bidi_Control}]/gu, (c) => {
  const code = c.codePointAt(0).toString(16);
  return code.length > 2 ? `\\u${code.padStart(4, '0')}` : `\\x${code.padStart(2, '0')}`;
});

// identify names each child by its key, or else by its kind and its turn among the likes of it.
function identify(children) {
  const turns = new Map();
  return [children].flat(Infinity).filter((c) => c || c === 0).map((child) => {
    const kind = child instanceof Described ? `${child.tag} ${child.props.key ?? child.props.class?.split(' ')[0]}` : '';
    turns.set(kind, (turns.get(kind) ?? 0) + 1);
    return [`${kind} ${turns.get(kind)}`, child];
  });
}

export function render(parent, children) {
  const wanted = new Map(identify(children));
  const kept = new Map();
  for (const node of [...parent.childNodes]) {
    const id = shown.get(node)?.id;
    if (wanted.has(id)) kept.set(id, node);
    else node.remove();
  }
  const focused = document.activeElement;
  let next = parent.firstChild;
  for (const [id, child] of wanted) {
    const node = kept.get(id) ?? create(parent, child);
    if (child instanceof Described) {
      setProps(node, shown.get(node)?.props ?? {}, child.props);
      render(node, child.children);
    } else if (node.data !== harmless(String(child))) {
      node.data = harmless(String(child));
    }
    shown.set(node, { id, props: child.props });
    if (node === next) {
      next = node.nextSibling;
    } else {
      parent.insertBefore(node, next);
      if (node.contains(focused)) focused.focus({ preventScroll: true });
    }
  }
}

function create(parent, child) {
  if (!(child instanceof Described)) return document.createTextNode('');
  return document.createElementNS(child.tag === 'svg' ? SVG : parent.namespaceURI, child.tag);
}

function setProps(element, before, now) {
  for (const name of Object.keys({ ...before, ...now })) {
    const value = now[name];
    if (name === 'vars') {
      for (const [key, text] of Object.entries(value ?? {})) element.style.setProperty(`--${key}`, text);
    } else if (name === 'key' || value === before[name]) {
      continue;
    } else if (name.startsWith('on') || name === 'value') {
      if (element[name] !== value) element[name] = value ?? null;
    } else if (value === undefined || value === false) {
      element.removeAttribute(name);
    } else {
      element.setAttribute(name, value === true ? '' : harmless(String(value)));
    }
  }
}
