import type { Measure } from "./document";
import type { Profile } from "./profile";
import { partIn, takes, type Range, type Selection } from "./selection";
import type { CallTree } from "./tree";

/** The samples of one selection, added up. Weights are milliseconds. */
export interface Tally {
  weight: number;
  count: number;
  /** Whether a time range cut through rows that have no exact times. */
  estimated: boolean;
  /** Samples by how their stacks ended. */
  stackEnds: Map<string, number>;
  /** By leaf of the call tree: its own weight, and that of all the leaves before it. */
  leafSelf: Float64Array;
  sums: Float64Array;
  /** By function. */
  self: Float64Array;
  total: Float64Array;
}

export function tally(
  profile: Profile,
  selection: Selection,
  measure: Measure,
  baseline = false,
): Tally {
  const { contexts, calls } = profile;
  const taken = contexts.map(
    (context) =>
      context.measure === measure &&
      context.baseline === baseline &&
      takes(profile, selection, context),
  );
  const [leafSelf, counts] = [calls.leaves, contexts].map(({ length }) => new Float64Array(length));
  const estimated = addRows(
    profile,
    Uint8Array.from(taken, Number),
    selection.range,
    leafSelf,
    counts,
  );

  const stackEnds = new Map<string, number>();
  let count = 0;
  contexts.forEach(({ stack_end }, index) => {
    if (counts[index] === 0) return;
    stackEnds.set(stack_end, (stackEnds.get(stack_end) ?? 0) + counts[index]);
    count += counts[index];
  });
  const { sums, self } = sumLeaves(calls, leafSelf);
  const [total, weight] = [sumFunctions(calls, sums), sums[leafSelf.length]];
  return { weight, count, estimated, stackEnds, leafSelf, sums, self, total };
}

// Each long loop is a function of its own, so that it is compiled once and stays so.

/** Says whether a row was taken in part. */
function addRows(
  { samples, calls }: Profile,
  taken: Uint8Array,
  range: Range | undefined,
  leafSelf: Float64Array,
  counts: Float64Array,
): boolean {
  const { context, weight, count } = samples;
  let estimated = false;
  for (let row = 0; row < context.length; row++) {
    const part = taken[context[row]] * partIn(samples, row, range);
    estimated ||= part > 0 && part < 0.999;
    leafSelf[calls.leafOfRow[row]] += part * weight[row];
    counts[context[row]] += part * count[row];
  }
  return estimated;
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
  const { size, fn, outermost, leavesBefore, leavesThrough } = calls;
  const total = new Float64Array(calls.functionCount);
  for (let node = 1; node < size; node++) {
    total[fn[node]] += (sums[leavesThrough[node]] - sums[leavesBefore[node]]) * outermost[node];
  }
  return total;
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
