// Three async calls take turns.

import { setTimeout as pause } from "node:timers/promises";
import * as phaseprof from "phaseprof";

function spin() {
  let sum = 0;
  for (const end = performance.now() + 2; performance.now() < end; ) {
    for (let turn = 0; turn < 10000; turn++) sum += turn;
  }
  return sum;
}

function first() {
  return spin() + 1;
}

function second() {
  return spin() + 2;
}

function neither() {
  return spin() + 3;
}

async function turns(work) {
  for (let turn = 0; turn < 100; turn++) {
    work();
    await (turn % 2 ? pause(1) : null);
  }
}

function labelled(work, number) {
  const ids = [32, 16].map((digits) => String(number).padStart(digits, "0"));
  const body = () => {
    phaseprof.value("number", 9, () => {});
    return phaseprof.span(...ids, () => turns(work));
  };
  return phaseprof.interval(work.name, () =>
    phaseprof.activity(work.name, () => phaseprof.value("number", number, body)),
  );
}

phaseprof.setAttribute("version", "1.4");
phaseprof.phase("serve");
phaseprof.mark("ready");
await pause(600);
await Promise.all([labelled(first, 1), labelled(second, 2), turns(neither)]);
