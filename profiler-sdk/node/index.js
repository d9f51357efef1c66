// Tell phaseprof what your program is doing, and its samples will say so.
//
// No call waits for a profiler or needs one. A scope labels its body, and all that the body leaves to be
// done later: what follows an `await`, and callbacks.

import { createRequire } from "node:module";
import { within } from "./tasks.js";

/** @typedef {(...words: (bigint | string | Buffer)[]) => bigint} Call */
/** @type {unknown} */
const addon = createRequire(import.meta.url)("./build/Release/phaseprof.node");
const native = /** @type {Record<string, Call>} */ (addon);

/** @type {Map<string, bigint>} */
const names = new Map();

/** @param {string} text */
function intern(text) {
  const name = names.get(text) ?? native.intern(text);
  // The library's table is bounded, and gives 0 once it is full.
  if (name !== 0n) names.set(text, name);
  return name;
}

/**
 * Declares what kind of process this is, such as `worker`.
 * @param {string} type
 */
export function setProcessType(type) {
  native.setProcessType(type);
}

/**
 * Declares what kind of thread this is, such as `io`.
 * @param {string} type
 */
export function setThreadType(type) {
  native.setThreadType(type);
}

/**
 * Describes the whole process. A later value replaces an earlier one.
 * @param {string} key
 * @param {string} value
 */
export function setAttribute(key, value) {
  native.setAttribute(key, value);
}

/**
 * Says that the process has reached a milestone. A repeat is ignored.
 * @param {string} name
 */
export function phase(name) {
  native.phase(intern(name));
}

/**
 * Records this instant.
 * @param {string} name
 */
export function mark(name) {
  native.mark(intern(name));
}

/**
 * Runs the body in an activity.
 * @template Result
 * @param {string} name
 * @param {() => Result} body
 * @returns {Result}
 */
export function activity(name, body) {
  const id = intern(name);
  return within({ apply: () => native.begin(id), revert: () => native.end(id) }, body);
}

/**
 * Runs the body with a named integer.
 * @template Result
 * @param {string} name
 * @param {number | bigint} integer
 * @param {() => Result} body
 * @returns {Result}
 */
export function value(name, integer, body) {
  const [id, word] = [intern(name), BigInt(integer)];
  if (word !== BigInt.asIntN(64, word)) throw new RangeError(`${word} does not fit 64 bits`);
  return within(
    { apply: () => native.setValue(id, word), revert: () => native.clearValue(id) },
    body,
  );
}

/**
 * Runs the body with the ids of a trace and a span, of 32 and 16 hex digits.
 * @template Result
 * @param {string} traceId
 * @param {string} spanId
 * @param {() => Result} body
 * @returns {Result}
 */
export function span(traceId, spanId, body) {
  const ids = Buffer.from(traceId + spanId, "hex");
  if (traceId.length !== 32 || ids.length !== 24) {
    throw new RangeError("a trace id has 32 hex digits, and a span id 16");
  }
  return within({ apply: () => native.setSpan(ids), revert: () => native.clearSpan() }, body);
}

/**
 * Records a marker from now until the body has returned, or its promise has settled. The samples
 * during it are the body's alone.
 * @template Result
 * @param {string} name
 * @param {() => Result} body
 * @returns {Result}
 */
export function interval(name, body) {
  const [key, start] = [`phaseprof.task/${name}`, native.now()];
  const end = () => void native.markSince(intern(key), start);
  /** @type {Result | undefined} */
  let result;
  try {
    result = value(key, start, body);
  } finally {
    if (!(result instanceof Promise)) end();
  }
  return result instanceof Promise ? /** @type {Result} */ (result.finally(end)) : result;
}
