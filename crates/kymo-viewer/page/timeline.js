// The timeline. While the right picture is on its way, it paints the one that it has, at any range.

import { Feed, ask, gapList, isSaved, selection } from './api.js';
import { onDrag, prepare } from './canvas.js';
import { fill, make, refill, styled } from './dom.js';
import { counted, duration } from './format.js';
import { Scale } from './lanes.js';
import { CLASS_NAMES } from './palette.js';
import { moved, partOf, selected, zoomed } from './range.js';
import { field, go, slide } from './state.js';
import { AXIS_PIXELS, layOut, paintAxis, paintBlocks, visibleArrows } from './timeline-paint.js';
import { describe, describeMoment } from './timeline-tip.js';
import { hideTip, showTip, swatch } from './tooltip.js';

/** @import { Block } from './timeline-paint.js' */
/** @import { Class, Job, Moment, Picture, Row, View } from './types.js' */

/** With more tracks, a column is two pixels wide. */
const MOST_FINE_TRACKS = 8;
/** With more, the counters start closed, since each costs as much to draw as the rows do. */
const MOST_TRACKS_WITH_COUNTERS = 1000;
const WHEEL_PIXELS_A_DOUBLING = 200;
const HOVER_MS = 80;
/** An answer that comes sooner saves painting the old picture first. */
const PATIENCE_MS = 50;

/**
 * @param {Job} job
 * @returns {View}
 */
export function createTimeline(job) {
  const [axis, span] = [make('canvas', { ariaHidden: 'true' }), make('span')];
  const canvas = make('canvas', { role: 'img', ariaLabel: 'The timeline. The up and down keys read its rows.' });
  const [legend, gutter] = [make('div', { className: 'tools legend' }), make('div', { className: 'gutter' })];
  const body = make(
    'div',
    { className: 'timeline scroller' },
    make('div', { className: 'axis' }, span, axis),
    make('div', {}, gutter, canvas),
  );
  /** @type {Feed<Picture>} */
  const feed = new Feed('timeline', canvas, paint);
  /** @type {Scale | null} */
  let scale = null;
  /** @type {Block[]} */
  let blocks = [];
  let hovering = 0;
  let waiting = 0;
  /** What the gutter's titles were made for. */
  let titled = '';

  const isOpen = (/** @type {Row} */ row) =>
    row.first_track === row.last_track && (field('open')?.split(',').includes(String(row.first_track)) ?? row.is_open);
  const hasCounters = () => (field('counters') ?? (job.tracks > MOST_TRACKS_WITH_COUNTERS ? '0' : '1')) === '1';

  function paint() {
    clearTimeout(waiting);
    waiting = 0;
    const picture = feed.data;
    const layout = picture ? layOut(picture, isOpen, hasCounters()) : { blocks: [], height: 0 };
    const surface = prepare(canvas, layout.height);
    const axisSurface = prepare(axis, AXIS_PIXELS);
    const range = selected(job);
    blocks = layout.blocks;
    scale = picture && new Scale(picture, range, surface.width);
    fill(span, [duration(range.to - range.from)]);
    const titles = blocks.map(title);
    const text = JSON.stringify(titles.map((it) => [it.id, it.textContent, it.ariaExpanded, it.style.cssText]));
    // Most zooms change no title, and laying them out again would be much of their cost.
    if (text !== titled) refill(gutter, titles);
    titled = text;
    refill(legend, scale ? key(scale) : []);
    if (!scale) return;
    paintAxis(axisSurface, scale);
    paintBlocks(surface, scale, blocks, layout.height);
  }

  /**
   * What choosing a row does: it opens a thread, and narrows the timeline to the threads of a mean.
   * @param {Row} row
   */
  function choose(row) {
    if (row.first_track === row.last_track) {
      const open = (feed.data?.rows ?? []).filter((other) => isOpen(other) !== (other === row));
      go({ open: open.map((other) => other.first_track).join(',') });
    } else if (!isSaved) {
      go(row.ranks ? { ranks: row.ranks, tracks: null } : { tracks: `${row.first_track}-${row.last_track}` });
    }
  }

  /**
   * It may outlive its block, and then stands for the next in that place.
   * @param {Block} block
   * @param {number} place
   */
  function title(block, place) {
    const element = make('button', { className: `${block.kind}${block.height < 30 ? ' slim' : ''}` });
    if (block.kind === 'counters') {
      Object.assign(element, {
        id: 'counters',
        ariaExpanded: String(hasCounters()),
        onclick: () => go({ counters: hasCounters() ? 0 : 1 }),
      });
      fill(element, [make('b', {}, 'Counters')]);
    } else if (block.kind === 'series') {
      fill(Object.assign(element, { id: `series-${block.series.name}` }), [make('small', {}, block.series.name)]);
    } else {
      const { row, kind } = block;
      const kin = feed.data?.rows.filter((other) => other.title === row.title) ?? [];
      const isOneProcess = kin.length === feed.data?.rows.length && row.first_track === row.last_track;
      const [name, more] = isOneProcess ? [row.subtitle, row.title] : [row.title, row.subtitle];
      const subtitle = kind === 'activity' ? more : `${kin.length > 1 && !isOneProcess ? `${more} ` : ''}${kind}`;
      const canOpen = kind === 'activity' && (row.calls.length + row.stacks.length > 0 || (row.has_more && !isSaved));
      Object.assign(element, {
        id: `${kind}-${row.first_track}${row.is_leader ? '-leader' : ''}`,
        ariaExpanded: canOpen ? String(isOpen(row)) : null,
        onclick: () => choose(/** @type {{ row: Row }} */ (blocks[place]).row),
      });
      fill(element, [make('b', {}, name), !(row.ranks && block.height < 30) && make('small', {}, subtitle)]);
    }
    const tell = () => {
      const { right, top } = element.getBoundingClientRect();
      if (scale)
        showTip({ x: right, y: top }, describe(scale, blocks[place] ?? block, { left: 0, right: scale.width }));
    };
    Object.assign(element, {
      onpointerenter: tell,
      onpointerleave: hideTip,
      onblur: hideTip,
      onfocus: () => element.matches(':focus-visible') && tell(),
    });
    return styled(element, { top: `${block.top}px`, height: `${block.height}px` });
  }

  function leave() {
    clearTimeout(hovering);
    hovering = 0;
    hideTip();
  }

  canvas.onpointerleave = leave;
  canvas.onpointermove = ({ x, y, offsetX, offsetY, buttons }) => {
    leave();
    const block = blocks.find(({ top, height }) => offsetY >= top - 3 && offsetY < top + height);
    if (!scale || !block || buttons) return;
    const lines = describe(scale, block, { left: offsetX, right: offsetX + 1, y: Math.max(offsetY, block.top) });
    showTip({ x, y }, lines);
    if (
      isSaved ||
      (block.kind !== 'activity' && block.kind !== 'calls') ||
      block.row.first_track !== block.row.last_track
    )
      return;
    const query = { track: block.row.first_track, at: scale.time(offsetX + 0.5) };
    const own = (hovering = window.setTimeout(async () => {
      // Without the server, the lines that are shown are all that there is to say.
      const moment = /** @type {Moment | null} */ (await ask('moment', query).catch(() => null));
      if (moment && hovering === own) showTip({ x, y }, [...lines, ...describeMoment(moment)]);
    }, HOVER_MS));
  };
  canvas.ondblclick = () => go(zoomed(job, 4));
  onDrag(canvas, (left, right) => go(partOf(job, selected(job), left, right)));
  canvas.onwheel = (event) => {
    const [across, width] = [event.shiftKey ? event.deltaX || event.deltaY : event.deltaX, canvas.clientWidth];
    if (event.ctrlKey || event.metaKey)
      slide(zoomed(job, 2 ** (event.deltaY / WHEEL_PIXELS_A_DOUBLING), event.offsetX / width));
    else if (event.shiftKey || Math.abs(across) > Math.abs(event.deltaY)) slide(moved(job, across / width));
    else return;
    event.preventDefault();
    leave();
  };

  /** @param {string} key */
  function onKey(key) {
    const titles = [...gutter.querySelectorAll('button')];
    const at = titles.findIndex((title) => title === document.activeElement);
    if (key === 'ArrowLeft' || key === 'ArrowRight') slide(moved(job, key === 'ArrowLeft' ? -0.2 : 0.2));
    else if (key === 'ArrowUp' || key === 'ArrowDown') titles[Math.max(0, at + (key === 'ArrowUp' ? -1 : 1))]?.focus();
    else return false;
    return true;
  }

  return {
    element: make(
      'div',
      { className: 'stack' },
      legend,
      make('div', { className: 'notices' }, gapList(job.gaps)),
      feed.notices,
      body,
    ),
    onKey,
    show() {
      const columns = Math.round(canvas.clientWidth / (job.tracks > MOST_FINE_TRACKS ? 2 : 1));
      feed.want({
        ...selection(),
        columns,
        tracks: field('tracks'),
        open: field('open'),
        idle: field('idle') && true,
        counters: hasCounters(),
      });
      if (canvas.ariaBusy === 'true' && feed.data) waiting ||= window.setTimeout(paint, PATIENCE_MS);
      else paint();
    },
  };
}

/**
 * The legend, of what is in the picture.
 * @param {Scale} scale
 */
function key(scale) {
  const { labels, rows, idle, notes } = scale.picture;
  const present = new Set(Object.values(labels).map((label) => label.class));
  const classes = /** @type {[Class, string][]} */ (Object.entries(CLASS_NAMES)).filter(([kind]) => present.has(kind));
  const arrows = visibleArrows(scale);
  const sign = (/** @type {string} */ className, /** @type {string} */ text) =>
    make('span', {}, make('i', { className }), text);
  const isMean = rows.some((row) => row.first_track !== row.last_track);
  const remarks = [
    ...notes,
    isMean && `A row of several is their mean${isSaved ? '' : '; choose one to go closer'}.`,
    !arrows && (isSaved && !scale.picture.arrows ? 'Arrows were left out.' : 'Zoom in to see the messages.'),
    field('tracks') !== null && 'Only some threads are shown; Esc shows all.',
  ].filter(Boolean);
  return [
    ...classes.map(([kind, name]) => make('span', {}, swatch(kind), name)),
    sign('swatch blank', 'Not sampled'),
    rows.some((row) => row.critical_path.length > 0) && sign('stroke', 'Critical path'),
    Boolean(arrows?.length) && sign('arrow', 'Message'),
    rows.some((row) => row.marks.length > 0) && sign('flag', 'Mark'),
    make('span', { className: 'remark end' }, remarks.join(' ') || 'Drag, or scroll with Ctrl, to zoom.'),
    idle > 0 &&
      !isSaved &&
      make(
        'button',
        { id: 'idle', onclick: () => go({ idle: field('idle') ? null : 1 }) },
        `${field('idle') ? 'Hide' : 'Show'} ${counted(idle, 'idle thread')}`,
      ),
  ];
}
