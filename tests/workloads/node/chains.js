// Runs the cases that its arguments name, and prints for each when it ran, and the callers of `work`.
const { Worker, isMainThread, workerData } = require("node:worker_threads");
const { writeSync } = require("node:fs");

const NANOS = BigInt(process.env.MILLIS ?? 600) * 1_000_000n;
let [tells, callers, sink] = [false, [], 0];

function work(x) {
  if (tells) callers = stack();
  for (let i = 0; i < 600; i++) x = (x * 31 + (x >>> 7)) | 0;
  return x;
}

function stack() {
  [Error.stackTraceLimit, Error.prepareStackTrace] = [Infinity, (_, sites) => sites];
  const sites = new Error().stack.slice(2).filter((it) => !it.isAsync() && /^(\/|node:)/.test(it.getFileName()));
  return sites.map((it) => [it.getFunctionName(), it.getFileName(), it.getLineNumber()]);
}

function größe(x) { return work(x) + 1; }
function middle(x) {
  x += 2;
  return größe(x) + 1;
}
function outer(x) { return middle(x) + 1; }

class Cart {
  constructor(x) { this.total = this.checkout(x); }
  checkout(x) { return this.size + outer(x); }
  get size() { return 1; }
}

function deep(x, depth) { return depth === 0 ? outer(x) : deep(x, depth - 1) + 1; }
function* prices(x) { yield outer(x); }
function thrower(x) { throw outer(x); }

const TEXT = "ab".repeat(2000);
const kept = new Array(100_000).fill(null);
// (func (export "run") (param i32) (result i32)): counts down from 3,000, and then calls its import.
const WASM = "0061736d0100000001060160017f017f020701016d01660000030201000707010372756e00010a1b011901017f41b81721010340200141016b22010d000b200010000b";
const wasm = () => new WebAssembly.Instance(new WebAssembly.Module(Buffer.from(WASM, "hex")), { m: { f: outer } }).exports.run;

const CASES = {
  plain: () => outer,
  constructed: () => (x) => new Cart(x).total,
  deep: () => (x) => deep(x, 200),
  sorted: () => (x) => [x, 3].sort((a, b) => outer(a + b))[0],
  generated: () => (x) => [...prices(x)][0],
  thrown: () => (x) => { try { thrower(x); } catch (value) { return value; } },
  matched: () => (x) => outer(x + /(a|b)*c/y.test(TEXT)),
  wasm: () => { const run = wasm(); return (x) => run(x); },
  native: () => { const { viaNative } = require(process.env.ADD_ON); return (x) => viaNative(outer, x); },
  // New closures are the first objects that the collector moves.
  allocating: () => (x) => {
    const young = (y) => {
      for (let i = 0; i < 30; i++) kept[(y = (y * 1103515245 + 12345) >>> 1) % kept.length] = { y, list: [i] };
      return outer(y);
    };
    return young(x);
  },
};

function measure(name, body) {
  const start = process.hrtime.bigint();
  let end = start;
  for (let isLast = false; !isLast; ) {
    if ((isLast = end - start > NANOS)) tells = true;
    else end = process.hrtime.bigint();
    for (let i = 0; i < 20; i++) sink = body(sink & 0xffff);
  }
  tells = false;
  writeSync(1, `{"case": "${name}", "pid": ${process.pid}, "start_ns": ${start}, "end_ns": ${end}, "callers": ${JSON.stringify(callers)}}\n`);
}

// The profiler gets to know the runtime meanwhile.
if (isMainThread) while (performance.now() < 1200);
if (!isMainThread) measure(workerData, outer);
else for (const name of process.argv.slice(2)) {
  if (name === "worker") new Worker(__filename, { workerData: name });
  else if (name === "waiting") measure(name, (x) => (Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 10), outer(x)));
  else measure(name, CASES[name]());
}
