// measure.js KYMO EXPERIMENT: prints how long the viewer takes to its first pictures and to zoom, for scripts/bench.

import { spawn } from 'node:child_process';
import { once } from 'node:events';

import { launch } from './chromium.js';

/** Each shows a quarter of the one before, so that every scale of the index has its turn. */
const ZOOMS = 10;

const [kymo = '', experiment = ''] = process.argv.slice(2);
const browser = await launch();
const page = await browser.newPage({ viewport: { width: 1600, height: 900 } });

/**
 * Milliseconds from a change of the address until its answers are painted.
 * @param {string} fields
 */
const timeToShow = (fields) =>
  page.evaluate(async (fields) => {
    const start = performance.now();
    const frame = () => new Promise(requestAnimationFrame);
    await new Promise((resolve) => {
      addEventListener('hashchange', resolve, { once: true });
      location.hash = fields;
    });
    while (document.querySelector('[aria-busy=true]')) await frame();
    await frame();
    if (!document.querySelector('.gutter .activity')) throw new Error(document.body.innerText);
    return performance.now() - start;
  }, fields);

const started = performance.now();
const server = spawn(kymo, ['view', experiment], { stdio: ['ignore', 'pipe', 'inherit'] });
try {
  const failure = once(server, 'exit').then(() => Promise.reject(new Error('kymo view ended')));
  const [printed] = await Promise.race([once(server.stdout, 'data'), failure]);
  const address = String(printed).split('\n')[0] ?? '';
  await page.goto(address);
  await page.waitForFunction(() => document.querySelector('.tiles') !== null);
  await timeToShow('view=timeline');
  console.log('first picture', (performance.now() - started) / 1000);

  const { end_s } = await (await fetch(`${address}api/job`)).json();
  const zooms = [];
  for (let zoom = 0; zoom < ZOOMS; zoom++) {
    const span = (end_s * 0.6) / 4 ** zoom;
    zooms.push(await timeToShow(`view=timeline&from=${end_s / 3}&to=${end_s / 3 + span}`));
  }
  zooms.sort((a, b) => a - b);
  console.log('median zoom', zooms[ZOOMS / 2]);
  console.log('slowest zoom', zooms.at(-1));
} finally {
  server.kill();
  await browser.close();
}
