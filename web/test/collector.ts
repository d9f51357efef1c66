// The collector's page. tests/tests/collector/page.rs says what the collector holds.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import type { Reader } from "./browser";
import { visit } from "./suite";

const [address, hostile, batch] = process.argv.slice(2);

const picker = ({ page }: Reader, side: string, name: string) =>
  page.locator(`.pickers[aria-label="${side}"]`).getByLabel(name, { exact: true });

visit("the pickers choose time, host, type, phase and attribute", address, async (reader) => {
  const pick = (name: string, value: string) =>
    picker(reader, "Selection", name).selectOption(value);
  await reader.samples("4,900");
  await pick("Time", "1h");
  await reader.samples("6,900");
  await pick("Host", "db1");
  await reader.samples("4,000");
  await pick("Type", "worker");
  await pick("Phase", "serve");
  await reader.samples("2,400");
  await pick("In, before or after", "before");
  await reader.samples("1,600");
  await reader.ranks("parse");
  await pick("Attribute", "version=1.5");
  await reader.sees(".empty", /^No samples match/);
  await reader.page.goBack();
  await reader.samples("1,600");
});

visit(
  "lanes filter, and dragging over time asks for that time",
  `${address}?since=1h`,
  async (reader) => {
    await reader.press(/^worker/, /^Lane worker/);
    await reader.samples("6,400");
    await reader.drag(0.001, 0.7);
    await reader.samples("2,000");
    assert.match(reader.page.url(), /since=20.*until=20/);
  },
);

visit("lanes can be an attribute's values, which open into types", address, async (reader) => {
  await picker(reader, "Selection", "Lanes").selectOption("version");
  await reader.press(/^1\.5/, /^Lane 1\.5/);
  await reader.samples("2,400");
  await reader.page.reload();
  await reader.sees(".selection .chip", "version 1.5");
  await reader.press(/^Compare$/);
  await picker(reader, "Selection", "Attribute").selectOption("version=1.4");
  await reader.samples("2,400 → 2,000");
});

visit("two selections are compared, and the link shows the same", address, async (reader) => {
  await picker(reader, "Selection", "Attribute").selectOption("version=1.4");
  await reader.press(/^Compare$/);
  await picker(reader, "Selection", "Attribute").selectOption("version=1.5");
  await reader.samples("2,000 → 2,400");
  await reader.ranks("render", "compress");
  await reader.press("Inverted");
  await reader.page.context().grantPermissions(["clipboard-read", "clipboard-write"]);
  await reader.press("Copy link");
  await reader.sees("nav .actions", /Copied/);
  const link = await reader.page.evaluate(() => navigator.clipboard.readText());
  assert.doesNotMatch(link, /since=15m/);
  await reader.open(link);
  await reader.samples("2,000 → 2,400");
  await reader.sees('[aria-label="Direction"] [aria-pressed="true"]', "Inverted");
  await reader.press("Swap");
  await reader.samples("2,400 → 2,000");
});

visit("there is one way to compare, and it takes what was clicked", address, async (reader) => {
  await reader.press(/^load \d/, "Phases");
  await reader.samples("1,600");
  await reader.sees('button:has-text("Compare")', "Compare");
  await reader.press("Compare");
  await reader.sees(".notice", /^Both sides are the same/);
  await reader.samples("1,600");
  await picker(reader, "Selection", "Phase").selectOption("serve");
  await reader.samples("1,600 → 2,800");
  await reader.sees('button:has-text("Compare")', "");
  await picker(reader, "Baseline", "Host").selectOption(hostile);
  await reader.sees(".notice", /^No samples on this side: the baseline/);
  await reader.page.setViewportSize({ width: 360, height: 700 });
  assert.deepEqual(await reader.outOfSight(), []);
});

visit("hangs have a switch", address, async (reader) => {
  await reader.press("Hangs");
  await reader.samples(40);
  await reader.ranks("spin_lock");
  await reader.press(/^CPU$/);
  await reader.samples("4,900");
});

visit(
  "typing a time asks once",
  `${address}?since=2020-01-01T12:00:00Z&until=0s`,
  async (reader) => {
    await reader.samples("6,900");
    const asked: string[] = [];
    reader.page.on("request", (it) => it.url().includes("v1/page") && asked.push(it.url()));
    await picker(reader, "Selection", "Since").focus();
    await reader.keys(..."03042021");
    await reader.keys("Enter");
    await reader.page.waitForURL(/since=2021-0/);
    await reader.page.locator('nav[aria-busy="false"]').waitFor();
    await reader.press("Inverted");
    assert.equal(asked.length, 1);
  },
);

visit("a repeated filter keeps every value", `${address}?host=db1&host=db2`, async (reader) => {
  await reader.samples("4,400");
  await reader.press(/^host db2/);
  await reader.samples("2,000");
});

visit("the pickers work by keyboard", address, async (reader) => {
  await reader.sees('select[aria-label="Host"] option', /db2/);
  await reader.tabTo('select[aria-label="Host"]');
  await reader.keys("End");
  await reader.samples("2,400");
  const phase = 'select[aria-label="Phase"]';
  await reader.tabTo(phase);
  const place = await reader.bounds(phase);
  await reader.keys("End");
  await reader.samples("1,600");
  assert.deepEqual(await reader.bounds(`${phase}:focus`), place);
});

visit("names stay text in pickers and in queries", address, async (reader) => {
  for (const name of ["Host", "Type", "Thread", "Phase"]) {
    await picker(reader, "Selection", name).selectOption(hostile);
  }
  await reader.open(reader.page.url());
  await reader.samples(500);
  await reader.ranks(hostile);
  assert.equal(await reader.page.locator("img").count(), 0);
});

visit("a filter that is refused is explained", address, async (reader) => {
  await reader.open(`${address}?since=${encodeURIComponent(hostile)}`);
  await reader.sees('[role="alert"]', /is not a time/);
  assert.equal(await reader.page.locator("img").count(), 0);
  assert.ok(reader.trouble.splice(0).every((line) => line.includes("400")));
});

visit("another site's page can neither read nor write", address, async (reader) => {
  const site = createServer((_, answer) => answer.end("<header>Another site</header>"));
  await once(site.listen(0, "127.0.0.1").unref(), "listening");
  await reader.open(`http://127.0.0.1:${(site.address() as AddressInfo).port}/`);
  const outcomes = await reader.page.evaluate(
    async ([collector, bytes]) => {
      const upload = { method: "POST", body: new Uint8Array(JSON.parse(bytes) as number[]) };
      const headers = { "content-type": "application/x-protobuf", "content-encoding": "zstd" };
      const requests = await Promise.allSettled([
        fetch(`${collector}v1/labels`),
        fetch(`${collector}v1/batches`, { mode: "no-cors" }),
        fetch(`${collector}v1/batches`, { ...upload, headers }),
        fetch(`${collector}v1/batches`, { ...upload, mode: "no-cors" }),
      ]);
      return requests.map(({ status }) => status);
    },
    [address, batch],
  );
  assert.deepEqual(outcomes, ["rejected", "rejected", "rejected", "rejected"]);
  await reader.open(address);
  await reader.samples("4,900");
  site.close().closeAllConnections();
  // The browser reports each refusal on its console.
  reader.trouble.length = 0;
});
