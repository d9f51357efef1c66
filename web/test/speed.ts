// Prints, as JSON, the milliseconds that a page takes to open and to answer each kind of click.
// xtask/src/bench/page.rs has the method.

import type { Page } from "playwright-core";
import { launch, Reader } from "./browser";

const ROUNDS = 5;
const [address] = process.argv.slice(2);

/** Runs in the page: the time at which the next frame has been drawn. */
const AFTER_FRAME = `new Promise((resolve) =>
  requestAnimationFrame(() => setTimeout(() => resolve(performance.now()))))`;

async function timeOpening({ page }: Reader): Promise<number> {
  await page.goto("about:blank");
  await page.goto(address, { waitUntil: "commit" });
  return page.evaluate<number>(`(async () => {
    while (!document.querySelector("tbody tr")) await ${AFTER_FRAME};
    return ${AFTER_FRAME};
  })()`);
}

async function timeClick(page: Page, click: () => Promise<void>): Promise<number> {
  const before = page.url();
  await page.evaluate(`void (window.answered = new Promise((resolve) =>
    addEventListener("click", (event) => resolve(${AFTER_FRAME}.then((now) => now - event.timeStamp)),
      { capture: true, once: true })))`);
  await click();
  const time = await page.evaluate<number>("window.answered");
  if (page.url() === before) throw new Error("the click changed nothing");
  return time;
}

const browser = await launch();
const times: Record<string, number[]> = {};
for (let round = 0; round < ROUNDS; round++) {
  const reader = await Reader.start(browser);
  const { page } = reader;
  (times.open ??= []).push(await timeOpening(reader));
  const zoom = async () => page.mouse.click(...(await reader.box(3, 0.01)));
  const clicks: [string, () => Promise<void>][] = [
    ["sort the table", () => page.click("th.total button")],
    ["show callers and callees", () => page.click("tbody tr:nth-child(5)")],
    ["show the source", () => page.click('[aria-label="Show"] button:last-child')],
    ["show the calls again", () => page.click('[aria-label="Show"] button:first-child')],
    ["zoom", zoom],
    ["invert", () => page.click('[aria-label="Direction"] button:last-child')],
    ["select a phase, inverted", () => page.click('[aria-label="Phases"] button')],
    ["open a lane", () => page.click(".opener")],
    ["select a lane, inverted", () => page.click(".lane .name")],
    ["turn top-down", () => page.click('[aria-label="Direction"] button:first-child')],
    ["clear the phase", () => page.click('[aria-label="Phases"] button')],
    ["clear the lane", () => page.click(".chip")],
    ["show only my frames", () => page.click('[aria-label="Frames"] button:last-child')],
    ["show all frames", () => page.click('[aria-label="Frames"] button:first-child')],
  ];
  for (const [name, click] of clicks) (times[name] ??= []).push(await timeClick(page, click));
  await page.close();
}
await browser.close();
console.log(JSON.stringify(Object.entries(times)));
