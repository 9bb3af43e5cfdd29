// The state of the page is its address, after the #. So it can be bookmarked, and Back undoes a step.

/** @typedef {Record<string, string | number | null>} Changes Null removes a field. */

/** Browsers limit how often an address may change. */
const SETTLE_MS = 120;

let fields = new URLSearchParams(location.hash.slice(1));
let settling = 0;
/** @type {() => void} */
let listener = () => {};

/** @param {string} name */
export const field = (name) => fields.get(name);

/** @param {Changes} changes */
function changed(changes) {
  const next = new URLSearchParams(fields);
  for (const [name, value] of Object.entries(changes)) {
    if (value === null) next.delete(name);
    else next.set(name, String(value));
  }
  return next;
}

/** @param {Changes} changes */
export const address = (changes) => `#${changed(changes)}`;

/**
 * One step, which Back undoes.
 * @param {Changes} changes
 */
export function go(changes) {
  const next = changed(changes);
  if (String(next) === String(fields)) return;
  if (settling) history.replaceState(null, '', `#${fields}`);
  settle();
  fields = next;
  history.pushState(null, '', `#${fields}`);
  listener();
}

/**
 * For what changes continuously, as when typing or scrolling. A run of these is one step.
 * @param {Changes} changes
 */
export function slide(changes) {
  fields = changed(changes);
  if (!settling) history.pushState(null, '', `#${fields}`);
  settle();
  settling = window.setTimeout(() => {
    settle();
    history.replaceState(null, '', `#${fields}`);
  }, SETTLE_MS);
  listener();
}

function settle() {
  clearTimeout(settling);
  settling = 0;
}

/** @param {() => void} onChange */
export function watch(onChange) {
  listener = onChange;
  addEventListener('hashchange', () => {
    settle();
    fields = new URLSearchParams(location.hash.slice(1));
    listener();
  });
}
