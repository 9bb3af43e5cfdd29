// Starts the system's Chromium, kept off the network.

import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { chromium } from 'playwright-core';

/** @import { Page } from 'playwright-core' */

const OFFLINE = [
  '--disable-background-networking',
  '--disable-component-update',
  '--disable-sync',
  '--disable-quic',
  '--no-first-run',
];

export function launch() {
  const candidates = (process.env.PATH ?? '').split(delimiter).map((directory) => join(directory, 'chromium'));
  const executablePath = candidates.find(existsSync);
  if (!executablePath) throw new Error('chromium is not on PATH; scripts/install-browser installs it');
  return chromium.launch({ executablePath, args: [...OFFLINE, '--disable-gpu'], timeout: 0 });
}

/**
 * Waits until the page has every answer that it asked for.
 * @param {Page} page
 */
export async function settled(page) {
  await page.locator('main > div').waitFor();
  await page.locator('[aria-busy=true]').first().waitFor({ state: 'detached' });
}
