// Makes, runs and drops functions that differ only in their names, so that they share addresses.
let sink = 0;

function run(name) {
  const made = new Function(`return function ${name}(x) {
    for (let i = 0; i < 50; i++) x = (x * 31 + (x >>> 7)) | 0;
    return x;
  }`)();
  const start = process.hrtime.bigint();
  while (process.hrtime.bigint() - start < 30_000_000n) for (let i = 0; i < 20; i++) sink = made(sink);
  console.log(`{"case": "${name}", "pid": ${process.pid}, "start_ns": ${start}, "end_ns": ${process.hrtime.bigint()}}`);
}

for (let number = 100; number < 190; number++) {
  run(`Gen${number}`);
  gc();
}
