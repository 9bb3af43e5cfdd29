// Starts the page, and keeps it in step with its address.

import { ask, isSaved, leftOut } from './api.js';
import { fill, find, make, refill, warning } from './dom.js';
import { createFindings } from './findings.js';
import { createFlame } from './flame.js';
import { createMatrix } from './matrix.js';
import { moved, zoomed } from './range.js';
import { createSource } from './source.js';
import { address, field, go, slide, watch } from './state.js';
import { NOTHING_SELECTED, createStrip } from './strip.js';
import { createTables } from './tables.js';
import { createTimeline } from './timeline.js';
import { hideTip } from './tooltip.js';

/** @import { Job, View } from './types.js' */

/** @type {{ name: string, title: string, create: (job: Job) => View }[]} */
const VIEWS = [
  { name: 'findings', title: 'Findings', create: createFindings },
  { name: 'timeline', title: 'Timeline', create: createTimeline },
  { name: 'flame', title: 'Flame graph', create: createFlame },
  { name: 'tables', title: 'Tables', create: createTables },
  { name: 'source', title: 'Source', create: createSource },
  { name: 'matrix', title: 'Communication', create: createMatrix },
];
const ZOOM_STEP = 2;
const MOVE_STEP = 0.2;

const main = find('main', HTMLElement);
const prefersDark = matchMedia('(prefers-color-scheme: dark)');
const isDark = () => (field('theme') ?? (prefersDark.matches ? 'dark' : 'light')) === 'dark';
const applyTheme = () => (document.documentElement.dataset.theme = isDark() ? 'dark' : 'light');
const switchTheme = () => go({ theme: isDark() ? 'light' : 'dark' });
const showKeys = () => find('#help', HTMLDialogElement).showModal();

/** @param {Job} job */
function start(job) {
  const views = VIEWS.map((view) => ({ ...view, ...view.create(job) }));
  const current = () => views.find(({ name }) => name === field('view')) ?? /** @type {typeof views[0]} */ (views[0]);
  const showStrip = createStrip(job);

  function show() {
    const view = current();
    applyTheme();
    const tab = (/** @type {typeof view} */ { name, title }) =>
      make(
        'a',
        {
          id: `view-${name}`,
          href: address({ view: name, search: null }),
          ariaCurrent: name === view.name ? 'page' : null,
        },
        title,
      );
    refill(find('#views', HTMLElement), views.map(tab));
    if (!main.contains(view.element)) {
      hideTip();
      fill(main, [view.element]);
    }
    const isUnfiltered = isSaved && view.name !== 'timeline' && (field('from') ?? field('to')) !== null;
    fill(find('#notices', HTMLElement), [
      isUnfiltered &&
        warning(
          'In a saved page the range of time narrows only the timeline. These figures are for all that was saved.',
        ),
    ]);
    showStrip();
    view.show();
  }

  const zoomIn = () => slide(zoomed(job, 1 / ZOOM_STEP));
  const zoomOut = () => slide(zoomed(job, ZOOM_STEP));
  const keys = new Map(
    Object.entries({
      ...Object.fromEntries(views.map(({ name }, index) => [index + 1, () => go({ view: name, search: null })])),
      '+': zoomIn,
      '=': zoomIn,
      w: zoomIn,
      '-': zoomOut,
      s: zoomOut,
      a: () => slide(moved(job, -MOVE_STEP)),
      d: () => slide(moved(job, MOVE_STEP)),
      r: () => find('[name=ranks]', HTMLInputElement).select(),
      '/': () => main.querySelector('input')?.select(),
      t: switchTheme,
      '?': showKeys,
      Escape: () => go(NOTHING_SELECTED),
    }),
  );
  addEventListener('keydown', (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector('dialog[open]')) return;
    if (event.target instanceof HTMLInputElement) {
      if (event.key !== 'Escape') return;
      event.target.blur();
    } else {
      const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
      if (!current().onKey?.(key)) {
        if (!keys.has(key)) return;
        keys.get(key)?.();
      }
    }
    event.preventDefault();
  });

  document.title = `${job.experiment ?? 'experiment'} · kymo`;
  fill(Object.assign(find('#command', HTMLElement), { title: job.command }), [job.command]);
  if (isSaved) {
    const list = make('ul', {}, ...leftOut.map((sentence) => make('li', {}, sentence)));
    document.body.append(
      make('details', { id: 'left-out' }, make('summary', {}, 'This is a saved page. What it leaves out'), list),
    );
  }
  find('#theme', HTMLElement).onclick = switchTheme;
  find('#keys', HTMLElement).onclick = showKeys;
  prefersDark.addEventListener('change', show);
  addEventListener('resize', show);
  watch(show);
  show();
}

applyTheme();
ask('job').then(
  (job) => start(/** @type {Job} */ (job)),
  (error) => fill(main, [warning(error.message)]),
);
