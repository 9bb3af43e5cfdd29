// Gets answers: from the server, or from inside a saved page.

import { fill, make, warning } from './dom.js';
import { field } from './state.js';

/** @import { Answer } from './types.js' */
/** @typedef {Record<string, string | number | boolean | null>} Query Null is left out. */

const savedText = document.getElementById('saved')?.textContent;
/** @type {Map<string, unknown> | null} */
const saved = savedText ? new Map(Object.entries(JSON.parse(savedText))) : null;

export const isSaved = saved !== null;

/** What a saved page lacks, in sentences. */
export const leftOut = /** @type {string[]} */ (saved?.get('left out') ?? []);

/** The selected ranks, time and metric. */
export const selection = () => ({
  ranks: field('ranks'),
  from: field('from'),
  to: field('to'),
  metric: field('metric'),
});

/**
 * @param {string} topic
 * @param {Query} query
 */
function keyOf(topic, query) {
  if (saved) {
    const by = query.by && query.by !== 'job' && `by ${query.by}`;
    return [topic, query.name, query.file, query.inverted && 'inverted', by].filter(Boolean).join(' ');
  }
  const given = Object.entries(query).filter(([, value]) => value !== null);
  return `${topic}?${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}`;
}

/**
 * Fails with a sentence for the user.
 * @param {string} topic
 * @param {Query} [query]
 * @returns {Promise<unknown>}
 */
export async function ask(topic, query = {}) {
  const key = keyOf(topic, query);
  if (saved) {
    if (!saved.has(key))
      throw new Error('This was left out of the saved page. `kymo view` on the experiment shows it.');
    return saved.get(key);
  }
  const response = await fetch(`api/${key}`).catch(() => {
    throw new Error('The server does not answer. Run `kymo view` again, and open the address that it prints.');
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

/**
 * Keeps one answer current. Only one question is out at a time, so a drag cannot queue work at the server.
 * @template Data
 */
export class Feed {
  /** Why there is no answer, or the gaps in it. */
  notices = make('div', { className: 'notices', role: 'alert' });
  /** @type {Data | null} */
  data = null;
  /** @type {Query | null} */
  #wanted = null;
  #wantedKey = '';
  #isAsking = false;

  /**
   * @param {string} topic
   * @param {HTMLElement} element Is marked as busy while an answer is due.
   * @param {() => void} onAnswer
   */
  constructor(topic, element, onAnswer) {
    this.topic = topic;
    this.element = element;
    this.onAnswer = onAnswer;
  }

  /** @param {Query} query */
  want(query) {
    const key = keyOf(this.topic, query);
    if (key === this.#wantedKey) return;
    [this.#wanted, this.#wantedKey] = [query, key];
    if (!this.#isAsking) void this.#catchUp();
  }

  async #catchUp() {
    this.#isAsking = true;
    this.element.ariaBusy = 'true';
    while (this.#wanted) {
      const query = this.#wanted;
      this.#wanted = null;
      try {
        const answer = /** @type {Data & Answer} */ (await ask(this.topic, query));
        this.data = answer;
        fill(this.notices, [gapList(answer.gaps ?? [])]);
      } catch (error) {
        this.data = null;
        fill(this.notices, [warning(/** @type {Error} */ (error).message)]);
      }
      this.onAnswer();
    }
    this.element.ariaBusy = 'false';
    this.#isAsking = false;
  }
}

/**
 * The first gap stays in sight, and the others unfold.
 * @param {string[]} gaps
 */
export function gapList([first, ...others]) {
  if (others.length === 0) return first ? warning(first) : null;
  const summary = make('summary', {}, `${first} And ${others.length} more.`);
  return make('details', { className: 'warning' }, summary, ...others.map((gap) => make('p', {}, gap)));
}
