// Memory. `window` in tests/tests/memory/reading.rs says what the recording holds.

import { visit } from "./suite";

const [file, collector] = process.argv.slice(2);

visit("a range shows the level at its end", file, async (reader) => {
  await reader.sees("#weight", "140 MiB resident");
  await reader.ranks("keep");
  await reader.page.goto(`${file}#range=1000_15000`);
  await reader.sees("#weight", "117 MiB resident");
});

visit("a collector's page switches between time and memory", collector, async (reader) => {
  await reader.samples(120);
  await reader.page.getByLabel("Kind").selectOption("resident");
  await reader.sees("#weight", "140 MiB resident");
  await reader.page.getByLabel("Kind").selectOption("allocated");
  await reader.sees("#weight", "600 MiB allocated");
});
