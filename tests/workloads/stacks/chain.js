function jsInner(turns) {
  let sum = 0;
  for (let turn = 0; turn < turns; turn++) sum = (sum * 31 + turn) | 0;
  return sum;
}

function jsOuter(turns) {
  return jsInner(turns) + 1;
}

function jsMain(ms) {
  const start = process.cpuUsage();
  while (process.cpuUsage(start).user < ms * 1000) jsOuter(3000000);
}

jsMain(100);
const start = process.hrtime.bigint();
jsMain(300);
console.log(`measured ${start} ${process.hrtime.bigint()}`);
