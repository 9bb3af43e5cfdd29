// Where to look for the evidence of a finding, and what a name or a site leads to.

import { isSaved } from './api.js';
import { make } from './dom.js';
import { words } from './format.js';
import { address } from './state.js';

/** @import { Changes } from './state.js' */
/** @import { Finding, Job } from './types.js' */

/** The first is shown beneath the finding. A kind that is not here has the table of its own name, if there is one. */
const TABLES = new Map(
  Object.entries({
    straggler: ['waits', 'critical_path'],
    moving_imbalance: ['waits', 'critical_path'],
    serialised: ['waits', 'critical_path'],
    no_progress: ['waits'],
    unexplained_wait: ['critical_path', 'waits'],
    transfer: ['mpi', 'messages'],
    lock_contention: ['locks'],
    system_time: ['lines'],
    blocked: ['lines'],
    tiny_regions: ['openmp'],
    thread_imbalance: ['openmp'],
    serial: ['functions', 'openmp'],
    tiny_messages: ['message_sizes', 'mpi'],
    slow_steps: ['steps'],
    shared_core: ['processes'],
    busy_machine: ['processes'],
    profiling_cost: ['processes'],
    incomplete_data: ['processes'],
    repeated_transfer: ['device'],
    tiny_launches: ['device'],
    device_wait: ['device'],
    host_fallback: ['device'],
  }),
);
/** So many ranks on each side of a straggler stand beside it, in a job with too many to show. */
const NEIGHBOURS = 7;

/**
 * @param {Changes} changes
 * @param {string} text
 */
export const link = (changes, text) => make('a', { href: address({ search: null, ...changes }) }, text);

/** @param {string} table */
export const toTable = (table) => ({ view: 'tables', table, by: null, sort: null, rising: null, search: null });

/** @param {string} name */
export const toFlame = (name) => ({ view: 'flame', search: name, focus: null });

/**
 * @param {string} file Whole, or its base name.
 * @param {string | number} line
 */
export const toLine = (file, line) => ({ view: 'source', file, line, function: null });

/**
 * @param {Job} job
 * @param {Finding} finding
 */
export const tablesFor = (job, { kind }) => (TABLES.get(kind) ?? [kind]).filter((table) => job.tables.includes(table));

/**
 * @param {Job} job
 * @param {Finding} finding
 */
function toNeighbours(job, { kind, evidence: { rank } }) {
  if (kind !== 'straggler' || rank === undefined || isSaved || job.tracks <= 4 * NEIGHBOURS) return [];
  const ranks = `${Math.max(0, rank - NEIGHBOURS)}-${rank + NEIGHBOURS}`;
  return [link({ view: 'timeline', ranks, tracks: null }, `Rank ${rank} among its neighbours`)];
}

/**
 * @param {Job} job
 * @param {Finding} finding
 */
export function linksFor(job, finding) {
  const functions = new Map(finding.sites.filter((site) => site.is_sampled).map((site) => [site.function, site.short]));
  return [
    link({ view: 'timeline' }, 'Timeline'),
    ...toNeighbours(job, finding),
    ...tablesFor(job, finding).map((table) => link(toTable(table), `Table of ${words(table)}`)),
    ...(finding.kind === 'tiny_messages' ? [link({ view: 'matrix', measure: 'count' }, 'Communication')] : []),
    ...[...functions].map(([name, short]) => link(toFlame(name), `${short} in the flame graph`)),
    ...finding.sites.flatMap(({ file, line }) =>
      file === null || line === null ? [] : [link(toLine(file, line), `${file.split('/').at(-1)}:${line}`)],
    ),
  ];
}
