// What the server answers, and what the modules share. Only the type checker reads this file.

/** @typedef {'compute' | 'region' | 'device' | 'idle' | 'mpi' | 'wait'} Class */
/** @typedef {string | number | boolean | null} Cell */
/** @typedef {{ gaps?: string[] }} Answer */
/** @typedef {{ title: string, is_time: boolean }} Metric What the fields of seconds hold. Those of an event are counts. */

/**
 * @typedef {object} Job
 * @property {string | null} experiment
 * @property {string | null} command
 * @property {number} end_s
 * @property {string} ranks
 * @property {number} tracks
 * @property {string[]} tables Those that have rows.
 * @property {string[]} events The perf events that were sampled.
 * @property {string[]} gaps
 * @property {string} [filter] What a saved page covers, as an address spells it.
 */

/**
 * @typedef {object} Finding
 * @property {string} kind
 * @property {boolean} is_warning
 * @property {string} text
 * @property {number | null} gain_s
 * @property {{ rank?: number }} evidence Its fields depend on the kind.
 * @property {Site[]} sites The first is the place to mend.
 */

/**
 * @typedef {object} Site
 * @property {string} function
 * @property {string} short
 * @property {boolean} is_sampled Whether the flame graph has the function.
 * @property {string | null} file
 * @property {number | null} line
 */

/**
 * @typedef {object} Hot A function's self time, over the ranks.
 * @property {string} name
 * @property {string} short
 * @property {Class} class
 * @property {number} min_s
 * @property {number} mean_s
 * @property {number} max_s
 * @property {number | null} max_rank
 */

/**
 * @typedef {object} Summary
 * @property {Metric} metric
 * @property {string[]} remarks What is so by design, and might pass for a fault.
 * @property {Finding[]} findings
 * @property {Hot[]} hottest
 * @property {[metric: string, value: number | null][] | null} efficiency
 * @property {number} ranks
 * @property {number} processes
 * @property {number} threads
 * @property {number} wall_s
 * @property {number} cpu_s
 * @property {number} overhead_s
 * @property {number} samples
 * @property {number | null} paused_s
 * @property {string[]} without_lines
 * @property {string | null} ending
 */

/** @typedef {{ columns: string[], rows: Cell[][], total: number, note: string | null, short: [string, string][] }} Table */

/**
 * @typedef {object} Flame
 * @property {Metric} metric
 * @property {[Class, name: string, short: string][]} functions
 * @property {[depth: number, func: number, total_s: number, self_s: number][]} nodes Each is followed by its children.
 * @property {number} total_s
 * @property {number} left_out
 */

/** @typedef {{ name: string, short: string, file: string, line: number, self_s: number }} SourceFunction */
/** @typedef {{ functions: SourceFunction[], left_out: number, without_lines: string[], metric: Metric }} Files */

/**
 * @typedef {object} Listing
 * @property {Metric} metric
 * @property {[line: number, code: string, self_s: number, total_s: number, count: number | null][]} lines
 * @property {string | null} problem
 */

/**
 * @typedef {object} Matrix
 * @property {string[]} groups Lists of ranks. One more group, after these, is everyone else.
 * @property {(number | null)[]} jobs The job of each group, where there are several.
 * @property {[kind: string, sender: number, receiver: number, count: number, bytes: number][]} cells
 */

/** @typedef {number[]} Run Like columns: the first, how many, and then each label with its thousandths. */
/** @typedef {{ class: Class, name: string, short: string, detail: string | null }} Label */

/**
 * @typedef {object} Row One track, or the mean of several.
 * @property {number} first_track
 * @property {number} last_track
 * @property {string} title
 * @property {string} subtitle
 * @property {string | null} ranks
 * @property {boolean} is_leader One track of a later row's mean, which has much of the critical path.
 * @property {Run[]} activity
 * @property {Run[]} critical_path
 * @property {[time_s: number, label: number, count: number][]} marks
 * @property {boolean} has_more Whether it has calls or stacks that are not here.
 * @property {boolean} is_open
 * @property {Run[][]} calls By depth.
 * @property {Run[][]} stacks By depth.
 */

/** @typedef {{ name: string, unit: string, runs: SeriesRun[] }} Series */
/** @typedef {{ columns: [first: number, count: number], least: number, most: number }} SeriesRun */
/** @typedef {{ sender: number, sent_s: number, receiver: number, received_s: number, bytes: number }} Arrow */

/**
 * @typedef {object} Picture
 * @property {number} from_s
 * @property {number} to_s
 * @property {number} columns
 * @property {Row[]} rows
 * @property {Record<number, Label>} labels
 * @property {Arrow[] | null} arrows
 * @property {Series[]} counters
 * @property {number} idle How many of the selected threads are idle.
 * @property {string[]} notes
 */

/** @typedef {{ class: Class, name: string, detail: string | null, start_s: number, end_s: number, bytes: number }} Interval */
/** @typedef {{ host: string, calls: Interval[], wait: Interval | null, late: string | null }} Moment */

/** @typedef {{ from: number, to: number }} Range In seconds. */

/**
 * @typedef {object} View
 * @property {HTMLElement} element
 * @property {() => void} show Brings it up to date with the address, the theme and the window.
 * @property {(key: string) => boolean} [onKey] Gives whether the key was used.
 */

export {};
