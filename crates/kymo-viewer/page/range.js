// The selected range of time, which is also what the timeline shows.

import { decimals } from './format.js';
import { field } from './state.js';

/** @import { Job, Range } from './types.js' */
/** @import { Changes } from './state.js' */

const LEAST_SPAN_S = 1e-7;

/**
 * All that there is to show.
 * @param {Job} job
 * @returns {Range}
 */
export function whole(job) {
  const covered = new URLSearchParams(job.filter);
  return { from: Number(covered.get('from') ?? 0), to: Math.min(job.end_s, Number(covered.get('to') ?? Infinity)) };
}

/**
 * @param {Job} job
 * @returns {Range}
 */
export function selected(job) {
  const all = whole(job);
  const [from, to] = [Number(field('from') ?? all.from), Number(field('to') ?? all.to)];
  return from < to && Number.isFinite(to - from) ? { from, to } : all;
}

/**
 * What selects a range, once that is moved to within the run.
 * @param {Job} job
 * @param {Range} range
 * @returns {Changes}
 */
function selecting(job, { from, to }) {
  const all = whole(job);
  const span = Math.max(to - from, LEAST_SPAN_S);
  if (span >= (all.to - all.from) * 0.999) return { from: null, to: null };
  const start = Math.max(all.from, Math.min(from, all.to - span));
  const round = (/** @type {number} */ time) => Number(time.toFixed(decimals(span / 2000)));
  return { from: round(start), to: round(start + span) };
}

/**
 * @param {Job} job
 * @param {Range} range
 * @param {number} left
 * @param {number} right Both are parts of the range, and may lie outside it.
 */
export function partOf(job, { from, to }, left, right) {
  return selecting(job, { from: from + (to - from) * left, to: from + (to - from) * right });
}

/**
 * @param {Job} job
 * @param {number} factor Of the span.
 * @param {number} [pivot] The part of the range that stays in its place.
 */
export const zoomed = (job, factor, pivot = 0.5) =>
  partOf(job, selected(job), pivot * (1 - factor), pivot + (1 - pivot) * factor);

/**
 * @param {Job} job
 * @param {number} part
 */
export const moved = (job, part) => partOf(job, selected(job), part, 1 + part);
