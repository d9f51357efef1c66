// An exported recording. tests/tests/page/recordings.rs says what it holds.

import assert from "node:assert/strict";
import { visit } from "./suite";

const [address] = process.argv.slice(2);
const TOOLTIP = ".tooltip b";

visit("it opens on everything, with the whole share and the losses", address, async (reader) => {
  await reader.samples("1,000");
  await reader.sees("#weight", "10.0 s CPU");
  await reader.sees("#whole", "99.0% whole stacks");
  await reader.sees("#lost", "3 samples lost");
  await reader.sees(".lane .name", "worker 2 processes 7.50 s | server pid 100 2.50 s");
  await reader.ranks("render", "read");
  await reader.page.click("#lost");
  await reader.sees("#quality:popover-open dt", "root (whole) | no_frame_pointer | ring_full");
  const overflow = await reader.page.evaluate(() => {
    const { scrollHeight, scrollWidth } = document.documentElement;
    return [scrollWidth - innerWidth, scrollHeight - innerHeight];
  });
  assert.deepEqual(overflow, [0, 0]);
});

visit("a type opens into processes and threads, and each lane filters", address, async (reader) => {
  await reader.press(/^worker/, /^Lane worker 2/);
  await reader.samples(750);
  await reader.press("Open worker");
  await reader.press(/^worker 101/);
  await reader.samples(700);
  await reader.press("Open", /^Lane worker 101/);
  await reader.press(/^io-0/);
  await reader.samples(100);
  await reader.ranks("compress");
  await reader.sees("#whole", "90.0% whole stacks");
  await reader.press(/^type/, "Selection");
  await reader.samples("1,000");
});

visit("phases and activities filter", address, async (reader) => {
  await reader.press("startup/cache", /^Lane server/);
  await reader.samples(100);
  await reader.ranks("hash");
  await reader.press(/^startup \d/, "Phases");
  await reader.samples(200);
  await reader.keys("Escape");
  await reader.press("request", "Activities");
  await reader.samples(400);
  await reader.ranks("render", "script");
});

visit("dragging over time filters, and the timeline zooms to it", address, async (reader) => {
  await reader.drag(0.3, 0.45);
  await reader.sees("#count", /^1(49|50|51) samples/);
  await reader.ranks("render");
  await reader.press("Zoom to range");
  await reader.sees(".axis span", /^3(\.\d)? s .* 4\.\d s$/);
});

visit("a marker tells its name and selects its interval", address, async (reader) => {
  const { x, y, width } = await reader.bounds('canvas[aria-label="Markers"]');
  await reader.page.mouse.move(x + 0.45 * width, y + 5);
  await reader.sees(".tooltip", "paintat 4.00 s, for 1.00 son thread main 101");
  await reader.page.mouse.click(x + 0.45 * width, y + 5);
  await reader.sees("#count", /^10[01] samples/);
});

visit("hangs and waits have their own stacks", address, async (reader) => {
  await reader.page.click(".hang");
  await reader.samples(40);
  await reader.ranks("spin_lock");
  await reader.press(/^time/, "Selection");
  await reader.press(/^type/, "Selection");
  await reader.press("Off-CPU");
  await reader.sees("#weight", "250 ms waiting");
  await reader.ranks("[read, woken by server]");
});

visit("a wait lies after the time of its sample", address, async (reader) => {
  await reader.open(`${address}#measure=off_cpu&range=7000_7100`);
  await reader.sees("#weight", "≈ 100 ms waiting");
});

visit("the flame graph zooms and inverts", address, async (reader) => {
  const { mouse } = reader.page;
  await mouse.move(...(await reader.box(2, 0.5)));
  await reader.sees(".tooltip", /^load_model.*2\.00 s, 20\.0%$/);
  await mouse.click(...(await reader.box(2, 0.1)));
  await reader.sees("aside h2", "serve");
  await mouse.move(...(await reader.box(4, 0.9)));
  await reader.sees(".tooltip", /^scriptscript or JIT/);
  await reader.press("Inverted");
  await reader.sees('[aria-label="Direction"] [aria-pressed="true"]', "Inverted");
  await mouse.move(...(await reader.box(1, 0.1)));
  await reader.sees(TOOLTIP, "render");
  await mouse.move(...(await reader.box(2, 0.1)));
  await reader.sees(TOOLTIP, "handle");
});

visit("kernel, JIT and inlined frames look different", address, async (reader) => {
  const [red, , blue, solid] = await reader.colourOf(4, 0.2);
  assert.ok(red > blue + 40 && solid === 255, "native code is warm");
  const jit = await reader.colourOf(4, 0.4);
  assert.ok(jit[1] > jit[0] && jit[1] > jit[2], "JIT code is green");
  const kernel = await reader.colourOf(3, 0.88);
  assert.ok(kernel[2] > kernel[0] + 40, "the kernel is blue");
  assert.ok((await reader.colourOf(3, 0.8))[3] < 128, "inlined code is pale");
});

visit("code with no symbols folds by file", address, async (reader) => {
  await reader.page.fill("#search", "app+|no symbols");
  await reader.sees("tbody th span", /^app\+0x\w+$/);
  await reader.press("By file");
  await reader.sees("tbody tr", "app (no symbols) 0 ms 0.0%100 ms 1.0%");
  await reader.page.click("tbody tr");
  await reader.sees('[aria-label="Callees"] button', "compress 100.0%");
  await reader.samples("1,000");
});

visit("the timeline's edge can be dragged", address, async (reader) => {
  const { y } = await reader.bounds(".divider");
  await reader.page.mouse.move(600, y + 3);
  await reader.page.mouse.down();
  await reader.page.mouse.move(600, y - 40);
  await reader.page.mouse.up();
  await reader.page.locator('.timeline[style*="max-height"]').waitFor();
  assert.ok(Math.abs((await reader.bounds(".divider")).y - (y - 40)) < 2);
});

visit("the table sorts, searches, and leads to callers and callees", address, async (reader) => {
  await reader.press("Total");
  await reader.ranks("main", "handle", "serve");
  await reader.page.locator("tbody tr", { hasText: "handle" }).click();
  await reader.sees('[aria-label="Callers"] button', "serve 100.0%");
  await reader.sees('[aria-label="Callees"] button', "render 77.8% | script 22.2%");
  await reader.page.fill("#search", "LOAD_");
  await reader.sees("tbody th span", "load_model | load_config");
  await reader.sees("#found", "30.0%");
});

visit("the address holds the view, and Back undoes a step", address, async (reader) => {
  await reader.press(/^serve \d/, "Phases");
  await reader.press("request", "Activities");
  await reader.press("Inverted");
  await reader.page.fill("#search", "script");
  await reader.sees("#found", "25.0%");
  const link = reader.page.url();
  for (let steps = 0; steps < 3; steps++) await reader.page.goBack();
  await reader.samples(600);
  await reader.open(link);
  await reader.samples(400);
  await reader.sees("#found", "25.0%");
  await reader.sees('[aria-label="Direction"] [aria-pressed="true"]', "Inverted");
  await reader.open(`${address}#range=9_x&zoom=..%&process=0&sort=1&window=5_5`);
  await reader.sees(".flame .empty", "This selection holds no samples.");
});

visit("one phase can be compared with another", address, async (reader) => {
  await reader.press(/^load \d/, "Phases");
  await reader.press("Compare with…");
  await reader.sees('[role="status"]', "Now select what to compare it with.");
  await reader.samples(200);
  await reader.press(/^serve \d/, "Phases");
  await reader.samples("200 → 600");
  await reader.ranks("read", "render");
});

visit("a side with no samples is said to be so, and is not compared", address, async (reader) => {
  await reader.open(`${address}#compare=1&base.type=server&base.phase=load`);
  await reader.sees(".notice", /^No samples on this side: the baseline/);
  await reader.sees("td.more, td.less", "");
  await reader.open(`${address}#compare=1&type=server&phase=load`);
  await reader.sees(".notice", /^No samples on this side: the selection/);
});

visit("the keyboard does it all", address, async (reader) => {
  await reader.tabTo(".axis");
  await reader.keys("ArrowRight");
  await reader.sees(".chip", "time 1.00 s at 0 ms");
  await reader.keys("ArrowRight", "Shift+ArrowRight");
  await reader.sees(".chip", "time 1.50 s at 500 ms");
  await reader.keys("Escape");
  await reader.tabTo(".lane .name");
  await reader.keys("Enter");
  await reader.samples(750);
  await reader.tabTo('[aria-label="Activities"] button:has-text("request")');
  await reader.keys("Space");
  await reader.samples(400);
  await reader.tabTo(".scroller");
  await reader.keys("ArrowDown", "ArrowDown", "ArrowDown", "ArrowDown", "ArrowRight");
  await reader.sees(TOOLTIP, "script");
  await reader.keys("Enter");
  await reader.sees("aside h2", "script");
  await reader.tabTo("tbody button");
  await reader.keys("ArrowUp", "Enter");
  await reader.sees("aside h2", "render");
  await reader.keys("i", "/", "s", "c", "r", "i");
  await reader.sees("#found", "25.0%");
  await reader.sees('[aria-label="Direction"] [aria-pressed="true"]', "Inverted");
});

visit("it follows the system into the dark, and a button overrides", address, async (reader) => {
  const { page } = reader;
  const paperIs = (colour: string) =>
    page.waitForFunction((it) => getComputedStyle(document.body).backgroundColor === it, colour);
  const [light] = await reader.colourOf(1, 0.5);
  await page.emulateMedia({ colorScheme: "dark" });
  await paperIs("rgb(21, 24, 30)");
  assert.ok((await reader.colourOf(1, 0.5))[0] < light - 50);
  await reader.press("Light or dark");
  await paperIs("rgb(255, 255, 255)");
});
