// The selection, above every view: its fields, and the whole run in one row to drag on.

import { Feed, isSaved } from './api.js';
import { onDrag, prepare } from './canvas.js';
import { find } from './dom.js';
import { parseTime } from './format.js';
import { Scale, paintLane } from './lanes.js';
import { partOf, selected, whole } from './range.js';
import { field, go } from './state.js';

/** @import { Job, Picture } from './types.js' */

const HEIGHT = 30;
export const NOTHING_SELECTED = { ranks: null, from: null, to: null, tracks: null };

/** @param {Job} job */
export function createStrip(job) {
  const canvas = find('#strip', HTMLCanvasElement);
  const form = find('#filter', HTMLFormElement);
  const input = (/** @type {string} */ name) => find(`#filter [name=${name}]`, HTMLInputElement);
  const [ranks, from, to] = [input('ranks'), input('from'), input('to')];
  /** @type {Feed<Picture>} */
  const feed = new Feed('strip', canvas, paint);
  ranks.disabled = isSaved || !job.ranks;
  ranks.placeholder = (isSaved && new URLSearchParams(job.filter).get('ranks')) || job.ranks || 'none';

  onDrag(canvas, (left, right) => go(partOf(job, whole(job), left, right)));
  form.oninput = () => [from, to].forEach((time) => time.setCustomValidity(''));
  form.onreset = () => go(NOTHING_SELECTED);
  form.onchange = () => form.requestSubmit();
  form.onsubmit = (event) => {
    event.preventDefault();
    const read = (/** @type {HTMLInputElement} */ { value }) =>
      value.trim() ? Number(parseTime(value).toFixed(9)) : null;
    const [start, end, all] = [read(from), read(to), whole(job)];
    const unread = [from, to].find((time) => Number.isNaN(read(time)));
    if (unread) unread.setCustomValidity('Give a time, as in 1.5 or 200 ms.');
    else if ((start ?? 0) >= all.to) from.setCustomValidity(`Give a time before the end, at ${all.to.toFixed(3)} s.`);
    else if ((start ?? 0) >= (end ?? all.to)) to.setCustomValidity('Give a time after the start of the range.');
    if (!form.reportValidity()) return;
    const list = /^(all)?$/i.test(ranks.value.trim()) ? null : ranks.value.trim();
    go({ ranks: list, from: start, to: end, ...(list !== field('ranks') && { tracks: null }) });
  };

  function paint() {
    const { context, width, well, paper, accent } = prepare(canvas, HEIGHT);
    context.fillStyle = well;
    context.fillRect(0, 0, width, HEIGHT);
    if (!feed.data) return;
    const scale = new Scale(feed.data, whole(job), width);
    paintLane(context, scale, feed.data.rows[0]?.activity ?? [], 0, HEIGHT, false);
    if (field('from') === null && field('to') === null) return;
    const [left, right] = [scale.x(selected(job).from), scale.x(selected(job).to)];
    Object.assign(context, { fillStyle: paper, strokeStyle: accent, lineWidth: 2, globalAlpha: 0.6 });
    context.fillRect(0, 0, left, HEIGHT);
    context.fillRect(right, 0, width - right, HEIGHT);
    context.globalAlpha = 1;
    context.strokeRect(left, 1, right - left, HEIGHT - 2);
  }

  return function show() {
    ranks.value = isSaved ? '' : (field('ranks') ?? '');
    for (const time of [from, to]) {
      time.value = field(time.name) === null ? '' : `${field(time.name)} s`;
      time.setCustomValidity('');
    }
    feed.want({ ranks: field('ranks') });
    paint();
  };
}
