// Keeps an async call's labels on the thread only while that call runs.

import { createHook, executionAsyncResource } from "node:async_hooks";

/** @typedef {{ apply(): void, revert(): void }} Label */
/** @typedef {Label[]} Labels Outermost first. A list is never changed. */

const LABELS = Symbol("phaseprof");
/** @type {Labels} */
const NONE = [];
let current = NONE;
/** Those of the callbacks that the present one has interrupted. @type {Labels[]} */
const interrupted = [];

/** @param {Labels} next */
function switchTo(next) {
  if (next === current) return;
  // An inner value hides an outer one of its name, so all are put on anew.
  for (const label of current) label.revert();
  for (const label of next) label.apply();
  current = next;
}

/** @param {object} resource */
const holder = (resource) => /** @type {{ [LABELS]?: Labels }} */ (resource);

const hook = createHook({
  init(_id, _type, _trigger, resource) {
    holder(resource)[LABELS] = current;
  },
  before() {
    interrupted.push(current);
    switchTo(holder(executionAsyncResource())[LABELS] ?? NONE);
  },
  after() {
    switchTo(interrupted.pop() ?? NONE);
  },
});

/**
 * @template Result
 * @param {Label} label
 * @param {() => Result} body
 * @returns {Result}
 */
export function within(label, body) {
  hook.enable();
  const outer = current;
  switchTo([...outer, label]);
  try {
    return body();
  } finally {
    switchTo(outer);
  }
}
