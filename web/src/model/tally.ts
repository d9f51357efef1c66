import type { Measure } from "./document";
import type { Profile } from "./profile";
import { partIn, takes, type Selection } from "./selection";

/** The samples of one selection, added up. Weights are milliseconds. */
export interface Tally {
  weight: number;
  count: number;
  /** Whether a time range cut through rows that have no exact times. */
  estimated: boolean;
  /** Samples by how their stacks ended. */
  stackEnds: Map<string, number>;
  nodeSelf: Float64Array;
  nodeTotal: Float64Array;
  self: Float64Array;
  total: Float64Array;
}

export function tally(
  profile: Profile,
  selection: Selection,
  measure: Measure,
  baseline = false,
): Tally {
  const { samples, contexts, calls } = profile;
  const taken = contexts.map(
    (context) =>
      context.measure === measure &&
      context.baseline === baseline &&
      takes(profile, selection, context),
  );
  const nodeSelf = new Float64Array(calls.size);
  const counts = new Float64Array(contexts.length);
  let estimated = false;
  for (let row = 0; row < samples.node.length; row++) {
    const context = samples.context[row];
    if (!taken[context]) continue;
    const part = partIn(samples, row, selection.range);
    estimated ||= part > 0 && part < 0.999;
    nodeSelf[samples.node[row]] += part * samples.weight[row];
    counts[context] += part * samples.count[row];
  }

  const stackEnds = new Map<string, number>();
  let count = 0;
  contexts.forEach(({ stack_end }, index) => {
    if (counts[index] === 0) return;
    stackEnds.set(stack_end, (stackEnds.get(stack_end) ?? 0) + counts[index]);
    count += counts[index];
  });
  const sums = sumUp(profile, nodeSelf);
  return { ...sums, weight: sums.nodeTotal[0], count, estimated, stackEnds, nodeSelf };
}

function sumUp({ calls, functions }: Profile, nodeSelf: Float64Array) {
  const { fn, parent, outermost } = calls;
  const nodeTotal = nodeSelf.slice();
  const self = new Float64Array(functions.name.length);
  const total = new Float64Array(functions.name.length);
  for (let node = calls.size - 1; node > 0; node--) {
    const weight = nodeTotal[node];
    if (weight === 0) continue;
    nodeTotal[parent[node]] += weight;
    self[fn[node]] += nodeSelf[node];
    if (outermost[node]) total[fn[node]] += weight;
  }
  return { nodeTotal, self, total };
}

/** Whole stacks among those that have a user part, or nothing where none has. */
export function wholeShare({ count, stackEnds }: Tally): number | undefined {
  const walked = count - (stackEnds.get("no_user_stack") ?? 0);
  return walked > 1e-9 ? (stackEnds.get("root") ?? 0) / walked : undefined;
}

/** Weight by function, of a function's direct callers and callees. Recursion counts once. */
export function neighbours({ calls }: Profile, { nodeTotal }: Tally, fn: number) {
  const side = () => ({ weights: new Map<number, number>(), until: new Map<number, number>() });
  const [callers, callees] = [side(), side()];
  const add = ({ weights, until }: typeof callers, other: number, node: number) => {
    if (nodeTotal[node] === 0 || node < (until.get(other) ?? 0)) return;
    until.set(other, calls.end[node]);
    weights.set(other, (weights.get(other) ?? 0) + nodeTotal[node]);
  };
  const calleeNodes = [];
  for (let node = calls.fn.indexOf(fn, 1); node > 0; node = calls.fn.indexOf(fn, node + 1)) {
    if (nodeTotal[node] === 0) continue;
    if (calls.parent[node] !== 0) add(callers, calls.fn[calls.parent[node]], node);
    for (let child = node + 1; child < calls.end[node]; child = calls.end[child])
      calleeNodes.push(child);
  }
  for (const node of new Int32Array(calleeNodes).sort()) add(callees, calls.fn[node], node);
  return { callers: callers.weights, callees: callees.weights };
}
