// What to say of a part of the timeline.

import { bytes, count, duration, instant, percent, quantity, words } from './format.js';
import { CLASS_NAMES } from './palette.js';
import { LANE_PIXELS, visibleArrows } from './timeline-paint.js';
import { heading, line, swatch } from './tooltip.js';

/** @import { Child } from './dom.js' */
/** @import { Scale } from './lanes.js' */
/** @import { Block } from './timeline-paint.js' */
/** @import { Interval, Label, Moment, Row } from './types.js' */

const MOST_LINES = 6;
/** How near the pointer must be to a mark, or to an end of an arrow. */
const REACH_PIXELS = 4;

/** @param {Label} label */
function nameOf({ class: kind, name, short, detail }) {
  if (!name) return kind === 'compute' ? 'Computing' : CLASS_NAMES[kind];
  return kind === 'wait' ? `${name}, waiting: ${words(detail ?? '')}` : short;
}

/**
 * A block between two pixels.
 * @param {Scale} scale
 * @param {Block} block
 * @param {{ left: number, right: number, y?: number }} area
 * @returns {Child[]}
 */
export function describe(scale, block, { left, right, y }) {
  const step = scale.time(1) - scale.time(0);
  const when = y === undefined ? 'in the range' : `at ${instant(scale.time(left), step)}`;
  if (block.kind === 'counters') return [];
  if (block.kind === 'series') {
    const { name, unit, runs } = block.series;
    const inside = runs.filter(({ columns }) => scale.ends(columns).left < right && scale.ends(columns).right > left);
    if (inside.length === 0) return [];
    const ends = [
      inside.reduce((low, run) => Math.min(low, run.least), Infinity),
      inside.reduce((high, run) => Math.max(high, run.most), -Infinity),
    ];
    return [heading(`${name} ${when}`), line([[...new Set(ends.map((value) => quantity(value, unit)))].join(' to ')])];
  }
  const { row } = block;
  const runs =
    block.kind === 'activity'
      ? row.activity
      : (block.lanes[Math.floor(((y ?? block.top) - block.top) / LANE_PIXELS)] ?? []);
  /** @type {Map<string, { label: Label, share: number }>} */
  const parts = new Map();
  for (const [id, share] of scale.shares(runs, left, right)) {
    const label = scale.label(id);
    parts.set(nameOf(label), { label, share: share + (parts.get(nameOf(label))?.share ?? 0) });
  }
  const largest = [...parts].sort((a, b) => b[1].share - a[1].share).slice(0, MOST_LINES);
  const lines = largest.map(([name, { label, share }]) =>
    line([swatch(label.class, label.name), name], percent(share)),
  );
  const title = heading(`${row.title}, ${row.subtitle}, ${when}`);
  if (block.kind !== 'activity') return lines.length > 0 ? [title, ...lines] : [];
  const critical = scale.shares(row.critical_path, left, right)[0]?.[1];
  return [
    title,
    ...(lines.length > 0 ? lines : [line(['No samples: blocked, in the kernel, off its core or not recorded'])]),
    critical !== undefined && line(['On the critical path'], percent(critical)),
    ...events(scale, row, left - REACH_PIXELS, right + REACH_PIXELS).slice(0, MOST_LINES),
  ];
}

/**
 * The marks, sends and receipts of a row between two pixels.
 * @param {Scale} scale
 * @param {Row} row
 * @param {number} left
 * @param {number} right
 */
function events(scale, row, left, right) {
  const { rows } = scale.picture;
  const isNear = (/** @type {number} */ time) => scale.x(time) >= left && scale.x(time) <= right;
  const marks = row.marks.filter(([time]) => isNear(time));
  const messages = (visibleArrows(scale) ?? []).flatMap((arrow) => {
    const { sender, sent_s, receiver, received_s } = arrow;
    const figure = `${bytes(arrow.bytes)} in ${duration(received_s - sent_s)}`;
    if (rows[sender] === row && isNear(sent_s)) return [line([`Sent to ${rows[receiver]?.title}`], figure)];
    return rows[receiver] === row && isNear(received_s) ? [line([`Received from ${rows[sender]?.title}`], figure)] : [];
  });
  return [
    ...marks.map(([, label, all]) =>
      line([`Mark: ${scale.label(label).name}`], all > 1 ? `and ${count(all - 1)} more` : ''),
    ),
    ...messages,
  ];
}

/**
 * The exact calls that a thread was in.
 * @param {Moment} moment
 */
export function describeMoment({ calls, wait, late, host }) {
  /** @type {(interval: Interval, text: string) => HTMLElement} */
  const entry = ({ class: kind, name, start_s, end_s, bytes: size }, text) =>
    line([swatch(kind, name), text], `${size ? `${bytes(size)}, ` : ''}${duration(end_s - start_s)}`);
  const lines = calls
    .slice(-MOST_LINES)
    .map((call) =>
      entry(call, call.detail && call.detail !== call.name ? `${call.name} from ${call.detail}` : call.name),
    );
  if (wait) lines.push(entry(wait, `Waiting for ${late ?? 'another rank'}: ${words(wait.detail ?? '')}`));
  return lines.length > 0 ? [heading(`At that instant, on ${host}`), ...lines] : [];
}
