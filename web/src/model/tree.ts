import type { Document } from "./document";

/** The call tree in preorder, so that every question about it is one pass over an array. */
export class CallTree {
  readonly size: number;
  readonly functionCount: number;
  /** The nodes that have samples of their own. */
  readonly leaves: Int32Array;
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
    this.fn = fn;
    this.inlined = new Uint8Array(tree.inlined);
    this.parent = parent;
    this.end = end;
    this.outermost = outermost;
  }

  /** The weight of the stacks that hold any of the marked functions. */
  weightUnder(marked: Uint8Array, total: Float64Array): number {
    let weight = 0;
    for (let node = 1; node < this.size;) {
      const isMarked = marked[this.fn[node]] === 1;
      if (isMarked) weight += total[node];
      node = isMarked || total[node] === 0 ? this.end[node] : node + 1;
    }
    return weight;
  }
}
