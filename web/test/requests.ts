// Requests and waits. `requests` in tests/src/shop.rs says what the recording holds.

import type { Reader } from "./browser";
import { visit } from "./suite";

/** A file's page, or a collector's. */
const [address] = process.argv.slice(2);

async function select(reader: Reader, fields: Record<string, string>) {
  await reader.press("Requests…");
  const form = reader.page.locator("form.requests");
  for (const [label, text] of Object.entries(fields)) await form.getByLabel(label).fill(text);
  await reader.page.keyboard.press("Enter");
  await form.waitFor({ state: "detached" });
}

visit("requests are selected by their length, and the link keeps them", address, async (reader) => {
  await reader.samples(139);
  await select(reader, { "During the marker": "request" });
  await reader.samples(129);
  for (const length of ["100ms", "p99.5"]) {
    await select(reader, { "Slower than": length });
    await reader.samples(30);
    await reader.ranks("rebuild");
  }
  await reader.page.reload();
  await reader.samples(30);
  await reader.press(/^during/);
  await reader.samples(139);
});

visit("requests are selected by their trace and their value", address, async (reader) => {
  await select(reader, { Value: "tenant=1" });
  await reader.samples(50);
  await select(reader, { "Trace id": "3" });
  await reader.samples(1, "sample");
});

visit("idle waits stand apart, and a lock's holder is named", address, async (reader) => {
  await reader.press("Off-CPU");
  await reader.sees("#weight, #idle", "200 ms waiting | 5.00 s idle");
  await reader.ranks("[mutex, held by refresh]");
  await reader.press(/^Idle/);
  await reader.sees("#weight", "5.00 s idle");
});
