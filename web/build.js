// Bundles the page into one file inside profiler-report, so that building the binary needs no Node.
// With --check, it fails where that file is stale.

import { createHash } from "node:crypto";
import { readFileSync, writeFileSync } from "node:fs";
import { buildSync } from "esbuild";

const output = "../profiler-report/src/page/page.html";

/** @param {string} entry */
function bundle(entry) {
  const options = {
    bundle: true,
    minify: true,
    write: false,
    target: ["chrome114", "firefox125", "safari17.2"],
  };
  return (
    buildSync({ ...options, entryPoints: [entry], loader: { ".svg": "dataurl" } }).outputFiles?.[0]
      .text ?? ""
  );
}

/** @param {string} text */
const hash = (text) => `'sha256-${createHash("sha256").update(text).digest("base64")}'`;

const [script, style] = [bundle("src/main.tsx"), bundle("src/style.css")];
const policy = [
  "default-src 'none'",
  `script-src ${hash(script)}`,
  `style-src ${hash(style)}`,
  "img-src data:",
  "connect-src 'self'",
  "base-uri 'none'",
  "form-action 'none'",
].join("; ");
const icon = encodeURIComponent(readFileSync("src/icon.svg", "utf8").trim());
const licence = readFileSync("node_modules/preact/LICENSE", "utf8").trim();

const page = `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="${policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>phaseprof</title>
<link rel="icon" href="data:image/svg+xml,${icon}">
<style>${style}</style>
<div id="page"></div>
<noscript>This page needs JavaScript.</noscript>
<script id="document" type="text/plain">@DOCUMENT@</script>
<script>${script}</script>
<!-- Built from phaseprof's web/ folder. It holds Preact, under this licence:
${licence}
-->
`;

if (!process.argv.includes("--check")) {
  writeFileSync(output, page);
} else if (readFileSync(output, "utf8") !== page) {
  console.error(`${output} is stale: run \`npm ci && npm run build\` in web/`);
  process.exit(1);
}
