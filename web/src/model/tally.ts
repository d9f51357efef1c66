import { isWaiting, type Measure, type Samples } from "./document";
import type { Profile } from "./profile";
import { takenRequests } from "./requests";
import { keyOf, partIn, takes, type Range, type Selection } from "./selection";
import type { CallTree } from "./tree";

/** One column of the selected rows, added up. */
export interface Sums {
  /** By leaf of the call tree: its own amount, and that of all the leaves before it. */
  leafSelf: Float64Array;
  sums: Float64Array;
  /** By function. */
  self: Float64Array;
  total: Float64Array;
}

/** The samples of one selection, added up. Weights are milliseconds. */
export interface Tally extends Sums {
  weight: number;
  count: number;
  /** How much of each row is selected, from 0 to 1. */
  parts: Float64Array;
  /** What a time range cut through: samples that were recorded with no times, or others. */
  estimate?: "unordered" | "ordered";
  /** Samples by how their stacks ended. */
  stackEnds: Map<string, number>;
}

/** Many clicks go back to a selection that was shown a moment ago. */
const TALLIES_KEPT = 6;

export function tally(
  profile: Profile,
  selection: Selection,
  measure: Measure,
  baseline = false,
): Tally {
  const { tallies } = profile;
  const key = [keyOf(selection), measure, baseline].join();
  const made = tallies.get(key) ?? makeTally(profile, selection, measure, baseline);
  tallies.delete(key);
  tallies.set(key, made);
  if (tallies.size > TALLIES_KEPT) tallies.delete([...tallies.keys()][0]);
  return made;
}

function makeTally(
  profile: Profile,
  selection: Selection,
  measure: Measure,
  baseline: boolean,
): Tally {
  const { contexts, calls, samples } = profile;
  const { range } = selection;
  const taken = contexts.map(
    (context) =>
      context.measure === measure &&
      context.baseline === baseline &&
      takes(profile, selection, context),
  );
  const requests = takenRequests(profile, selection);
  const parts = partsOf(samples, Uint8Array.from(taken, Number), requests, range);
  if (range && isWaiting(measure)) limitWaits(profile, parts, range);
  const [counts, isCut] = countRows(samples, parts, contexts.length);

  const stackEnds = new Map<string, number>();
  let count = 0;
  contexts.forEach(({ stack_end }, index) => {
    if (counts[index] === 0) return;
    stackEnds.set(stack_end, (stackEnds.get(stack_end) ?? 0) + counts[index]);
    count += counts[index];
  });
  const cut = contexts.filter((_, index) => isCut[index]);
  const isUnordered = cut.some(({ ordered }) => !ordered);
  const estimate = isUnordered ? "unordered" : cut.length > 0 ? "ordered" : undefined;
  const weights = sumUp(calls, parts, samples.weight);
  const weight = weights.sums[calls.leaves.length];
  return { ...weights, weight, count, parts, estimate, stackEnds };
}

// Each long loop is a function of its own, so that it is compiled once and stays so.

function partsOf(
  samples: Samples,
  taken: Uint8Array,
  requests: Uint8Array,
  range: Range | undefined,
): Float64Array {
  const parts = new Float64Array(samples.context.length);
  for (let row = 0; row < parts.length; row++) {
    parts[row] =
      taken[samples.context[row]] * requests[samples.request[row]] * partIn(samples, row, range);
  }
  return parts;
}

/**
 * Where waits are frequent, one is recorded for several and weighs as much as all of them. That is
 * right on average, but in a short range it can come to more time than the thread had.
 */
function limitWaits({ samples, contexts, threads }: Profile, parts: Float64Array, range: Range) {
  const waited = new Float64Array(threads.length);
  samples.context.forEach((index, row) => {
    const { thread, measure } = contexts[index];
    if (isWaiting(measure)) waited[thread] += samples.weight[row] * partIn(samples, row, range);
  });
  const length = range[1] - range[0];
  samples.context.forEach((index, row) => {
    const { thread } = contexts[index];
    const isOne = threads[thread].tid !== null;
    if (isOne && waited[thread] > length) parts[row] *= length / waited[thread];
  });
}

/** By context: its samples, and whether one of its rows was taken in part. */
function countRows({ context, count }: Samples, parts: Float64Array, contexts: number) {
  const [counts, isCut] = [new Float64Array(contexts), new Uint8Array(contexts)];
  for (let row = 0; row < parts.length; row++) {
    counts[context[row]] += parts[row] * count[row];
    if (parts[row] > 0 && parts[row] < 0.999) isCut[context[row]] = 1;
  }
  return [counts, isCut] as const;
}

export function sumUp(calls: CallTree, parts: Float64Array, column: number[]): Sums {
  const leafSelf = sumRows(calls, parts, column);
  const { sums, self } = sumLeaves(calls, leafSelf);
  return { leafSelf, sums, self, total: sumFunctions(calls, sums) };
}

function sumRows({ leaves, leafOfRow }: CallTree, parts: Float64Array, column: number[]) {
  const leafSelf = new Float64Array(leaves.length);
  for (let row = 0; row < parts.length; row++) leafSelf[leafOfRow[row]] += parts[row] * column[row];
  return leafSelf;
}

function sumLeaves({ leaves, fn, functionCount }: CallTree, leafSelf: Float64Array) {
  const sums = new Float64Array(leaves.length + 1);
  const self = new Float64Array(functionCount);
  const result = { sums, self };
  for (let leaf = 0; leaf < leaves.length; leaf++) {
    sums[leaf + 1] = sums[leaf] + leafSelf[leaf];
    if (leaves[leaf] !== 0) self[fn[leaves[leaf]]] += leafSelf[leaf];
  }
  return result;
}

/** Passing over empty branches would be slower, since each step would wait for the one before. */
function sumFunctions(calls: CallTree, sums: Float64Array): Float64Array {
  const total = new Float64Array(calls.functionCount);
  // In pieces, so that the loop is compiled as a whole function before most of it has run.
  for (let from = 1; from < calls.size; from += NODES_A_PIECE) {
    sumPiece(calls, sums, total, from, Math.min(from + NODES_A_PIECE, calls.size));
  }
  return total;
}

const NODES_A_PIECE = 4096;

function sumPiece(
  calls: CallTree,
  sums: Float64Array,
  total: Float64Array,
  from: number,
  to: number,
) {
  const { fn, outermost, leavesBefore, leavesThrough } = calls;
  for (let node = from; node < to; node++) {
    total[fn[node]] += (sums[leavesThrough[node]] - sums[leavesBefore[node]]) * outermost[node];
  }
}

/** Whole stacks among those that have a user part, or nothing where none has. */
export function wholeShare({ count, stackEnds }: Tally): number | undefined {
  const walked = count - (stackEnds.get("no_user_stack") ?? 0);
  return walked > 1e-9 ? (stackEnds.get("root") ?? 0) / walked : undefined;
}

/** Weight by function, of a function's direct callers and callees. Recursion counts once. */
export function neighbours({ calls }: Profile, { sums }: Tally, fn: number) {
  const side = () => ({ weights: new Map<number, number>(), until: new Map<number, number>() });
  const [callers, callees] = [side(), side()];
  const add = ({ weights, until }: typeof callers, other: number, node: number) => {
    const total = calls.total(node, sums);
    if (total === 0 || node < (until.get(other) ?? 0)) return;
    until.set(other, calls.end[node]);
    weights.set(other, (weights.get(other) ?? 0) + total);
  };
  const calleeNodes = [];
  for (let node = calls.fn.indexOf(fn, 1); node > 0; node = calls.fn.indexOf(fn, node + 1)) {
    if (calls.total(node, sums) === 0) continue;
    if (calls.parent[node] !== 0) add(callers, calls.fn[calls.parent[node]], node);
    for (let child = node + 1; child < calls.end[node]; child = calls.end[child])
      calleeNodes.push(child);
  }
  for (const node of new Int32Array(calleeNodes).sort()) add(callees, calls.fn[node], node);
  return { callers: callers.weights, callees: callees.weights };
}
