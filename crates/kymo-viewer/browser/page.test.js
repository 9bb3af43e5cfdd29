// Uses the page as a person would. crates/kymo/tests/reports/view.rs makes the experiments, describes them, and runs this.

import assert from 'node:assert/strict';
import { after, test } from 'node:test';
import { pathToFileURL } from 'node:url';

import { PALETTES } from '../page/palette.js';
import { launch, settled } from './chromium.js';

/** @import { Page } from 'playwright-core' */

/** Only a hang takes this long, however loaded the machine. */
const PATIENCE_MS = 120_000;
const ODD_TEXT = process.env.ODD_TEXT ?? '';

const browser = await launch();
const context = await browser.newContext({ viewport: { width: 1200, height: 800 }, colorScheme: 'light' });
context.setDefaultTimeout(PATIENCE_MS);
after(() => browser.close());

/**
 * A test on one page, which must raise no error and ask nothing of anyone but its own server.
 * @param {string} title
 * @param {`${'FEW' | 'UNEVEN' | 'MANY' | 'LATE' | 'ODD' | 'ASLEEP'}_${'SERVED' | 'SAVED'}`} variable
 * @param {(page: Page) => Promise<void>} use
 */
function onPage(title, variable, use) {
  test(title, async () => {
    const place = process.env[variable];
    assert.ok(place, 'run these tests with scripts/test view::');
    const address = variable.endsWith('SAVED') ? pathToFileURL(place).href : place;
    const page = await context.newPage();
    /** @type {string[]} */
    const faults = [];
    page.on('pageerror', (error) => faults.push(String(error.stack)));
    page.on('console', (message) => message.text().includes('Content Security Policy') && faults.push(message.text()));
    page.on(
      'request',
      (request) => [address, 'data:'].some((own) => request.url().startsWith(own)) || faults.push(request.url()),
    );
    await page.goto(address);
    await settled(page);
    await use(page);
    assert.deepEqual(faults, []);
    await page.close();
  });
}

/**
 * @param {Page} page
 * @param {string[]} keys
 */
async function press(page, ...keys) {
  for (const key of keys) {
    await page.keyboard.press(key);
    await settled(page);
  }
}

/**
 * Waits for an element with this text, or a text that matches.
 * @param {Page} page
 * @param {string} selector
 * @param {string | RegExp} hasText
 */
const shows = (page, selector, hasText) => page.locator(selector).filter({ hasText }).first().waitFor();

/**
 * @param {Page} page
 * @param {string} name
 */
const follow = (page, name) => page.getByRole('link', { name, exact: true }).first().click();

/**
 * @param {Page} page
 * @param {string} fields As the address has them.
 */
const hasInAddress = (page, fields) => page.waitForURL((address) => address.hash.includes(fields));

/**
 * The point of the timeline in a track's row, and the colour there.
 * @param {Page} page
 * @param {number} track
 * @param {number} part Of the width.
 */
async function pointAt(page, track, part) {
  await settled(page);
  return page.locator(`#activity-${track}`).evaluate((title, part) => {
    const canvas = /** @type {HTMLCanvasElement} */ (title.parentElement?.nextElementSibling);
    const [box, row] = [canvas.getBoundingClientRect(), title.getBoundingClientRect()];
    const [x, y] = [box.width * part, row.top - box.top + 2];
    const channels = [...(canvas.getContext('2d')?.getImageData(x, y, 1, 1).data.slice(0, 3) ?? [])];
    return {
      x: box.left + x,
      y: box.top + y,
      colour: `#${channels.map((it) => it.toString(16).padStart(2, '0')).join('')}`,
    };
  }, part);
}

onPage('it opens on the findings, and each leads to its evidence', 'UNEVEN_SERVED', async (page) => {
  await shows(page, '.card', /Rank 2 is the straggler.*late_sender/);
  await follow(page, 'Table of waits');
  await shows(page, '.split tbody tr', /^3late_senderMPI_Recvexchange \(named_functions.c:6\)2kernel/);
  await follow(page, 'kernel (named_functions.c:3)');
  await shows(page, '.listing [aria-current]', '2.0002.0003void kernel(void) {}');
  await press(page, '1');
  await follow(page, 'kernel in the flame graph');
  await shows(page, '.tools', '2 s match, 50% of 4 s');
  assert.deepEqual(await page.locator('.flame .match').allTextContents(), ['kernel']);
});

onPage('the timeline paints waits where they were, in both themes, and tells of them', 'FEW_SERVED', async (page) => {
  await press(page, '2');
  await page.getByLabel('To', { exact: true }).fill('100 MS');
  await page.getByLabel('To', { exact: true }).blur();
  await hasInAddress(page, 'to=0.1');
  const wait = await pointAt(page, 3, 0.65);
  assert.deepEqual([wait.colour, (await pointAt(page, 0, 0.65)).colour], [PALETTES.light.wait, PALETTES.light.mpi]);
  await shows(page, '.legend', /Waiting for a rank.*Critical path.*Message/);
  await page.mouse.move(wait.x, wait.y);
  await shows(page, '#tooltip', 'Waiting for rank 2: late sender39 ms');
  await press(page, 't');
  assert.equal((await pointAt(page, 3, 0.65)).colour, PALETTES.dark.wait);
});

onPage('a selection filters every view, lives in the address, and Back undoes it', 'FEW_SERVED', async (page) => {
  await press(page, '2');
  const [start, end] = [await pointAt(page, 0, 0.2), await pointAt(page, 0, 0.7)];
  await page.mouse.move(start.x, start.y);
  await page.mouse.down();
  await page.mouse.move(end.x, end.y);
  await page.mouse.up();
  await page.waitForURL(/from=0\.(2|199|200)\d*&to=0\.(7|699|700)/);

  await page.goto(page.url().replace(/#.*/, '#view=timeline&from=0.2&to=0.7'));
  await shows(page, '.axis', '500 ms');
  await press(page, 'r');
  await page.keyboard.type(' 2 - 3');
  await press(page, 'Enter', 'Escape');
  await hasInAddress(page, 'ranks=2');
  await page.reload();
  await settled(page);
  assert.deepEqual(await page.locator('.gutter .activity b').allTextContents(), ['rank 2', 'rank 3']);
  await press(page, '1');
  await shows(page, '.tiles', /Wall time500 ms.*2 ranks/);
  await press(page, '3');
  await shows(page, '.tools', /(^|\D)1 s of CPU time/);
  await press(page, '4');
  await shows(page, '.split tbody tr', /^kernel.*0\.6000\.6000\.0000\.000$/);
  await press(page, '5');
  await shows(page, '.listing [aria-current]', '0.6000.6003void kernel');
  await press(page, '6');
  await shows(page, 'aside tr', /^231015 kB$/);
  await press(page, 'Escape');
  await shows(page, 'aside tr', /^302040.1 kB$/);
  await page.goBack();
  await shows(page, 'aside tr', /^231015 kB$/);

  await page.getByLabel('Ranks').fill('9');
  await press(page, 'Enter');
  await shows(page, '.warning', 'There is no rank 9; this job has ranks 0-3.');
});

onPage('every view works by keyboard', 'FEW_SERVED', async (page) => {
  await press(page, '2', '+');
  await hasInAddress(page, 'from=0.25&to=0.75');
  await press(page, 'ArrowRight');
  await hasInAddress(page, 'from=0.35&to=0.85');
  await press(page, 'ArrowDown', 'ArrowDown', 'ArrowDown', 'ArrowDown');
  await shows(page, '#tooltip', /rank 3, thread 0.*waiting: late sender39%/);
  await press(page, 'Enter');
  assert.deepEqual([await page.locator('#stacks-2').count(), await page.locator('#stacks-3').count()], [1, 0]);

  await press(page, 'Escape', '3', 'i');
  await shows(page, '#frame-2', /exchange|solve/);
  await press(page, 'i', 'ArrowDown', 'ArrowDown', 'ArrowDown', 'ArrowRight', 'Enter');
  await hasInAddress(page, 'focus=main%3Bsolve');
  assert.deepEqual(await page.locator('.flame button').allTextContents(), ['All samples', 'main', 'solve', 'kernel']);
  await press(page, 'o');
  await shows(page, '.listing [aria-current]', 'void solve');
  await press(page, 'n');
  await shows(page, '.listing [aria-current]', 'void exchange');

  await press(page, '6', 'ArrowDown', 'ArrowDown', 'ArrowRight', 'ArrowRight');
  await shows(page, '#tooltip', 'From 1 to 2Messages20Bytes20.1 kB');
  await press(page, 'Enter');
  await hasInAddress(page, 'ranks=1%2C2');
  await press(page, '?');
  await shows(page, 'dialog[open]', 'Invert the flame graph');
});

for (const variable of /** @type {const} */ (['FEW_SERVED', 'FEW_SAVED'])) {
  onPage(`tables sort and search: ${variable}`, variable, async (page) => {
    const firstCells = async () => {
      await settled(page);
      return page.locator('tbody td:first-child').allTextContents();
    };
    await press(page, '4');
    await page.getByRole('button', { name: 'function', exact: true }).click();
    assert.deepEqual(await firstCells(), ['MPI_Send', 'exchange', 'kernel', 'main', 'solve']);
    await press(page, 'Enter');
    assert.deepEqual(await firstCells(), ['solve', 'main', 'kernel', 'exchange', 'MPI_Send']);
    await press(page, '/');
    await page.keyboard.type('KERN');
    assert.deepEqual(await firstCells(), ['kernel']);
    await page.getByRole('button', { name: 'By rank' }).click();
    assert.deepEqual(await firstCells(), ['2', '0', '1', '3']);
  });
}

onPage('a row of many ranks opens into those ranks', 'MANY_SERVED', async (page) => {
  await press(page, '2');
  assert.equal(await page.locator('.gutter .activity:not([id$=leader])').count(), 40);
  await page.getByRole('button', { name: 'ranks 0-4' }).click();
  await hasInAddress(page, 'ranks=0-4');
  assert.equal((await pointAt(page, 3, 0.65)).colour, PALETTES.light.wait);
});

onPage('the straggler among many ranks has a row, and a link to its neighbours', 'LATE_SERVED', async (page) => {
  await press(page, '2');
  await shows(page, '#activity-2-leader', /rank 2\d+% of the critical path/);
  await page.locator('#activity-2-leader').click();
  await page.locator('.gutter .stacks').waitFor();
  await page.locator('#activity-2-leader').click();
  await page.locator('.gutter .stacks').waitFor({ state: 'detached' });
  await press(page, '1');
  await page.getByRole('link', { name: 'Rank 2 among its neighbours' }).click();
  await hasInAddress(page, 'ranks=0-9');
});

onPage('a saved page says that it has only the means of many ranks', 'MANY_SAVED', async (page) => {
  await page.getByText('What it leaves out').click();
  await shows(page, '#left-out li', 'the timeline has their means');
});

onPage('a saved page zooms, and says where a range does not apply', 'UNEVEN_SAVED', async (page) => {
  await shows(page, '.card', /Rank 2 is the straggler.*late_sender/);
  await page.goto(`${page.url()}#view=timeline&from=0.3&to=0.4`);
  await shows(page, '.axis', '100 ms');
  assert.deepEqual(
    [(await pointAt(page, 3, 0.65)).colour, (await pointAt(page, 3, 0.85)).colour],
    [PALETTES.light.wait, PALETTES.light.mpi],
  );
  await press(page, '3');
  await shows(page, '.warning', 'narrows only the timeline');
  await shows(page, '.tools', '4 s of CPU time');
});

for (const variable of /** @type {const} */ (['ODD_SERVED', 'ODD_SAVED'])) {
  onPage(`names, labels, paths and source stay text: ${variable}`, variable, async (page) => {
    const has = async (/** @type {string} */ selector, /** @type {string} */ text) => {
      await settled(page);
      assert.ok(
        (await page.locator(selector).allTextContents()).some((found) => found.includes(text)),
        `${selector} lacks ${text}`,
      );
      assert.deepEqual([await page.locator('img').count(), await page.title()], [0, 'exp · kymo']);
    };
    await has('#command', '</script><img src=x');
    await press(page, '2', 'ArrowDown');
    await has('#tooltip', `Mark: ${ODD_TEXT}`);
    await has('.gutter .series', '</script><img src=x');
    await press(page, '4');
    for (const table of ['regions', 'marks']) {
      await follow(page, table);
      await shows(page, '.side [aria-current]', table);
      await has('td', ODD_TEXT);
    }
    await press(page, '5');
    await page.getByRole('link', { name: /^main ?odd_names/ }).click();
    await shows(page, '.listing tr', /^1,234.*sum \+= step;$/);
    await has('.tools code', 'a </script> "b";\n\x1b[31m/odd_names.c');
    await has('.listing .code', '</script><img src=x');
  });
}

onPage('the flame graph switches its metric, and the other views follow', 'ASLEEP_SERVED', async (page) => {
  await press(page, '2');
  await page.getByText('OpenMP thread 1').first().waitFor();
  await press(page, '3');
  await page.getByRole('button', { name: 'Blocked' }).click();
  await hasInAddress(page, 'metric=blocked');
  await shows(page, '.tools', 'of blocked time');
  await shows(page, '.flame button', 'late_sleep');
  await press(page, '1');
  await shows(page, 'h2', 'Where the blocked time went');
});

onPage('a page is saved with the metric that was asked for', 'ASLEEP_SAVED', async (page) => {
  await press(page, '3');
  await shows(page, '.tools', 'of blocked time');
  await shows(page, '.flame button', 'late_sleep');
});
