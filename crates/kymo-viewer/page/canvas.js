// Canvases that are sharp at any pixel density, and match the style sheet.

/**
 * Sizes and clears it. Drawing is then in CSS pixels.
 * @param {HTMLCanvasElement} canvas
 * @param {number} height
 */
export function prepare(canvas, height) {
  canvas.style.height = `${height}px`;
  const width = canvas.clientWidth;
  const [across, down] = [Math.round(width * devicePixelRatio), Math.round(height * devicePixelRatio)];
  // Setting a size, even the same, makes the browser lay out the page and allocate the pixels again.
  if (canvas.width !== across || canvas.height !== down) [canvas.width, canvas.height] = [across, down];
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext('2d'));
  const style = getComputedStyle(canvas);
  context.reset();
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = `11px ${style.fontFamily}`;
  context.textBaseline = 'middle';
  const colour = (/** @type {string} */ name) => style.getPropertyValue(name);
  return {
    context,
    width,
    ink: colour('--ink'),
    faint: colour('--faint'),
    rule: colour('--rule'),
    well: colour('--well'),
    paper: colour('--paper'),
    accent: colour('--accent'),
  };
}

/** @typedef {ReturnType<typeof prepare>} Surface */

/**
 * As much of a text as fits, or nothing.
 * @param {CanvasRenderingContext2D} context
 * @param {string} text
 * @param {number} room
 */
export function fitted(context, text, room) {
  const width = context.measureText(text).width;
  if (width <= room) return text;
  const length = Math.floor((text.length * room) / width) - 2;
  return length >= 4 ? `${text.slice(0, length)}…` : '';
}

/**
 * Calls `onPick` with the two ends of a horizontal drag, as parts of the element's width, and shades it meanwhile.
 * @param {HTMLElement} element
 * @param {(left: number, right: number) => void} onPick
 */
export function onDrag(element, onPick) {
  const LEAST_PIXELS = 4;
  element.addEventListener('pointerdown', (down) => {
    if (down.button !== 0) return;
    const box = element.getBoundingClientRect();
    const shade = Object.assign(document.createElement('div'), { className: 'drag' });
    const ends = (/** @type {PointerEvent} */ event) => {
      const now = Math.min(box.right, Math.max(box.left, event.clientX));
      return { left: Math.min(down.clientX, now), right: Math.max(down.clientX, now) };
    };
    element.setPointerCapture(down.pointerId);
    const dragging = new AbortController();
    const listen = (/** @type {string} */ type, /** @type {(event: PointerEvent) => void} */ listener) =>
      element.addEventListener(type, /** @type {EventListener} */ (listener), { signal: dragging.signal });
    listen('pointermove', (event) => {
      const { left, right } = ends(event);
      const top = Math.max(box.top, element.closest('.scroller')?.getBoundingClientRect().top ?? 0);
      Object.assign(shade.style, {
        left: `${left}px`,
        width: `${right - left}px`,
        top: `${top}px`,
        height: `${box.bottom - top}px`,
      });
      document.body.append(shade);
    });
    listen('pointerup', (event) => {
      const { left, right } = ends(event);
      if (right - left >= LEAST_PIXELS) onPick((left - box.left) / box.width, (right - box.left) / box.width);
    });
    listen('lostpointercapture', () => {
      dragging.abort();
      shade.remove();
    });
  });
}
