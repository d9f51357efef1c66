import type { Document } from "./document";

/** The call tree in preorder, so that every question about it is one pass over an array. */
export class CallTree {
  readonly size: number;
  readonly functionCount: number;
  /** The nodes that have samples of their own. */
  readonly leaves: Int32Array;
  /** How many leaves come before each node, and before the end. */
  readonly leavesBefore: Int32Array;
  /** The same, with the node and its descendants. */
  readonly leavesThrough: Int32Array;
  /** For each row of samples, its place in `leaves`. */
  readonly leafOfRow: Int32Array;
  readonly fn: Int32Array;
  readonly inlined: Uint8Array;
  readonly parent: Int32Array;
  /** The first node after a node's descendants. */
  readonly end: Int32Array;
  /** Whether no ancestor has the same function. Totals count only these, so recursion counts once. */
  readonly outermost: Uint8Array;

  constructor({ tree, functions, samples }: Document) {
    const size = tree.depth.length;
    const fn = new Int32Array(tree.function);
    const parent = new Int32Array(size);
    const end = new Int32Array(size).fill(size);
    const outermost = new Uint8Array(size);
    const onPath = new Int32Array(functions.name.length);
    for (let node = 1; node < size; node++) {
      let above = node - 1;
      for (let up = tree.depth[above] - tree.depth[node]; up >= 0; up--) {
        end[above] = node;
        onPath[fn[above]]--;
        above = parent[above];
      }
      parent[node] = above;
      outermost[node] = onPath[fn[node]]++ === 0 ? 1 : 0;
    }
    this.size = size;
    this.functionCount = functions.name.length;
    this.leaves = new Int32Array(samples.node)
      .sort()
      .filter((node, at, all) => node !== all[at - 1]);
    const leavesBefore = new Int32Array(size + 1);
    for (const leaf of this.leaves) leavesBefore[leaf + 1] = 1;
    for (let node = 0; node < size; node++) leavesBefore[node + 1] += leavesBefore[node];
    this.leavesBefore = leavesBefore;
    this.leavesThrough = end.map((after) => leavesBefore[after]);
    this.leafOfRow = new Int32Array(samples.node).map((node) => leavesBefore[node]);
    this.fn = fn;
    this.inlined = new Uint8Array(tree.inlined);
    this.parent = parent;
    this.end = end;
    this.outermost = outermost;
  }

  /** A node's weight with its descendants', where `sums` has the weight before each leaf. */
  total(node: number, sums: Float64Array): number {
    return sums[this.leavesThrough[node]] - sums[this.leavesBefore[node]];
  }

  /** The weight of the stacks that hold any of the marked functions. */
  weightUnder(marked: Uint8Array, sums: Float64Array): number {
    let weight = 0;
    for (let node = 1; node < this.size;) {
      const isMarked = marked[this.fn[node]] === 1;
      const total = this.total(node, sums);
      if (isMarked) weight += total;
      node = isMarked || total === 0 ? this.end[node] : node + 1;
    }
    return weight;
  }
}
