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
  const branch = (node: number): Branch => {
    const now = current.nodeTotal[node];
    const before = baseline?.nodeTotal[node] ?? 0;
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
          const size = current.nodeTotal[child] + (baseline?.nodeTotal[child] ?? 0) * factor;
          if (size > 0 && isWanted(calls.fn[child], size)) wanted.push(branch(child));
          else rest += size;
        }
        return { wanted, rest };
      },
    };
  };
  return branch(0);
}

/** Stacks that agree from their leaves up to here. */
interface Group {
  leaves: number[];
  /** For each leaf, the next node towards the root. */
  next: number[];
}

export function inverted(calls: CallTree, tally: Tally, comparison?: Comparison): Branch {
  const { current, baseline, factor } = sides(tally, comparison);
  const { fn: fns, parent, inlined, functionCount } = calls;
  // By function. They are zero between two splits.
  const [nows, befores] = [new Float64Array(functionCount), new Float64Array(functionCount)];

  /** Weighs first, so that the many narrow callers get no lists. */
  const split = ({ leaves, next }: Group, isWanted: Wanted): Children => {
    const met = [];
    for (let index = 0; index < leaves.length; index++) {
      if (next[index] === 0) continue;
      const fn = fns[next[index]];
      if (nows[fn] + befores[fn] === 0) met.push(fn);
      nows[fn] += current.nodeSelf[leaves[index]];
      if (baseline) befores[fn] += baseline.nodeSelf[leaves[index]];
    }
    const wanted = new Map<number, [Branch, Group]>();
    let rest = 0;
    for (const fn of met) {
      const size = nows[fn] + befores[fn] * factor;
      if (isWanted(fn, size)) {
        const group = { leaves: [], next: [] };
        wanted.set(fn, [branch(fn, nows[fn], befores[fn], group), group]);
      } else rest += size;
      nows[fn] = befores[fn] = 0;
    }
    for (let index = 0; index < leaves.length && wanted.size > 0; index++) {
      const node = next[index];
      const found = node !== 0 && wanted.get(fns[node]);
      if (!found) continue;
      found[0].inlined &&= inlined[node] === 1;
      found[1].leaves.push(leaves[index]);
      found[1].next.push(parent[node]);
    }
    return { wanted: Array.from(wanted.values(), ([child]) => child), rest };
  };
  const branch = (fn: number, now: number, before: number, group: Group): Branch => {
    const children = (isWanted: Wanted) => split(group, isWanted);
    return { fn, inlined: fn !== ROOT, now, before, size: now + before * factor, children };
  };

  const leaves = [];
  for (let index = 0; index < calls.leaves.length; index++) {
    const node = calls.leaves[index];
    if (current.nodeSelf[node] || baseline?.nodeSelf[node]) leaves.push(node);
  }
  return branch(ROOT, current.weight, baseline?.weight ?? 0, { leaves, next: leaves });
}
