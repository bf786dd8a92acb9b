// A stack's groups as boxes, with an arrow to each group that one needs, runs on or joins.

import { h } from '../dom.js';
import { number, sum } from '../format.js';
import { card, outOf, shares, stateOf } from '../parts.js';
import { href } from '../route.js';

const MOST = 60;
const [WIDTH, HEIGHT, GAP_X, GAP_Y, BEND_HEIGHT, MARGIN] = [184, 64, 110, 18, 4, 4];
const kinds = { needs: 'needs', hosts: 'runs on', cluster: 'joins' };

function edgesOf(groups) {
  const names = new Set(groups.map((g) => g.name));
  return groups.flatMap((g) => {
    const to = new Map([...(g.needs ?? []).map((name) => [name, 'needs']), [g.cluster, 'cluster'], [g.hosts, 'hosts']]);
    return [...to].filter(([name]) => names.has(name) && name !== g.name).map(([name, kind]) => ({ from: g.name, to: name, kind }));
  });
}

// columnsOf puts each group right of all that depend on it. An edge that passes a column gets a bend
// there, which takes a place of its own, so that no line runs behind a box.
function columnsOf(groups, edges) {
  const nodes = new Map(groups.map((group) => [group.name, { group, height: HEIGHT, column: 0, before: [] }]));
  for (let pass = 0; pass < groups.length; pass++) {
    for (const { from, to } of edges) nodes.get(to).column = Math.max(nodes.get(to).column, nodes.get(from).column + 1);
  }
  const all = [...nodes.values()];
  for (const edge of edges) {
    edge.path = [nodes.get(edge.from)];
    for (let column = edge.path[0].column + 1; column < nodes.get(edge.to).column; column++) {
      all.push({ height: BEND_HEIGHT, column, before: [] });
      edge.path.push(all.at(-1));
    }
    edge.path.push(nodes.get(edge.to));
    edge.path.slice(1).forEach((node, i) => node.before.push(edge.path[i]));
  }
  return [...Map.groupBy(all, (node) => node.column)].sort(([a], [b]) => a - b).map(([, column]) => column);
}

// place orders each column by where its arrows come from, which avoids most crossings.
function place(columns) {
  const tall = (column) => sum(column, (node) => node.height + GAP_Y) - GAP_Y;
  const height = Math.max(...columns.map(tall));
  const pull = (node) => sum(node.before, (other) => other.y) / (node.before.length || 1);
  columns.forEach((column, i) => {
    let top = (height - tall(column)) / 2;
    for (const node of column.sort((a, b) => pull(a) - pull(b))) {
      Object.assign(node, { x: i * (WIDTH + GAP_X), y: top + node.height / 2 });
      top += node.height + GAP_Y;
    }
  });
  return [columns.length * (WIDTH + GAP_X) - GAP_X, height];
}

function arrow({ from, to, kind, path }) {
  const [start, ...rest] = path;
  // Arrows that end at one box fan out along its side.
  const ends = path.at(-1).before.toSorted((a, b) => a.y - b.y);
  const fan = (ends.indexOf(path.at(-2)) - (ends.length - 1) / 2) * Math.min(12, (HEIGHT - 20) / ends.length);
  const d = rest.map((node, i) => {
    const [middle, y] = [node.x - GAP_X / 2, node.y + (node.group ? fan : 0)];
    return `C${middle},${path[i].y} ${middle},${y} ${node.x - 7},${y}${node.group ? '' : `H${node.x + WIDTH}`}`;
  });
  return h('g.edge', { key: `${from} ${to}`, class: kind }, h('title', `${from} ${kinds[kind]} ${to}`),
    h('path', { d: `M${start.x + WIDTH},${start.y}${d.join('')}` }),
    h('path.head', { d: `M${path.at(-1).x - 1},${path.at(-1).y + fan}l-8,-4v8z` }));
}

function box({ group: g, x, y }) {
  const parts = shares(g);
  const scale = (WIDTH - 24) / sum(parts, ([, n]) => n);
  return h('a.box', { key: g.name, class: stateOf(g), href: href('stacks', g.key), transform: `translate(${x},${y - HEIGHT / 2})`, 'aria-label': `${g.name}, ${stateOf(g)}` },
    h('rect.frame', { width: WIDTH, height: HEIGHT, rx: 9 }),
    h('text.name', { x: 12, y: 22 }, g.name.length > 20 ? `${g.name.slice(0, 11)}…${g.name.slice(-8)}` : g.name),
    h('text.state', { x: 12, y: 40 }, stateOf(g)),
    h('text.tally', { x: WIDTH - 12, y: 40 }, `${number(g.counts.healthy)} / ${number(outOf(g))}`),
    parts.map(([name, n], i) => h('rect.share', { class: name, x: 12 + scale * sum(parts.slice(0, i), ([, m]) => m), y: 49, width: scale * n, height: 4, rx: 2 })));
}

export function linkMap(groups) {
  const edges = edgesOf(groups);
  const ends = new Set(edges.flatMap((e) => [e.from, e.to]));
  const linked = groups.filter((g) => ends.has(g.name));
  if (linked.length === 0) return null;
  if (linked.length > MOST) return card('Links', null, h('p.empty', `${linked.length} groups are linked, which is too many to draw.`));
  const columns = columnsOf(linked, edges);
  const [width, height] = place(columns).map((side) => side + 2 * MARGIN);
  return card('Links', h('div.legend', Object.keys(kinds).filter((kind) => edges.some((e) => e.kind === kind)).map((kind) => h('span.edge', { class: kind }, kinds[kind]))),
    h('div.scroll.map', h('svg', { viewBox: `${-MARGIN} ${-MARGIN} ${width} ${height}`, vars: { width: `${width}px` } },
      edges.map(arrow), columns.flat().filter((node) => node.group).map(box))));
}
