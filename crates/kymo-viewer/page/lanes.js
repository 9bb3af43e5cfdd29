// Paints a lane. Where several things share a column, each gets its part of the height.

import { fitted } from './canvas.js';
import { CLASS_NAMES, colourOf, inkOn } from './palette.js';

/** @import { Label, Picture, Range, Run } from './types.js' */
/** @typedef {{ left: number, right: number, shares: [label: number, share: number][] }} Stretch */

const LEAST_NAMED_PIXELS = 28;
const LEAST_LONG_PIXELS = 3;
/** @type {Label} */
const UNKNOWN = { class: 'compute', name: '', short: '', detail: null };
const ORDER = Object.keys(CLASS_NAMES);

/**
 * To a whole pixel of the screen, or the background would show between neighbours.
 * @param {number} place
 * @param {number} density
 */
const snapped = (place, density) => Math.round(place * density) / density;

/** Maps a picture's columns to the pixels of a range, which need not be the picture's own. */
export class Scale {
  /** @type {Map<number, string>} */
  #colours = new Map();

  /**
   * @param {Picture} picture
   * @param {Range} range
   * @param {number} width
   */
  constructor(picture, range, width) {
    this.picture = picture;
    this.range = range;
    this.width = width;
    this.origin = this.x(picture.from_s);
    this.columnWidth = (this.x(picture.to_s) - this.origin) / picture.columns;
  }

  /** @param {number} time */
  x(time) {
    return ((time - this.range.from) / (this.range.to - this.range.from)) * this.width;
  }

  /** @param {number} x */
  time(x) {
    return this.range.from + (x / this.width) * (this.range.to - this.range.from);
  }

  /**
   * The visible part of a run. It is empty unless `left < right`.
   * @param {readonly number[]} run
   */
  ends([first = 0, count = 0]) {
    const left = this.origin + first * this.columnWidth;
    return { left: Math.max(0, left), right: Math.min(this.width, left + count * this.columnWidth) };
  }

  /** @param {number} id */
  label(id) {
    return this.picture.labels[id] ?? UNKNOWN;
  }

  /** @param {number} id */
  colour(id) {
    const colour = this.#colours.get(id) ?? colourOf(this.label(id).class, this.label(id).name);
    this.#colours.set(id, colour);
    return colour;
  }

  /**
   * The mean shares between two pixels, largest first.
   * @param {Run[]} runs
   * @param {number} from
   * @param {number} to
   */
  shares(runs, from, to) {
    /** @type {Map<number, number>} */
    const sums = new Map();
    for (const run of runs) {
      const { left, right } = this.ends(run);
      const overlap = Math.min(right, to) - Math.max(left, from);
      if (overlap > 0) add(sums, run, overlap / (to - from));
    }
    return [...sums].sort((a, b) => b[1] - a[1]);
  }

  /**
   * Runs in whole pixels. Those narrower than one are averaged.
   * @param {Run[]} runs
   * @returns {Stretch[]}
   */
  stretches(runs) {
    return this.columnWidth > 0.999 ? this.#widened(runs) : this.#averaged(runs);
  }

  /**
   * The server has put each run's labels in order.
   * @param {Run[]} runs
   */
  #widened(runs) {
    /** @type {Stretch[]} */
    const stretches = [];
    for (const run of runs) {
      const ends = this.ends(run);
      /** @type {Stretch} */
      const stretch = { left: Math.round(ends.left), right: Math.round(ends.right), shares: [] };
      if (stretch.left >= stretch.right) continue;
      for (let at = 2; at < run.length; at += 2) stretch.shares.push([run[at] ?? 0, (run[at + 1] ?? 0) / 1000]);
      stretches.push(stretch);
    }
    return stretches;
  }

  /** @param {Run[]} runs */
  #averaged(runs) {
    /** @type {{ left: number, right: number, sums: Map<number, number> }[]} */
    const parts = [];
    /** @type {(run: Run, left: number, right: number, weight: number) => void} */
    const put = (run, left, right, weight) => {
      if (left >= right || weight <= 0) return;
      if (parts.at(-1)?.left !== left) parts.push({ left, right, sums: new Map() });
      add(parts[parts.length - 1]?.sums ?? new Map(), run, weight);
    };
    for (const run of runs) {
      const { left, right } = this.ends(run);
      if (left >= right) continue;
      const [first, last] = [Math.floor(left), Math.floor(right)];
      put(run, first, first + 1, Math.min(right, first + 1) - left);
      put(run, first + 1, last, 1);
      if (last > first) put(run, last, last + 1, right - last);
    }
    const order = (/** @type {number} */ id) => ORDER.indexOf(this.label(id).class);
    return parts.map(({ left, right, sums }) => ({
      left,
      right,
      shares: [...sums].sort((a, b) => order(a[0]) - order(b[0]) || a[0] - b[0]),
    }));
  }
}

/**
 * @param {Map<number, number>} sums
 * @param {Run} run
 * @param {number} weight
 */
function add(sums, run, weight) {
  for (let at = 2; at < run.length; at += 2) {
    const label = run[at] ?? 0;
    sums.set(label, (sums.get(label) ?? 0) + ((run[at + 1] ?? 0) / 1000) * weight);
  }
}

/**
 * @param {CanvasRenderingContext2D} context
 * @param {Scale} scale
 * @param {Run[]} runs
 * @param {number} top
 * @param {number} height
 */
export function paintLane(context, scale, runs, top, height, hasNames = height >= 13) {
  const stretches = scale.stretches(runs).map(squared);
  const density = devicePixelRatio;
  /** @type {Map<number, [x: number, y: number, width: number, height: number][]>} A change of colour is slow. */
  const boxes = new Map();
  for (const { left, right, shares } of stretches) {
    const x = snapped(left, density);
    let sum = 0;
    let floor = snapped(top + height, density);
    for (const [label, share] of shares) {
      sum = Math.min(1, sum + share);
      const ceiling = snapped(top + height * (1 - sum), density);
      if (!boxes.has(label)) boxes.set(label, []);
      if (ceiling < floor) boxes.get(label)?.push([x, ceiling, snapped(right, density) - x, floor - ceiling]);
      floor = ceiling;
    }
  }
  for (const [label, own] of boxes) {
    context.fillStyle = scale.colour(label);
    for (const box of own) context.fillRect(...box);
  }
  if (hasNames) paintNames(context, scale, stretches, top, height);
}

/**
 * Gives the column in which one long interval ends, or meets another, wholly to one side. It would look like a step.
 * @param {Stretch} stretch
 * @param {number} index
 * @param {Stretch[]} all
 * @returns {Stretch}
 */
function squared(stretch, index, all) {
  const { left, right, shares } = stretch;
  /** @type {(other: Stretch | undefined, gap: number) => number | null | undefined} Null for a wide gap. */
  const only = (other, gap) => {
    if (!other || gap >= LEAST_LONG_PIXELS) return null;
    const [label, share = 0] = other.shares[0] ?? [];
    return gap === 0 && other.right - other.left >= LEAST_LONG_PIXELS && share > 0.99 ? label : undefined;
  };
  const [before, after] = [all[index - 1], all[index + 1]];
  const sides = [only(before, left - (before?.right ?? 0)), only(after, (after?.left ?? 0) - right)];
  if (
    right - left > 2 ||
    sides.includes(undefined) ||
    sides[0] === sides[1] ||
    shares.some(([label]) => !sides.includes(label))
  )
    return stretch;
  return { left, right, shares: shares.filter(([, share]) => share >= 0.5).map(([label]) => [label, 1]) };
}

/**
 * Names each wide stretch in which one thing has most of every column.
 * @param {CanvasRenderingContext2D} context
 * @param {Scale} scale
 * @param {Stretch[]} stretches
 * @param {number} top
 * @param {number} height
 */
function paintNames(context, scale, stretches, top, height) {
  /** @type {{ left: number, right: number, label: number }[]} */
  const named = [];
  for (const { left, right, shares } of stretches) {
    const [label] = shares.find(([, share]) => share > 0.6) ?? [];
    const last = named.at(-1);
    if (last && last.label === label && left - last.right < 1) last.right = right;
    else if (label !== undefined) named.push({ left, right, label });
  }
  for (const { left, right, label } of named.filter(({ left, right }) => right - left >= LEAST_NAMED_PIXELS)) {
    context.fillStyle = inkOn(scale.colour(label));
    // Neighbours may have the same shade.
    Object.assign(context, { globalAlpha: 0.25 }).fillRect(left, top, 1, height);
    context.globalAlpha = 1;
    context.fillText(fitted(context, scale.label(label).short, right - left - 7), left + 4, top + height / 2 + 0.5);
  }
}
