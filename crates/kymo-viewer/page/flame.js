// The flame graph: sampled stacks, merged, with callers on top or, inverted, the innermost functions.

import { Feed, isSaved, selection } from './api.js';
import { choice, fill, make, refill, remark, styled } from './dom.js';
import { amount, capitalised, count, percent } from './format.js';
import { colourOf, inkOn } from './palette.js';
import { field, go, slide } from './state.js';
import { heading, hideTip, line, showTip } from './tooltip.js';

/** @import { Class, Flame, Job, View } from './types.js' */

/**
 * @typedef {object} Frame
 * @property {number} id
 * @property {Class} kind
 * @property {string} name
 * @property {string} short
 * @property {number} total_s
 * @property {number} self_s
 * @property {Frame | null} parent
 * @property {Frame[]} children
 */

const ROW_PIXELS = 21;
const LEAST_PIXELS = 1.5;
/** Times that, a frame has room for some of its name. */
const LEAST_NAMED_WIDTHS = 20;

/** @type {[string, string][]} */
const METRICS_OF_TIME = [
  ['cpu', 'CPU'],
  ['wall', 'Wall'],
  ['system', 'Kernel'],
  ['blocked', 'Blocked'],
];

/**
 * @param {Job} job
 * @returns {View}
 */
export function createFlame(job) {
  const metrics = make('span');
  const shown = (/** @type {number} */ value) => amount(value, feed.data?.metric);
  const search = make('input', { type: 'search', placeholder: 'Search', ariaLabel: 'Search the functions' });
  const [directions, status] = [make('span'), make('span', { className: 'remark end', role: 'status' })];
  const graph = make('div', { className: 'flame', onpointerleave: hideTip });
  const body = make('div', { className: 'scroller padded' }, graph);
  /** @type {Frame | null} */
  let root = null;
  /** @type {Map<Element | null, Frame>} */
  const drawn = new Map();
  /** @type {Feed<Flame>} */
  const feed = new Feed('flame', body, () => {
    root = feed.data && grow(feed.data);
    paint();
  });
  const invert = (/** @type {boolean} */ isInverted) => go({ inverted: isInverted ? 1 : null, focus: null });
  const openSource = (/** @type {Frame} */ { name }) =>
    go({ view: 'source', function: name, file: null, line: null, search: null });
  search.oninput = () => slide({ search: search.value || null });

  /**
   * @param {Frame} frame
   * @param {{ x: number, y: number }} point
   */
  function describe(frame, point) {
    const figure = (/** @type {number} */ seconds) => `${shown(seconds)}, ${percent(seconds / (root?.total_s ?? 1))}`;
    showTip(point, [
      heading(frame.name),
      line([capitalised(feed.data?.metric.title ?? '')], figure(frame.total_s)),
      !field('inverted') && line(['In its own code'], figure(frame.self_s)),
      frame.parent && remark('Click to zoom. Right-click, or press o, for its source.'),
    ]);
  }

  function paint() {
    drawn.clear();
    if (!root?.children.length) {
      fill(status, []);
      return fill(graph, [root && remark('There are no samples here.')]);
    }
    const wanted = (field('search') ?? '').trim().toLowerCase();
    const isMatch = (/** @type {Frame} */ frame) => frame.parent !== null && frame.name.toLowerCase().includes(wanted);
    const focus = descend(root, field('focus') ?? '');
    const above = ancestors(focus);
    const least_s = (focus.total_s * LEAST_PIXELS) / Math.max(graph.clientWidth, 1);
    /** @type {HTMLElement[]} */
    const boxes = [];
    let deepest = 0;

    /** @type {(frame: Frame, depth: number, start_s: number) => void} */
    const box = (frame, depth, start_s) => {
      const colour = colourOf(frame.kind, frame.name);
      const element = make('button', {
        id: `frame-${frame.id}`,
        tabIndex: frame === focus ? 0 : -1,
        ariaLabel: frame.name,
      });
      if (frame.total_s >= least_s * LEAST_NAMED_WIDTHS) element.append(frame.short);
      if (wanted) element.className = isMatch(frame) ? 'match' : 'faded';
      element.onclick = () => go({ focus: pathOf(frame) || null });
      element.onpointermove = ({ x, y }) => describe(frame, { x, y });
      element.onfocus = () => element.matches(':focus-visible') && describe(frame, bottomLeft(element));
      element.onblur = hideTip;
      element.oncontextmenu = (event) => {
        event.preventDefault();
        openSource(frame);
      };
      const part = (/** @type {number} */ seconds) => `${Math.min(1, seconds / focus.total_s) * 100}%`;
      const place = { top: `${depth * ROW_PIXELS}px`, left: part(start_s), width: part(frame.total_s) };
      boxes.push(styled(element, { ...place, background: colour, color: inkOn(colour) }));
      drawn.set(element, frame);
      deepest = Math.max(deepest, depth);
    };
    /** @type {(frame: Frame, depth: number, start_s: number) => void} */
    const branch = (frame, depth, start_s) => {
      box(frame, depth, start_s);
      for (const child of frame.children.filter((child) => child.total_s >= least_s)) {
        branch(child, depth + 1, start_s);
        start_s += child.total_s;
      }
    };
    above.forEach((frame, depth) => box(frame, depth, 0));
    branch(focus, above.length, 0);
    refill(styled(graph, { height: `${(deepest + 1) * ROW_PIXELS}px` }), boxes);

    /** @type {(frame: Frame) => number} */
    const matched = (frame) =>
      isMatch(frame) ? frame.total_s : frame.children.reduce((sum, child) => sum + matched(child), 0);
    const leftOut = feed.data?.left_out ?? 0;
    fill(status, [
      wanted &&
        `${leftOut ? 'At least ' : ''}${shown(matched(root))} match, ${percent(matched(root) / root.total_s)} of `,
      `${shown(root.total_s)} ${feed.data?.metric.is_time ? 'of ' : ''}${feed.data?.metric.title}.`,
      leftOut > 0 && ` The ${count(leftOut)} narrowest frames are left out.`,
    ]);
  }

  /** @param {string} key */
  function onKey(key) {
    const frame = drawn.get(document.activeElement);
    if (key === 'i') invert(!field('inverted'));
    else if (key === 'o' && frame) openSource(frame);
    else if (!key.startsWith('Arrow')) return false;
    else if (!frame) /** @type {HTMLElement | null} */ (graph.querySelector('[tabindex="0"]'))?.focus();
    else {
      const visible = new Set(drawn.values());
      const [siblings, children] = [frame.parent?.children ?? [], frame.children].map((all) =>
        all.filter((it) => visible.has(it)),
      );
      const beside = (/** @type {number} */ step) => siblings?.[siblings.indexOf(frame) + step];
      const next = { ArrowUp: frame.parent, ArrowDown: children?.[0], ArrowLeft: beside(-1), ArrowRight: beside(1) }[
        key
      ];
      if (next) document.getElementById(`frame-${next.id}`)?.focus();
    }
    return true;
  }

  return {
    element: make(
      'div',
      { className: 'stack' },
      make('div', { className: 'tools' }, search, directions, metrics, status),
      feed.notices,
      body,
    ),
    onKey,
    show() {
      /** @type {[string, string][]} */
      const options = [
        ['down', 'Callers first'],
        ['up', 'Inverted'],
      ];
      refill(directions, [
        choice('direction', options, field('inverted') ? 'up' : 'down', (way) => invert(way === 'up')),
      ]);
      const events = job.events.map((name) => /** @type {[string, string]} */ ([name, name]));
      const choose = (/** @type {string} */ name) => go({ metric: name === 'cpu' ? null : name, focus: null });
      refill(metrics, [
        !isSaved && choice('metric', [...METRICS_OF_TIME, ...events], field('metric') ?? 'cpu', choose),
      ]);
      search.value = field('search') ?? '';
      feed.want({ ...selection(), inverted: field('inverted') && true });
      paint();
    },
  };
}

/** @param {Flame} flame */
function grow({ functions, nodes, total_s }) {
  /** @type {Frame} */
  const root = {
    id: 0,
    kind: 'region',
    name: 'All samples',
    short: 'All samples',
    total_s,
    self_s: 0,
    parent: null,
    children: [],
  };
  const path = [root];
  nodes.forEach(([depth, index, total_s, self_s], place) => {
    const [kind, name, short] = functions[index] ?? ['compute', '', ''];
    const parent = path[depth] ?? root;
    const frame = { id: place + 1, kind, name, short, total_s, self_s, parent, children: [] };
    parent.children.push(frame);
    path[depth + 1] = frame;
  });
  return root;
}

/**
 * Outermost first.
 * @param {Frame} frame
 * @returns {Frame[]}
 */
const ancestors = ({ parent }) => (parent ? [...ancestors(parent), parent] : []);

/**
 * As in the `stacks` table.
 * @param {Frame} frame
 */
const step = ({ name }) => name.replaceAll(';', ',');

/** @param {Frame} frame */
const pathOf = (frame) => [...ancestors(frame), frame].slice(1).map(step).join(';');

/**
 * As far along the path as this graph goes.
 * @param {Frame} root
 * @param {string} path
 */
function descend(root, path) {
  let frame = root;
  for (const name of path.split(';')) {
    const child = frame.children.find((child) => step(child) === name);
    if (!child) break;
    frame = child;
  }
  return frame;
}

/** @param {Element} element */
function bottomLeft(element) {
  const { left, bottom } = element.getBoundingClientRect();
  return { x: left, y: bottom - 8 };
}
