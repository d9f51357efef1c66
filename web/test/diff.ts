// The comparison of two builds. tests/tests/page/recordings.rs says what they hold.

import assert from "node:assert/strict";
import { visit } from "./suite";

const [address, byRate, hostile] = process.argv.slice(2);

visit("changes are ranked, and only those beyond noise are marked", address, async (reader) => {
  await reader.samples("2,000 → 2,400");
  await reader.sees("#gate", "The gate of 50.0% passed");
  await reader.ranks("render", "compress", "parse", hostile);
  await reader.sees("tbody tr:has(td.more:nth-child(2)) th span", "render");
  await reader.sees("tbody tr:has(td.less:nth-child(2)) th span", "compress");
  assert.equal(await reader.page.locator("img").count(), 0);
});

visit("the flame graph is red, blue and grey", address, async (reader) => {
  await reader.sees("tbody tr:first-child td:nth-child(2)", "8.00 s +6.00 s");
  const warmth = async (across: number) => {
    const [red, , blue] = await reader.colourOf(2, across);
    return red - blue;
  };
  assert.ok((await warmth(0.2)) > 40, "render grew");
  assert.ok(Math.abs(await warmth(0.7)) < 15, "parse is one function in both builds");
  assert.ok((await warmth(0.9)) < -40, "compress shrank");
  await reader.page.mouse.move(...(await reader.box(2, 0.2)));
  await reader.sees(".tooltip", /^render.*\+75\.0%, beyond sampling noise$/);
});

visit("a phase filters both sides, by keyboard", address, async (reader) => {
  await reader.tabTo('[aria-label="Phases"] button:has-text("load")');
  await reader.keys("Enter");
  await reader.samples("800 → 810");
  await reader.tabTo(".scroller");
  await reader.keys("ArrowDown", "ArrowDown");
  await reader.sees(".tooltip", /^parse.*within sampling noise$/);
});

visit("it opens on the scale that was asked for, and offers the others", byRate, async (reader) => {
  const change = "tbody tr:first-child td:nth-child(2)";
  await reader.samples("4,000 → 2,400");
  await reader.sees(change, "8.00 s +6.00 s");
  await reader.press("By share");
  await reader.sees(change, "40.0% +18.3%");
  await reader.press("By time");
  await reader.ranks("parse");
});
