// The call tree as the flame graph walks it, from either end, only as far as it draws.

import type { Comparison } from "../model/comparison";
import type { Tally } from "../model/tally";
import type { CallTree } from "../model/tree";

export const ROOT = -1;

export interface Branch {
  fn: number;
  inlined: boolean;
  now: number;
  /** The weight in the baseline. */
  before: number;
  /** In a comparison, both sides together, so that code which is gone is still seen. */
  size: number;
  children(isWanted: Wanted): Children;
}

type Wanted = (fn: number, size: number) => boolean;

interface Children {
  wanted: Branch[];
  /** The size of all the others. */
  rest: number;
}

function sides(current: Tally, comparison: Comparison | undefined) {
  const baseline = comparison?.baseline;
  return { current, baseline, factor: comparison?.factor ?? 0 };
}

export function topDown(calls: CallTree, tally: Tally, comparison?: Comparison): Branch {
  const { current, baseline, factor } = sides(tally, comparison);
  const beforeOf = (node: number) => (baseline ? calls.total(node, baseline.sums) : 0);
  const branch = (node: number): Branch => {
    const [now, before] = [calls.total(node, current.sums), beforeOf(node)];
    return {
      fn: node === 0 ? ROOT : calls.fn[node],
      inlined: calls.inlined[node] === 1,
      now,
      before,
      size: now + before * factor,
      children(isWanted) {
        const wanted = [];
        let rest = 0;
        for (let child = node + 1; child < calls.end[node]; child = calls.end[child]) {
          const size = calls.total(child, current.sums) + beforeOf(child) * factor;
          if (size > 0 && isWanted(calls.fn[child], size)) wanted.push(branch(child));
          else rest += size;
        }
        return { wanted, rest };
      },
    };
  };
  return branch(0);
}

/**
 * Stacks that agree from their leaves up to here, as a range of `pairs`. Each is its leaf's number, and then
 * its next node towards the root.
 */
interface Group {
  pairs: Int32Array;
  start: number;
  end: number;
}

export function inverted(calls: CallTree, tally: Tally, comparison?: Comparison): Branch {
  const { current, baseline, factor } = sides(tally, comparison);
  const { fn: fns, parent, inlined, functionCount, leaves } = calls;
  const all: Group = { pairs: new Int32Array(2 * leaves.length), start: 0, end: 0 };
  for (let stack = 0; stack < leaves.length; stack++) {
    if (current.leafSelf[stack] === 0 && !baseline?.leafSelf[stack]) continue;
    all.pairs[all.end++] = stack;
    all.pairs[all.end++] = leaves[stack];
  }
  // By function. The counts are zero between two splits.
  const [nows, befores] = [new Float64Array(functionCount), new Float64Array(functionCount)];
  const [counts, places] = [new Int32Array(functionCount), new Int32Array(functionCount)];
  const allInlined = new Uint8Array(functionCount);

  /** Adds a group's stacks up by their next function, and gives those functions. */
  const weigh = ({ pairs, start, end }: Group): number[] => {
    const met = [];
    for (let at = start; at < end; at += 2) {
      const node = pairs[at + 1];
      if (node === 0) continue;
      const fn = fns[node];
      if (counts[fn]++ === 0) {
        met.push(fn);
        nows[fn] = befores[fn] = 0;
        allInlined[fn] = 1;
      }
      nows[fn] += current.leafSelf[pairs[at]];
      if (baseline) befores[fn] += baseline.leafSelf[pairs[at]];
      allInlined[fn] &= inlined[node];
    }
    return met;
  };

  /** Weighs first, so that the many narrow callers get no groups. */
  const split = (group: Group, isWanted: Wanted): Children => {
    const kept = [];
    let [rest, length] = [0, 0];
    for (const fn of weigh(group)) {
      const size = nows[fn] + befores[fn] * factor;
      places[fn] = -1;
      if (isWanted(fn, size)) {
        kept.push({ fn, start: length });
        places[fn] = length;
        length += 2 * counts[fn];
      } else rest += size;
      counts[fn] = 0;
    }
    if (length === 0) return { wanted: [], rest };
    const pairs = new Int32Array(length);
    for (let at = group.start; at < group.end; at += 2) {
      const node = group.pairs[at + 1];
      const fn = fns[node];
      if (node === 0 || places[fn] < 0) continue;
      pairs[places[fn]++] = group.pairs[at];
      pairs[places[fn]++] = parent[node];
    }
    const wanted = kept.map(({ fn, start }) =>
      branch(fn, nows[fn], befores[fn], { pairs, start, end: places[fn] }),
    );
    return { wanted, rest };
  };
  const branch = (fn: number, now: number, before: number, group: Group): Branch => {
    const children = (isWanted: Wanted) => split(group, isWanted);
    const size = now + before * factor;
    return { fn, inlined: fn !== ROOT && allInlined[fn] === 1, now, before, size, children };
  };
  return branch(ROOT, current.weight, baseline?.weight ?? 0, all);
}
