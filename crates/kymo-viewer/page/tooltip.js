// Details of what the pointer or the keyboard is on.

import { fill, find, make, styled } from './dom.js';
import { colourOf } from './palette.js';

/** @import { Child } from './dom.js' */
/** @import { Class } from './types.js' */

const MARGIN = 14;
const element = find('#tooltip', HTMLElement);

/**
 * @param {{ x: number, y: number }} point In the window.
 * @param {Child[]} lines
 */
export function showTip({ x, y }, lines) {
  fill(element, lines);
  element.hidden = !element.hasChildNodes();
  const { width, height } = element.getBoundingClientRect();
  const left = Math.max(0, Math.min(x + MARGIN, innerWidth - width - MARGIN));
  const top = y + MARGIN + height < innerHeight ? y + MARGIN : Math.max(0, y - MARGIN - height);
  styled(element, { transform: `translate(${left}px, ${top}px)` });
}

export function hideTip() {
  element.hidden = true;
}

/** @param {string} text */
export const heading = (text) => make('strong', {}, text);

/**
 * @param {Class} kind
 * @param {string} [name]
 */
export const swatch = (kind, name) => styled(make('i', { className: 'swatch' }), { background: colourOf(kind, name) });

/**
 * @param {Child[]} subject
 * @param {string} [figure]
 */
export const line = (subject, figure = '') => make('div', {}, make('span', {}, ...subject), make('b', {}, figure));
