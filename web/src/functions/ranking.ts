import type { Comparison } from "../model/comparison";
import type { Profile } from "../model/profile";
import type { Tally } from "../model/tally";
import type { Column } from "../model/view";

export interface Order {
  sort: Column;
  reversed: boolean;
  matches?: Uint8Array;
  limit: number;
}

/** The first functions of the table, and how many there are in all. */
export function rank(
  profile: Profile,
  current: Tally,
  comparison: Comparison | undefined,
  order: Order,
) {
  const { sort, reversed, matches, limit } = order;
  const size = (column: "self" | "total") => {
    const now = current[column];
    if (comparison === undefined) return now;
    const before = comparison.baseline[column];
    return now.map((weight, fn) => Math.abs(comparison.change(before[fn], weight)));
  };
  const [first, second] =
    sort === "total" ? [size("total"), size("self")] : [size("self"), size("total")];
  // Functions are numbered in the order of their names.
  const compare = (a: number, b: number) =>
    (sort === "name" ? 0 : first[b] - first[a] || second[b] - second[a]) || a - b;
  const inOrder = reversed ? (a: number, b: number) => compare(b, a) : compare;

  // Sorting all would be slow: keep the best so far, and look only at what beats the last of them.
  let best: number[] = [];
  let last: number | undefined;
  let count = 0;
  for (let fn = 0; fn < profile.functions.name.length; fn++) {
    if (matches?.[fn] === 0 || !(current.total[fn] || comparison?.baseline.total[fn])) continue;
    count++;
    if (last !== undefined && inOrder(fn, last) > 0) continue;
    if (best.push(fn) < 2 * limit) continue;
    best = best.sort(inOrder).slice(0, limit);
    last = best.at(-1);
  }
  return { shown: best.sort(inOrder).slice(0, limit), count };
}
