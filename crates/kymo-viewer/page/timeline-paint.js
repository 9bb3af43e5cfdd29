// Lays the timeline's blocks out from top to bottom, and paints them.

import { fitted } from './canvas.js';
import { instant, quantity } from './format.js';
import { paintLane } from './lanes.js';

/** @import { Surface } from './canvas.js' */
/** @import { Scale } from './lanes.js' */
/** @import { Picture, Row, Run, Series } from './types.js' */

/**
 * @typedef {{ top: number, height: number } & (
 *   { kind: 'activity', row: Row } |
 *   { kind: 'calls' | 'stacks', row: Row, lanes: Run[][] } |
 *   { kind: 'counters' } |
 *   { kind: 'series', series: Series })} Block
 */

export const LANE_PIXELS = 17;
export const AXIS_PIXELS = 24;
const SERIES_PIXELS = 34;
const LEADER_PIXELS = 30;
/** The deepest lanes are left out while they fill less of the range. Zooming in brings them back. */
const LEAST_LANE_SHARE = 0.005;
const BLOCK_GAP = 12;
const TICK_PIXELS = 110;
const PIXELS_AN_ARROW = 3;
/** With no more rows, they stay together above their calls and stacks, where arrows cross nothing else. */
const MOST_ROWS_TOGETHER = 8;

/**
 * @param {Picture} picture
 * @param {(row: Row) => boolean} isOpen
 * @param {boolean} hasCounters
 */
export function layOut({ rows, counters, labels, columns }, isOpen, hasCounters) {
  const [height, gap] =
    rows.length <= 4 ? [40, 28] : rows.length <= 16 ? [26, 12] : rows.length <= 32 ? [16, 4] : [11, 2];
  /** @type {Block[]} */
  const blocks = [];
  let top = 20;
  /** @type {(block: Block, gap: number) => void} */
  const add = (block, gap) => {
    blocks.push(block);
    top += block.height + gap;
  };
  const isWorthALane = (/** @type {Run[]} */ runs) =>
    runs.reduce((sum, [, length = 0]) => sum + length, 0) > columns * LEAST_LANE_SHARE;
  const isRegion = (/** @type {number} */ label, /** @type {number} */ at) =>
    at >= 2 && at % 2 === 0 && labels[label]?.class === 'region';
  const onlyRepeatsActivity = (/** @type {Row} */ { calls, stacks }) =>
    stacks.length > 0 && calls.length === 1 && !calls[0]?.some((run) => run.some(isRegion));
  const addLanes = (/** @type {Row} */ row) => {
    for (const kind of /** @type {const} */ (['calls', 'stacks'])) {
      const lanes = row[kind].slice(0, Math.max(1, row[kind].findLastIndex(isWorthALane) + 1));
      if (isOpen(row) && lanes.length > 0 && !(kind === 'calls' && onlyRepeatsActivity(row)))
        add({ kind, row, lanes, top, height: lanes.length * LANE_PIXELS }, kind === 'calls' ? 4 : BLOCK_GAP);
    }
  };
  for (const row of rows) {
    add(
      { kind: 'activity', row, top, height: row.is_leader ? LEADER_PIXELS : height },
      row.is_leader ? BLOCK_GAP : gap,
    );
    if (rows.length > MOST_ROWS_TOGETHER) addLanes(row);
  }
  if (rows.length <= MOST_ROWS_TOGETHER) rows.forEach(addLanes);
  if (counters.length > 0) add({ kind: 'counters', top, height: 22 }, 2);
  for (const series of hasCounters ? counters : []) add({ kind: 'series', series, top, height: SERIES_PIXELS }, 6);
  return { blocks, height: top + BLOCK_GAP };
}

/** @param {Scale} scale */
function ticks({ range, width }) {
  const rough = ((range.to - range.from) * TICK_PIXELS) / Math.max(width, 1);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
  const first = Math.ceil(range.from / step);
  const length = Math.min(width, Math.floor(range.to / step) - first + 1);
  return { step, times: Array.from({ length }, (_, index) => (first + index) * step) };
}

/**
 * @param {Surface} surface
 * @param {Scale} scale
 */
export function paintAxis({ context, faint, rule }, scale) {
  const { step, times } = ticks(scale);
  for (const time of times) {
    const x = Math.round(scale.x(time));
    context.fillStyle = rule;
    context.fillRect(x, 6, 1, AXIS_PIXELS);
    context.fillStyle = faint;
    context.fillText(fitted(context, instant(time, step), scale.width - x - 5), x + 5, AXIS_PIXELS / 2 + 1);
  }
}

/**
 * @param {Surface} surface
 * @param {Scale} scale
 * @param {Block[]} blocks
 * @param {number} height
 */
export function paintBlocks(surface, scale, blocks, height) {
  const { context, width } = surface;
  context.fillStyle = surface.rule;
  for (const time of ticks(scale).times) context.fillRect(Math.round(scale.x(time)), 0, 1, height);
  for (const block of blocks) {
    if (block.kind === 'activity' || block.kind === 'series') {
      context.fillStyle = surface.well;
      context.fillRect(0, block.top, width, block.height);
    }
    if (block.kind === 'activity') paintLane(context, scale, block.row.activity, block.top, block.height);
    else if (block.kind === 'series') paintSeries(surface, scale, block.series, block.top);
    else if (block.kind !== 'counters')
      block.lanes.forEach((runs, depth) =>
        paintLane(context, scale, runs, block.top + depth * LANE_PIXELS, LANE_PIXELS - 1),
      );
  }
  for (const block of blocks) {
    if (block.kind !== 'activity') continue;
    paintCriticalPath(surface, scale, block.row, block);
    paintMarks(surface, scale, block.row, block);
  }
  paintArrows(surface, scale, blocks);
}

/**
 * @param {Surface} surface
 * @param {Scale} scale
 * @param {Row} row
 * @param {Block} block
 */
function paintCriticalPath({ context, ink }, scale, row, { top, height }) {
  context.fillStyle = ink;
  for (const { left, right, shares } of scale.stretches(row.critical_path)) {
    context.globalAlpha = Math.min(1, shares[0]?.[1] ?? 0);
    context.fillRect(left, top + height - (height < 20 ? 1 : 0), right - left, 3);
  }
  context.globalAlpha = 1;
}

/**
 * @param {Surface} surface
 * @param {Scale} scale
 * @param {Row} row
 * @param {Block} block
 */
function paintMarks({ context, ink, width }, scale, { marks }, { top, height }) {
  context.fillStyle = ink;
  marks.forEach(([time, label, count], index) => {
    const x = Math.round(scale.x(time));
    if (x < 0 || x > width) return;
    context.fillRect(x, top, 1, height);
    context.fill(new Path2D(`M${x - 3.5} ${top - 5}h8l-4 6z`));
    const room = Math.min(width, scale.x(marks[index + 1]?.[0] ?? Infinity)) - x - 14;
    const text = count > 1 ? `${count} marks` : scale.label(label).name;
    if (height >= 26) context.fillText(fitted(context, text, room), x + 8, top - 6);
  });
}

/**
 * Those in the range, or null if there are too many to draw.
 * @param {Scale} scale
 */
export function visibleArrows({ picture, range, width }) {
  const arrows = picture.arrows?.filter(({ sent_s, received_s }) => sent_s <= range.to && received_s >= range.from);
  return arrows && arrows.length <= width / PIXELS_AN_ARROW ? arrows : null;
}

/**
 * @param {Surface} surface
 * @param {Scale} scale
 * @param {Block[]} blocks
 */
function paintArrows({ context, ink }, scale, blocks) {
  const rows = blocks.filter((block) => block.kind === 'activity');
  const arrows = visibleArrows(scale) ?? [];
  Object.assign(context, {
    strokeStyle: ink,
    fillStyle: ink,
    lineWidth: 1,
    globalAlpha: arrows.length > 100 ? 0.45 : 0.8,
  });
  for (const { sender: from, sent_s: sent, receiver: to, received_s: received } of arrows) {
    const [sender, receiver] = [rows[from], rows[to]];
    if (!sender || !receiver) continue;
    // From edge to facing edge, clear of the names.
    const edge = (/** @type {Block} */ { top, height }, /** @type {boolean} */ isLower) =>
      top + height * (isLower ? 0.8 : 0.2);
    const [x0, y0, x1, y1] = [scale.x(sent), edge(sender, from < to), scale.x(received), edge(receiver, from > to)];
    const angle = Math.atan2(y1 - y0, x1 - x0);
    const barb = (/** @type {number} */ turn) =>
      `L${x1 - 6 * Math.cos(angle + turn)} ${y1 - 6 * Math.sin(angle + turn)}`;
    context.stroke(new Path2D(`M${x0} ${y0}L${x1} ${y1}`));
    context.fill(new Path2D(`M${x1} ${y1}${barb(0.45)}${barb(-0.45)}z`));
  }
  context.globalAlpha = 1;
}

/**
 * The band between the least and the most of the shown processes, on an axis that includes 0.
 * @param {Surface} surface
 * @param {Scale} scale
 * @param {Series} series
 * @param {number} top
 */
function paintSeries({ context, accent, faint }, scale, { runs, unit }, top) {
  const visible = runs
    .map(({ columns, least, most }) => ({ ...scale.ends(columns), least, most }))
    .filter(({ left, right }) => left < right);
  if (visible.length === 0) return;
  const low = visible.reduce((low, { least }) => Math.min(low, least), 0);
  const high = visible.reduce((high, { most }) => Math.max(high, most), 0);
  const y = (/** @type {number} */ value) =>
    top + SERIES_PIXELS - 1 - ((value - low) / (high - low || 1)) * (SERIES_PIXELS - 4);
  context.fillStyle = accent;
  for (const { left, right, least, most } of visible) {
    const [x, width] = [Math.round(left), Math.max(1, Math.round(right) - Math.round(left))];
    /** @type {(alpha: number, top: number, height: number) => void} */
    const shade = (alpha, top, height) =>
      Object.assign(context, { globalAlpha: alpha }).fillRect(x, top, width, height);
    shade(0.12, y(least), y(0) - y(least));
    shade(0.3, y(most), y(least) - y(most));
    shade(1, y(most) - 1, 1.5);
  }
  Object.assign(context, { fillStyle: faint, globalAlpha: 1 });
  context.fillText(`up to ${quantity(high, unit)}`, 5, top + SERIES_PIXELS - 9);
}
