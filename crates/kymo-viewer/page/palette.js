// Colour means class, everywhere. The classes differ in lightness as well as hue, so they stay apart without red or green.

/** @import { Class } from './types.js' */

/** @type {Record<'light' | 'dark', Record<Class, string>>} */
export const PALETTES = {
  light: { compute: '#8dbfee', region: '#d9dde2', device: '#12917b', idle: '#5b3f9e', mpi: '#f6ce4c', wait: '#d1490f' },
  dark: { compute: '#3d7cc2', region: '#474e59', device: '#58d0b4', idle: '#c9b3ff', mpi: '#f0cb4d', wait: '#e0591f' },
};

/** @type {Record<Class, string>} */
export const CLASS_NAMES = {
  compute: 'Computing',
  region: 'Region',
  device: 'Device',
  idle: 'Waiting for threads or a device',
  mpi: 'MPI',
  wait: 'Waiting for a rank',
};

/** Steps of lightness, which tell neighbouring functions apart. */
const TINTS = [0, 0.22, -0.07, 0.11, 0.33];
/** From little to much, ever further in lightness from the background. */
const HEAT = {
  light: ['#d3e4f8', '#a0c5ee', '#5f9fdf', '#2767b5', '#0d2f66'],
  dark: ['#223a59', '#2b5c96', '#4687cf', '#8dbfee', '#e3eefb'],
};

const theme = () => (document.documentElement.dataset.theme === 'dark' ? 'dark' : 'light');

/** @param {string} colour */
const channels = (colour) => [1, 3, 5].map((at) => parseInt(colour.slice(at, at + 2), 16));

/**
 * @param {string} from
 * @param {string} to
 * @param {number} part
 */
function mix(from, to, part) {
  const ends = channels(to);
  const mixed = channels(from).map((start, index) => Math.round(start + ((ends[index] ?? 0) - start) * part));
  return `#${mixed.map((channel) => channel.toString(16).padStart(2, '0')).join('')}`;
}

/**
 * @param {Class} kind
 * @param {string} [name]
 */
export function colourOf(kind, name = '') {
  const base = PALETTES[theme()][kind];
  if (!name || (kind !== 'compute' && kind !== 'region')) return base;
  let hash = 0;
  for (const character of name) hash = (hash * 31 + character.charCodeAt(0)) >>> 0;
  const tint = TINTS[hash % TINTS.length] ?? 0;
  const [paper, ink] = theme() === 'dark' ? ['#14171c', '#ffffff'] : ['#ffffff', '#14171c'];
  return mix(base, tint > 0 ? paper : ink, Math.abs(tint));
}

/** @param {number} part From 0 to 1. */
export function heat(part) {
  const steps = HEAT[theme()];
  const place = part * (steps.length - 1);
  return mix(steps[Math.floor(place)] ?? '', steps[Math.ceil(place)] ?? '', place % 1);
}

/**
 * A colour for text on it.
 * @param {string} colour
 */
export function inkOn(colour) {
  const [red = 0, green = 0, blue = 0] = channels(colour).map((channel) => (channel / 255) ** 2.2);
  return 0.2126 * red + 0.7152 * green + 0.0722 * blue > 0.25 ? '#10141a' : '#ffffff';
}
