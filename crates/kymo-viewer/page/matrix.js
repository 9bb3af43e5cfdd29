// The communication matrix: how much each rank sent to each other.

import { Feed, isSaved, selection } from './api.js';
import { prepare } from './canvas.js';
import { choice, fill, make, refill, remark, styled } from './dom.js';
import { bytes, count, scaled } from './format.js';
import { heat, inkOn } from './palette.js';
import { field, go } from './state.js';
import { heading, hideTip, line, showTip } from './tooltip.js';

/** @import { Matrix, View } from './types.js' */
/** @typedef {{ sender: number, receiver: number }} Place */
/** @typedef {Place & { count: number, bytes: number }} Pair */

const MARGIN = { left: 96, top: 44 };
const MOST_CELL_PIXELS = 150;
const LISTED_PAIRS = 12;
/** Values further apart than this are coloured by their logarithm. */
const MOST_LINEAR_RATIO = 100;
const KIND_NAMES = new Map(Object.entries({ p2p: 'Point to point', collective: 'Collective', rma: 'One-sided' }));
const STEPS = new Map(Object.entries({ ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] }));

/** @returns {View} */
export function createMatrix() {
  const tools = make('div', { className: 'tools' });
  const canvas = make('canvas', {
    tabIndex: 0,
    role: 'img',
    ariaLabel: 'Senders in rows, receivers in columns. Arrow keys read the cells.',
  });
  const aside = make('aside');
  const body = make('div', { className: 'matrix scroller padded' }, canvas, aside);
  /** @type {Feed<Matrix>} */
  const feed = new Feed('matrix', body, paint);
  /** @type {Map<string, Pair>} */
  let pairs = new Map();
  let [size, cell] = [0, 1];
  /** @type {Place | null} */
  let cursor = null;

  const measure = () => (field('measure') === 'count' ? 'count' : 'bytes');
  const amount = (/** @type {number} */ value) => (measure() === 'bytes' ? bytes(value) : scaled(value));
  const groupName = (/** @type {number} */ group) => {
    const job = feed.data?.jobs[group] ?? null;
    return (job === null ? '' : `${job}:`) + (feed.data?.groups[group] ?? 'others');
  };

  function paint() {
    const cells = feed.data?.cells ?? [];
    const kinds = [...new Set(cells.map(([kind]) => kind))];
    const kind = kinds.find((kind) => kind === field('kind')) ?? 'all';
    /** @type {[string, string][]} */
    const options = [
      ['all', 'All'],
      ...kinds.map((kind) => /** @type {[string, string]} */ ([kind, KIND_NAMES.get(kind) ?? kind])),
    ];
    refill(tools, [
      choice(
        'measure',
        [
          ['bytes', 'Bytes'],
          ['count', 'Messages'],
        ],
        measure(),
        (measure) => go({ measure }),
      ),
      choice('kind', options, kind, (kind) => go({ kind: kind === 'all' ? null : kind })),
    ]);
    // A `fort_recv` is the other end of a `fort`, and would count it twice.
    pairs = sum(cells.filter(([own]) => (kind === 'all' ? own !== 'fort_recv' : own === kind)));
    canvas.hidden = pairs.size === 0;
    if (pairs.size === 0) return fill(aside, [feed.data && remark('No messages were sent here.')]);

    const largest = [...pairs.values()].sort((a, b) => b[measure()] - a[measure()]);
    size = largest.reduce(
      (size, pair) => Math.max(size, pair.sender + 1, pair.receiver + 1),
      feed.data?.groups.length ?? 0,
    );
    const values = largest.map((pair) => pair[measure()]).filter((value) => value > 0);
    const [most, least] = [values[0] ?? 1, values.at(-1) ?? 1];
    const isLogarithmic = most > least * MOST_LINEAR_RATIO;
    paintCells((value) =>
      isLogarithmic ? Math.log(Math.max(value, least) / least) / Math.log(most / least) : value / most,
    );

    const ramp = styled(make('div', { className: 'ramp' }), {
      background: `linear-gradient(to right, ${[0, 0.25, 0.5, 0.75, 1].map(heat)})`,
    });
    const ends = [amount(isLogarithmic ? least : 0), isLogarithmic ? 'logarithmic' : '', amount(most)];
    const row = (/** @type {string[]} */ texts, /** @type {'td' | 'th'} */ tag) =>
      make('tr', {}, ...texts.map((text) => make(tag, { className: 'number' }, text)));
    const rows = largest
      .slice(0, LISTED_PAIRS)
      .map((pair) => [groupName(pair.sender), groupName(pair.receiver), count(pair.count), bytes(pair.bytes)]);
    fill(aside, [
      ramp,
      make('div', { className: 'ends' }, ...ends.map((text) => make('span', {}, text))),
      make('h2', {}, 'The heaviest pairs'),
      make(
        'table',
        { className: 'grid' },
        row(['sender', 'receiver', 'messages', 'bytes'], 'th'),
        ...rows.map((texts) => row(texts, 'td')),
      ),
      remark('A collective counts as root to each, each to root, or every ordered pair.'),
    ]);
  }

  /** @param {(value: number) => number} strength */
  function paintCells(strength) {
    const room = Math.min(body.clientHeight - MARGIN.top - 40, body.clientWidth * 0.65 - MARGIN.left);
    cell = Math.max(3, Math.min(MOST_CELL_PIXELS, Math.floor(room / size)));
    canvas.style.width = `${MARGIN.left + size * cell + 24}px`;
    const { context, well, faint, ink } = prepare(canvas, MARGIN.top + size * cell + 2);
    const gap = cell > 12 ? 1 : 0;
    context.translate(MARGIN.left, MARGIN.top);
    context.fillStyle = well;
    context.fillRect(0, 0, size * cell - gap, size * cell - gap);
    context.textAlign = 'center';
    for (const pair of pairs.values()) {
      const [x, y, colour] = [pair.receiver * cell, pair.sender * cell, heat(strength(pair[measure()]))];
      context.fillStyle = colour;
      context.fillRect(x, y, cell - gap, cell - gap);
      context.fillStyle = inkOn(colour);
      if (cell >= 52) context.fillText(amount(pair[measure()]), x + cell / 2, y + cell / 2);
    }

    context.fillStyle = faint;
    context.fillText('Receiver', (size * cell) / 2, -34);
    const first = (/** @type {number} */ group) => groupName(group).split(/[-,]/)[0] ?? '';
    const every =
      [1, 2, 5, 10, 20].find((step) => step * cell >= context.measureText(first(size - 1)).width + 12) ?? 20;
    for (let group = 0; group < size; group += every) {
      context.textAlign = 'center';
      context.fillText(first(group), (group + 0.5) * cell, -12);
      context.textAlign = 'right';
      context.fillText(first(group), -8, (group + 0.5) * cell);
    }
    if (cursor) {
      Object.assign(context, { strokeStyle: ink, lineWidth: 2 });
      context.strokeRect(cursor.receiver * cell - 1, cursor.sender * cell - 1, cell + 1, cell + 1);
    }
    context.textAlign = 'center';
    context.rotate(-Math.PI / 2);
    context.fillText('Sender', (-size * cell) / 2, -64);
  }

  /** @param {Place | null} next */
  function point(next) {
    const isInside = (/** @type {number} */ group) => group >= 0 && group < size;
    const before = JSON.stringify(cursor);
    cursor = next && isInside(next.sender) && isInside(next.receiver) ? next : null;
    if (before !== JSON.stringify(cursor)) paint();
    if (!cursor) return hideTip();
    const { sender, receiver } = cursor;
    const [pair, box] = [pairs.get(`${sender} ${receiver}`), canvas.getBoundingClientRect()];
    showTip(
      { x: box.left + MARGIN.left + (receiver + 1) * cell - 8, y: box.top + MARGIN.top + (sender + 1) * cell - 8 },
      [
        heading(`From ${groupName(sender)} to ${groupName(receiver)}`),
        line(['Messages'], count(pair?.count ?? 0)),
        line(['Bytes'], bytes(pair?.bytes ?? 0)),
        !isSaved && remark('Click, or press Enter, to select these ranks.'),
      ],
    );
  }

  function select() {
    const lists = [cursor?.sender, cursor?.receiver].flatMap((group) => feed.data?.groups[group ?? -1] ?? []);
    point(null);
    if (lists.length > 0 && !isSaved) go({ ranks: [...new Set(lists)].join(','), tracks: null });
  }

  canvas.onclick = select;
  canvas.onpointerleave = canvas.onblur = () => point(null);
  canvas.onpointermove = ({ offsetX, offsetY }) =>
    point({ sender: Math.floor((offsetY - MARGIN.top) / cell), receiver: Math.floor((offsetX - MARGIN.left) / cell) });

  /** @param {string} key */
  function onKey(key) {
    if (key === 'Enter' && document.activeElement === canvas) select();
    else if (!STEPS.has(key)) return false;
    else {
      const [down = 0, across = 0] = cursor ? (STEPS.get(key) ?? []) : [];
      const within = (/** @type {number} */ group) => Math.max(0, Math.min(size - 1, group));
      canvas.focus();
      point({ sender: within((cursor?.sender ?? 0) + down), receiver: within((cursor?.receiver ?? 0) + across) });
    }
    return true;
  }

  return {
    element: make('div', { className: 'stack' }, tools, feed.notices, body),
    onKey,
    show() {
      feed.want(selection());
      paint();
    },
  };
}

/** @param {Matrix['cells']} cells */
function sum(cells) {
  /** @type {Map<string, Pair>} */
  const pairs = new Map();
  for (const [, sender, receiver, messages, size] of cells) {
    const pair = pairs.get(`${sender} ${receiver}`) ?? { sender, receiver, count: 0, bytes: 0 };
    pairs.set(`${sender} ${receiver}`, { ...pair, count: pair.count + messages, bytes: pair.bytes + size });
  }
  return pairs;
}
