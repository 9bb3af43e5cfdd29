// Numbers as people read and type them.

const SECONDS_IN = new Map(
  Object.entries({ h: 3600, min: 60, m: 60, s: 1, '': 1, ms: 1e-3, us: 1e-6, µs: 1e-6, μs: 1e-6, ns: 1e-9 }),
);
/** @type {[number, string][]} */
const TIME_UNITS = [
  [1, 's'],
  [1e-3, 'ms'],
  [1e-6, 'µs'],
  [1e-9, 'ns'],
];
const PREFIXES = ['', 'k', 'M', 'G', 'T', 'P', 'E'];

/** @param {number} value */
export const count = (value) => value.toLocaleString('en-US');

/** @param {number} value */
const threeDigits = (value) =>
  Math.abs(value) >= 1000 ? count(Math.round(value)) : String(Number(value.toPrecision(3)));

/** @param {number} seconds */
export function duration(seconds) {
  const [size, unit] = TIME_UNITS.find(([size]) => Math.abs(seconds) >= size * 0.9995) ?? [1, 's'];
  return `${threeDigits(seconds / size)} ${unit}`;
}

/**
 * With enough decimals to tell it from a time `step` away.
 * @param {number} seconds
 * @param {number} step
 */
export const instant = (seconds, step) => `${seconds.toFixed(decimals(step))} s`;

/** @param {number} step */
export const decimals = (step) => Math.min(9, Math.max(0, Math.ceil(-Math.log10(step) - 1e-9)));

/**
 * @param {number} value
 * @param {string} [unit]
 */
export function scaled(value, unit = '') {
  const power = Math.max(0, Math.min(PREFIXES.length - 1, Math.floor(Math.log10(Math.abs(value) / 0.9995) / 3)));
  return `${threeDigits(value / 1000 ** power)} ${PREFIXES[power]}${unit}`.trim();
}

/** @param {number} value */
export const bytes = (value) => scaled(value, 'B');

/**
 * @param {number} value
 * @param {string} unit A counter's.
 */
export function quantity(value, unit) {
  if (unit === 'bytes' || unit === 'B') return bytes(value);
  const seconds = unit.endsWith('s') ? SECONDS_IN.get(unit) : undefined;
  return seconds ? duration(value * seconds) : `${scaled(value)} ${unit}`.trim();
}

/**
 * @param {number} value Seconds, or events.
 * @param {import('./types.js').Metric | undefined} metric
 */
export const amount = (value, metric) => (metric?.is_time === false ? count(value) : duration(value));

/** @param {number} share */
export const percent = (share) => `${(share * 100).toFixed(share > 0 && share < 0.0995 ? 1 : 0)}%`;

/**
 * @param {number} amount
 * @param {string} one
 * @param {string} [many]
 */
export const counted = (amount, one, many = `${one}s`) => `${count(amount)} ${amount === 1 ? one : many}`;

/** @param {string} text */
export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** @param {string} name As in `late_sender`. */
export const words = (name) => name.replaceAll('_', ' ').replace('openmp', 'OpenMP');

/**
 * Seconds from `1.5`, `200 ms` and the like, or NaN.
 * @param {string} text
 */
export function parseTime(text) {
  const [, number, unit = ''] = /^([\d.]+(?:e[-+]?\d+)?)\s*(\D*)$/.exec(text.trim().toLowerCase()) ?? [];
  return Number(number) * (SECONDS_IN.get(unit) ?? NaN);
}
