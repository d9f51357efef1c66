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
  children(): Branch[];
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
      children() {
        const children = [];
        for (let child = node + 1; child < calls.end[node]; child = calls.end[child]) {
          if (current.nodeTotal[child] || baseline?.nodeTotal[child]) children.push(branch(child));
        }
        return children;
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
  inlined: boolean;
  now: number;
  before: number;
}

export function inverted(calls: CallTree, tally: Tally, comparison?: Comparison): Branch {
  const { current, baseline, factor } = sides(tally, comparison);
  const split = ({ leaves, next }: Group): Branch[] => {
    const groups = new Map<number, Group>();
    for (let index = 0; index < leaves.length; index++) {
      const [leaf, node] = [leaves[index], next[index]];
      if (node === 0) continue;
      let group = groups.get(calls.fn[node]);
      if (group === undefined) {
        group = { leaves: [], next: [], inlined: true, now: 0, before: 0 };
        groups.set(calls.fn[node], group);
      }
      group.leaves.push(leaf);
      group.next.push(calls.parent[node]);
      group.inlined &&= calls.inlined[node] === 1;
      group.now += current.nodeSelf[leaf];
      group.before += baseline?.nodeSelf[leaf] ?? 0;
    }
    return Array.from(groups, ([fn, group]) => branch(fn, group));
  };
  const branch = (fn: number, group: Group): Branch => {
    const { inlined, now, before } = group;
    let known: Branch[] | undefined;
    const children = () => (known ??= split(group));
    return { fn, inlined, now, before, size: now + before * factor, children };
  };

  const leaves = [];
  for (let node = 1; node < calls.size; node++) {
    if (current.nodeSelf[node] || baseline?.nodeSelf[node]) leaves.push(node);
  }
  const [now, before] = [current.weight, baseline?.weight ?? 0];
  return branch(ROOT, { leaves, next: leaves, inlined: false, now, before });
}
