// The first view: what kymo found, each with its evidence, and where the time went.

import { Feed, ask, selection } from './api.js';
import { fill, make, refill, remark, styled } from './dom.js';
import { link, linksFor, tablesFor, toFlame } from './evidence.js';
import { capitalised, count, counted, duration, percent, words } from './format.js';
import { colourOf } from './palette.js';
import { grid } from './tables.js';

/** @import { Finding, Hot, Job, Summary, Table, View } from './types.js' */

const EVIDENCE_ROWS = 3;

/**
 * @param {Job} job
 * @returns {View}
 */
export function createFindings(job) {
  const element = make('div', { className: 'findings scroller' });
  /** @type {Feed<Summary>} */
  const feed = new Feed('findings', element, () => {
    previews.clear();
    paint();
  });
  /** @type {Map<string, Promise<unknown>>} */
  const previews = new Map();

  /** @param {string} name */
  function preview(name) {
    const holder = make('div', { className: 'preview' });
    const answer = previews.get(name) ?? ask('table', { ...selection(), name });
    previews.set(name, answer);
    answer.then(
      (table) => fill(holder, [grid(/** @type {Table} */ (table), { most: EVIDENCE_ROWS })]),
      (error) => fill(holder, [remark(error.message)]),
    );
    return holder;
  }

  /**
   * @param {Finding} finding
   * @param {Summary} summary
   */
  function card(finding, { wall_s }) {
    const [table] = tablesFor(job, finding);
    const gain = finding.gain_s
      ? `${duration(finding.gain_s)} to gain, ${percent(finding.gain_s / wall_s)} of the time`
      : '';
    return make(
      'article',
      { className: finding.is_warning ? 'card caution' : 'card' },
      make('h3', {}, words(finding.kind), make('span', {}, gain)),
      make('p', {}, finding.text),
      table && !finding.is_warning && preview(table),
      make('nav', { ariaLabel: 'Evidence' }, ...linksFor(job, finding)),
    );
  }

  function paint() {
    const summary = feed.data;
    if (!summary) return fill(element, [feed.notices]);
    const findings = [...summary.findings].sort((a, b) => Number(b.is_warning) - Number(a.is_warning));
    const cards = findings.map((finding) => card(finding, summary));
    const none = remark('No known pattern stands out. The functions with the most time are the place to start.');
    const sentences = summary.remarks.map((text) => make('div', { className: 'card' }, make('p', {}, text)));
    const isClean = findings.every((it) => it.is_warning);
    refill(element, [
      make('div', { className: 'tiles' }, ...tiles(summary)),
      make(
        'div',
        { className: 'columns' },
        make(
          'section',
          {},
          make('h2', {}, 'Findings'),
          ...cards,
          ...(sentences.length > 0 || !isClean ? sentences : [none]),
        ),
        make(
          'section',
          {},
          make('h2', {}, `Where the ${summary.metric.title} ${summary.metric.is_time ? 'went' : 'were'}`),
          hottest(summary),
          ...remarks(summary),
        ),
      ),
    ]);
  }

  return {
    element,
    show() {
      feed.want(selection());
      paint();
    },
  };
}

/** @param {Summary} summary */
function tiles({ ranks, processes, threads, wall_s, cpu_s, ending, efficiency }) {
  /** @type {(title: string, figure: string, beneath: Node | string) => HTMLElement} */
  const tile = (title, figure, beneath) =>
    make('div', {}, make('h2', {}, title), make('b', {}, figure), make('small', {}, beneath));
  const size = ranks ? counted(ranks, 'rank') : counted(processes, 'process', 'processes');
  const meter = (/** @type {number} */ value) =>
    styled(make('span', { className: 'meter' }), { backgroundSize: `${value * 100}% 100%` });
  return [
    tile('Wall time', duration(wall_s), ending ?? ''),
    tile('CPU time', duration(cpu_s), `${size} × ${counted(threads, 'thread')}`),
    ...(efficiency ?? []).flatMap(([metric, value]) =>
      value === null
        ? []
        : [tile(`${words(metric)}${metric === 'load_balance' ? '' : ' efficiency'}`, percent(value), meter(value))],
    ),
  ];
}

/** @param {Summary} summary */
function hottest({ hottest: functions, ranks, metric }) {
  if (functions.length === 0) return remark('There are no samples here.');
  const most = Math.max(...functions.map((hot) => hot.max_s));
  const width = (/** @type {number} */ seconds) => `${(seconds / most) * 100}%`;
  const hasSpread = ranks > 1;
  /** @param {Hot} hot */
  const row = (hot) => {
    const bar = styled(make('i'), { width: width(hot.mean_s), background: colourOf(hot.class) });
    const whisker = styled(make('u'), { left: width(hot.min_s), width: width(hot.max_s - hot.min_s) });
    const seconds = (hasSpread ? [hot.min_s, hot.mean_s, hot.max_s] : [hot.mean_s]).map((value) =>
      value.toFixed(metric.is_time ? 2 : 0),
    );
    return make(
      'tr',
      {},
      make('td', { className: 'name', title: hot.name }, link(toFlame(hot.name), hot.short)),
      make('td', { className: 'spread' }, make('div', {}, bar, hasSpread && whisker)),
      ...[...seconds, ...(hasSpread ? [String(hot.max_rank ?? '')] : [])].map((text) =>
        make('td', { className: 'number' }, text),
      ),
    );
  };
  const figures = (hasSpread ? ['min', 'mean', 'max', 'on rank'] : ['self']).map((text) =>
    make('th', { className: 'number' }, text),
  );
  const unit = metric.is_time ? 'seconds' : 'events';
  const head = make(
    'tr',
    {},
    make('th', { colSpan: 2 }, hasSpread ? `Self ${unit} a rank` : capitalised(unit)),
    ...figures,
  );
  return make(
    'div',
    { className: 'card' },
    make('table', { className: 'hottest' }, make('thead', {}, head), make('tbody', {}, ...functions.map(row))),
  );
}

/** @param {Summary} summary */
function remarks({ hottest: functions, paused_s, without_lines, overhead_s, cpu_s, samples }) {
  const cost = `${duration(overhead_s)}, ${percent(overhead_s / Math.max(cpu_s, overhead_s, 1e-9))} of the CPU time`;
  return [
    paused_s !== null && remark(`Recording was off for ${duration(paused_s)}. That time is in no function or region.`),
    without_lines.length > 0 && remark(`No debug information, so no source lines: ${without_lines.join(', ')}.`),
    functions.some(({ name }) => /^\[.*\+0x/.test(name)) &&
      remark('[FILE+0x…] is a function in a stripped file. Install its debug package, or give --debug-dir.'),
    remark(`Profiling cost about ${cost}, and took ${count(samples)} samples.`),
  ];
}
