// The classes' colours must stay apart for people who lack any one kind of cone.

import assert from 'node:assert/strict';
import { test } from 'node:test';

import { PALETTES } from '../page/palette.js';

/** On linear RGB, at full severity, from Machado, Oliveira and Fernandes (2009). */
const VISIONS = {
  normal: [
    [1, 0, 0],
    [0, 1, 0],
    [0, 0, 1],
  ],
  protanopia: [
    [0.152286, 1.052583, -0.204868],
    [0.114503, 0.786281, 0.099216],
    [-0.003882, -0.048116, 1.051998],
  ],
  deuteranopia: [
    [0.367322, 0.860646, -0.227968],
    [0.280085, 0.672501, 0.047413],
    [-0.01182, 0.04294, 0.968881],
  ],
  tritanopia: [
    [1.255528, -0.076749, -0.178779],
    [-0.078411, 0.930809, 0.147602],
    [0.004733, 0.691367, 0.3039],
  ],
};
/** To CIE XYZ, over the D65 white. */
const TO_XYZ = [
  [0.4339, 0.3762, 0.1899],
  [0.2126, 0.7152, 0.0722],
  [0.0177, 0.1095, 0.8728],
];
/** In CIELAB, where about 2 can just be noticed. */
const LEAST_DISTANCE = 20;

/**
 * @param {number[][]} matrix
 * @param {number[]} vector
 */
const times = (matrix, vector) =>
  matrix.map((row) => row.reduce((sum, factor, at) => sum + factor * (vector[at] ?? 0), 0));

/**
 * @param {string} colour
 * @param {number[][]} vision
 */
function lab(colour, vision) {
  const encoded = [1, 3, 5].map((at) => parseInt(colour.slice(at, at + 2), 16) / 255);
  const linear = encoded.map((it) => (it <= 0.04045 ? it / 12.92 : ((it + 0.055) / 1.055) ** 2.4));
  const seen = times(vision, linear).map((it) => Math.min(1, Math.max(0, it)));
  const [x = 0, y = 0, z = 0] = times(TO_XYZ, seen).map((it) =>
    it > 0.008856 ? Math.cbrt(it) : 7.787 * it + 16 / 116,
  );
  return [116 * y - 16, 500 * (x - y), 200 * (y - z)];
}

test('every two classes are far apart, in each theme and to each vision', () => {
  const close = [];
  for (const [theme, palette] of Object.entries(PALETTES)) {
    for (const [name, vision] of Object.entries(VISIONS)) {
      const colours = Object.entries(palette).map(([kind, colour]) => ({ kind, place: lab(colour, vision) }));
      for (const [index, one] of colours.entries()) {
        for (const other of colours.slice(index + 1)) {
          const distance = Math.hypot(...one.place.map((value, at) => value - (other.place[at] ?? 0)));
          if (distance < LEAST_DISTANCE)
            close.push(`${theme}, ${name}: ${one.kind} and ${other.kind}, ${distance.toFixed(1)}`);
        }
      }
    }
  }
  assert.deepEqual(close, []);
});
