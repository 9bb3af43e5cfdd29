// Source, with the time on each line and how often it ran.

import { Feed, selection } from './api.js';
import { fill, make, refill, remark, styled, warning } from './dom.js';
import { count } from './format.js';
import { address, field, slide } from './state.js';

/** @import { Files, Listing, SourceFunction, View } from './types.js' */

const MOST_LISTED = 300;

/** @param {string} path */
const baseName = (path) => path.slice(path.lastIndexOf('/') + 1);

/** @returns {View} */
export function createSource() {
  const search = make('input', { type: 'search', placeholder: 'Search', ariaLabel: 'Search the functions and files' });
  const list = make('nav', { className: 'functions scroller', ariaLabel: 'Functions' });
  const [title, body] = [make('code'), make('div', { className: 'scroller', tabIndex: 0 })];
  const [notes, pane] = [make('div', { className: 'notices' }), make('div', { className: 'stack' })];
  /** @type {Feed<Files>} */
  const files = new Feed('files', list, paintList);
  /** @type {Feed<Listing>} */
  const listing = new Feed('source', body, paintListing);
  /** @type {{ file: string, line: number } | null} */
  let place = null;
  /** @type {Listing | null} */
  let painted = null;
  search.oninput = () => slide({ search: search.value || null });

  /**
   * What the address names: a file by its path or its base name, a function, or else the hottest.
   * @param {SourceFunction[]} functions
   */
  function locate(functions) {
    const [file, name] = [field('file'), field('function')];
    if (file === null) return functions.find((it) => name === null || it.name === name) ?? null;
    const found = functions.find((it) => it.file === file) ?? functions.find((it) => baseName(it.file) === file);
    return found ? { file: found.file, line: Number(field('line') ?? found.line) } : null;
  }

  function paintList() {
    const { functions = [], left_out = 0, without_lines = [] } = files.data ?? {};
    place = locate(functions);
    const wanted = (field('search') ?? '').trim().toLowerCase();
    const found = functions.filter(({ name, file }) => `${name} ${file}`.toLowerCase().includes(wanted));
    const entry = (/** @type {SourceFunction} */ { name, short, file, line, self_s }) => {
      const ariaCurrent = file === place?.file && line === place.line ? 'page' : null;
      const properties = {
        id: `function-${file}-${name}`,
        href: address({ file, line, function: null }),
        title: name,
        ariaCurrent,
      };
      return make(
        'a',
        properties,
        make('span', {}, short, make('small', {}, baseName(file))),
        make('b', {}, files.data?.metric.is_time ? `${self_s.toFixed(2)} s` : count(self_s)),
      );
    };
    const more = Math.max(0, found.length - MOST_LISTED) + left_out;
    refill(list, [...found.slice(0, MOST_LISTED).map(entry), more > 0 && remark(`And ${count(more)} with less time.`)]);

    if (place) {
      listing.want({ ...selection(), file: place.file });
      if (!pane.contains(body)) fill(pane, [make('div', { className: 'tools' }, title), listing.notices, notes, body]);
      fill(title, [place.file]);
      return paintListing();
    }
    const subject = field('file') ?? field('function') ?? 'The selected code';
    const lacking = without_lines.length > 0 ? ` There is no debug information in ${without_lines.join(', ')}.` : '';
    const advice = `${subject} has no source lines with samples or counts.${lacking} Build with -g, or give --debug-dir.`;
    fill(pane, [files.notices, files.data && make('div', { className: 'padded' }, remark(advice))]);
  }

  function paintListing() {
    if (painted !== listing.data) {
      painted = listing.data;
      fill(notes, [painted?.problem && warning(painted.problem)]);
      fill(body, [painted && lines(painted)]);
    }
    const row = document.getElementById(`line-${place?.line}`);
    body.querySelectorAll('[aria-current]').forEach((other) => other !== row && other.removeAttribute('aria-current'));
    if (row && !row.ariaCurrent)
      Object.assign(row, { ariaCurrent: 'location' }).scrollIntoView({ block: 'center', inline: 'start' });
  }

  /** @param {string} key */
  function onKey(key) {
    if (!place || (key !== 'n' && key !== 'p')) return false;
    const { file, line: now } = place;
    const marked = (painted?.lines ?? []).filter(([, , , total_s, runs]) => total_s > 0 || runs).map(([line]) => line);
    const line = key === 'n' ? marked.find((line) => line > now) : marked.findLast((line) => line < now);
    if (line) slide({ file, line, function: null });
    return true;
  }

  return {
    element: make(
      'div',
      { className: 'split' },
      make('div', { className: 'side wide stack' }, make('div', { className: 'tools' }, search), list),
      pane,
    ),
    onKey,
    show() {
      search.value = field('search') ?? '';
      files.want(selection());
      paintList();
    },
  };
}

/** @param {Listing} listing */
function lines({ lines: all, metric }) {
  const hasCounts = all.some(([, , , , runs]) => runs !== null);
  const most = all.reduce((most, [, , self_s]) => Math.max(most, self_s), 0);
  const figure = (/** @type {string} */ text) => make('td', { className: 'number' }, text);
  const seconds = (/** @type {number} */ value) => figure(value > 0 ? value.toFixed(metric.is_time ? 3 : 0) : '');
  const rows = all.map(([line, code, self_s, total_s, runs], index) => {
    const row = make(
      'tr',
      { id: `line-${line}`, className: index > 0 && all[index - 1]?.[0] !== line - 1 ? 'after-gap' : '' },
      hasCounts && figure(runs === null ? '' : count(runs)),
      seconds(total_s),
      styled(seconds(self_s), { backgroundSize: `${self_s > 0 ? (self_s / most) * 100 : 0}% 70%` }),
      make('th', { scope: 'row' }, String(line)),
      make('td', { className: 'code' }, code),
    );
    if (self_s > 0) row.style.setProperty('--heat', `${4 + (self_s / most) * 22}%`);
    return row;
  });
  const amounts = metric.is_time ? ['total_s', 'self_s'] : ['total', 'self'];
  const names = [...(hasCounts ? ['count'] : []), ...amounts, 'line', ''];
  const head = make('tr', {}, ...names.map((name) => make('th', { className: 'number' }, name)));
  const body = make('tbody');
  fill(body, rows);
  return make('table', { className: 'grid listing' }, make('thead', {}, head), body);
}
