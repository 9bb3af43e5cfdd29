// Any of the report's tables, to sort and search. Nothing here knows one table from another.

import { Feed, isSaved, selection } from './api.js';
import { choice, fill, make, refill, remark, styled, warning } from './dom.js';
import { link, toFlame, toLine, toTable } from './evidence.js';
import { bytes, count, counted, words } from './format.js';
import { address, field, go, slide } from './state.js';

/** @import { Cell, Job, Table, View } from './types.js' */

const MOST_ROWS = 500;
/** Numbers that name something, and so have no separators. */
const IDENTIFIER = /(^|_)(rank|pid|thread|line|sender|receiver|signal|code)$/;

/**
 * @param {Job} job
 * @returns {View}
 */
export function createTables(job) {
  const names = job.tables.filter((name) => name !== 'findings');
  const name = () => field('table') ?? (names.includes('functions') ? 'functions' : (names[0] ?? 'processes'));
  const list = make('nav', { className: 'side', ariaLabel: 'Tables' });
  const search = make('input', { type: 'search', placeholder: 'Search', ariaLabel: 'Search the rows' });
  const splits = make('span');
  const size = make('span', { className: 'remark end' });
  const body = make('div', { className: 'scroller' });
  /** @type {Feed<Table>} */
  const feed = new Feed('table', body, paint);
  const tools = make('div', { className: 'tools' }, search, splits, size);
  search.oninput = () => slide({ search: search.value || null });

  function paint() {
    const table = feed.data;
    if (!table) return [body, size].forEach((part) => fill(part, []));
    const rows = isSaved ? arranged(table) : table.rows;
    const total = isSaved ? rows.length : table.total;
    const isCut = isSaved && table.rows.length < table.total;
    const shown = total > MOST_ROWS ? `The first ${MOST_ROWS} of ${counted(total, 'row')}` : counted(total, 'row');
    fill(size, [
      isCut ? `${shown}, among the ${count(table.rows.length)} of ${count(table.total)} that were saved` : shown,
    ]);
    refill(body, [
      table.note && warning(table.note),
      total > 0 ? grid({ ...table, rows }, { most: MOST_ROWS, sorts: true }) : remark('No rows.'),
    ]);
  }

  return {
    element: make('div', { className: 'split' }, list, make('div', { className: 'stack' }, tools, feed.notices, body)),
    show() {
      const entry = (/** @type {string} */ table) =>
        make(
          'a',
          { id: `table-${table}`, href: address(toTable(table)), ariaCurrent: table === name() ? 'page' : null },
          words(table),
        );
      refill(list, names.map(entry));
      /** @type {[string, string][]} */
      const options = [['job', 'Summed']];
      if (/[-,]/.test(job.ranks)) options.push(['rank', 'By rank']);
      if (!isSaved) options.push(['thread', 'By thread']);
      refill(splits, [choice('by', options, field('by') ?? 'job', (by) => go({ by: by === 'job' ? null : by }))]);
      search.value = field('search') ?? '';
      const order = { sort: field('sort'), rising: field('rising') && true };
      feed.want({ ...selection(), name: name(), by: field('by'), search: field('search'), ...order });
      paint();
    },
  };
}

/**
 * Searches and sorts as the server does, for a page that has none.
 * @param {Table} table
 */
function arranged({ columns, rows }) {
  const search = (field('search') ?? '').trim().toLowerCase();
  const found = rows.filter(
    (row) => !search || row.some((cell) => typeof cell === 'string' && cell.toLowerCase().includes(search)),
  );
  const [column, sign] = [columns.indexOf(field('sort') ?? ''), field('rising') ? 1 : -1];
  return found.sort(({ [column]: a = null }, { [column]: b = null }) =>
    a === null || b === null ? Number(a === null) - Number(b === null) : sign * (Number(a > b) - Number(a < b)),
  );
}

/**
 * @param {Table} table
 * @param {{ most: number, sorts?: boolean }} options
 */
export function grid({ columns, rows: all, short }, { most, sorts = false }) {
  const shortNames = new Map(sorts ? [] : short);
  const rows = all.slice(0, most);
  const isNumber = columns.map((_, index) => rows.some((row) => typeof row[index] === 'number'));
  // The first time is the one that matters most, unless it says when.
  const barred = columns.findIndex(
    (name) => /_s$|^self$/.test(name) && !(name === 'time_s' && columns.includes('pid') && !columns.includes('thread')),
  );
  const largest = Math.max(0, ...rows.map((row) => Number(row[barred] ?? 0)));
  // Beneath a finding, room is short: a column that is empty, or repeats the one before it, says nothing.
  const says = (/** @type {number} */ index) =>
    rows.some(
      (row) =>
        row[index] !== null &&
        (isNumber[index] || (row[index] !== row[index - 1] && !/^\[.*]$/.test(String(row[index])))),
    );
  const shown = [...columns.keys()].filter((index) => sorts || says(index));

  const heading = (/** @type {number} */ index) => {
    const name = columns[index] ?? '';
    const className = isNumber[index] ? 'number' : '';
    if (!sorts) return make('th', { className }, name);
    const [isSorted, isRising] = [field('sort') === name, field('rising') !== null];
    const onclick = () => go({ sort: name, rising: (isSorted ? !isRising : !isNumber[index]) ? 1 : null });
    const ariaSort = isSorted ? (isRising ? 'ascending' : 'descending') : null;
    return make('th', { className, ariaSort }, make('button', { id: `sort-${name}`, onclick }, name));
  };
  const cell = (/** @type {Cell[]} */ row, /** @type {number} */ index) => {
    const value = row[index] ?? null;
    const className = isNumber[index] ? 'number' : `text ${columns[index] === 'stack' ? 'tail' : ''}`;
    const element = make(
      'td',
      { className, title: String(value ?? '') },
      content(value, columns[index] ?? '', row, columns),
    );
    const shortName = shortNames.get(String(value));
    if (shortName) fill(element.firstElementChild ?? element, [shortName]);
    const share = index === barred && largest > 0 ? Number(value) / largest : 0;
    return share > 0 ? styled(element, { backgroundSize: `${share * 100}% 70%` }) : element;
  };
  const body = rows.map((row) => make('tr', {}, ...shown.map((index) => cell(row, index))));
  return make(
    'table',
    { className: 'grid' },
    make('thead', {}, make('tr', {}, ...shown.map(heading))),
    make('tbody', {}, ...body),
  );
}

/**
 * @param {Cell} value
 * @param {string} column
 * @param {Cell[]} row
 * @param {string[]} columns
 */
function content(value, column, row, columns) {
  if (value === null) return '–';
  if (typeof value === 'boolean') return value ? 'yes' : 'no';
  if (typeof value === 'string') {
    const [, file, line] = (/site$|^region$/.test(column) && /\(([^()]+):(\d+)\)$/.exec(value)) || [];
    if (file && line) return link(toLine(file, line), value);
    return /function$/.test(column) && !value.startsWith('[') ? link(toFlame(value), value) : make('bdi', {}, value);
  }
  const file = column === 'line' && row[columns.indexOf('file')];
  if (typeof file === 'string') return link(toLine(file, value), String(value));
  if (IDENTIFIER.test(column)) return String(value);
  if (column.endsWith('bytes')) return bytes(value);
  if (column.endsWith('_s')) return value > 0 && value < 0.0005 ? '<0.001' : value.toFixed(3);
  return Number.isInteger(value) ? count(value) : String(Number(value.toPrecision(4)));
}
