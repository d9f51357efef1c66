// The document's tree has a node for every line of every frame. The page shows a tree of functions,
// less the frames that the reader hides. profiler-report/src/frames/level.rs has the same rules.

import { Role, type Document, type Functions, type Level } from "./document";
import type { Profile, Recording } from "./profile";
import { CallTree } from "./tree";

export interface Shape {
  frames: Level;
  /** Each run of one file's unnamed frames is one function. */
  folded: boolean;
  /** What ended a wait stands as the last call of its stack. */
  wakers: boolean;
}

const OTHER_CODE = "[other code]";
const HIDDEN = -1;
/** A stack is shown thinned, or with every frame where thinning would leave it none for its work. */
const [THINNED, WHOLE] = [1, 2];

/** Work that can be paused, so that it can be done between clicks. */
export type Work<T> = Generator<undefined, T>;
const NODES_AT_ONCE = 100_000;

export function* shape(
  recording: Recording,
  { frames, folded, wakers }: Shape,
  keys: Profile["keys"],
): Work<Profile> {
  const { tree, places, samples, parent } = recording;
  const { functions, renamed } = shownFunctions(recording, folded);
  const isShown = (place: number, level: Level) => {
    const role = places.role[place];
    if (role & Role.waker) return wakers && level !== "mine";
    if (level === "mine") return (role & (Role.mine | Role.ending)) !== 0;
    return level === "all" || !(role & Role.machinery);
  };
  const functionsAt = (level: Level) =>
    new Int32Array(places.function).map((fn, place) =>
      isShown(place, level) ? renamed[fn] : HIDDEN,
    );

  const isAnchored = stacksWith(recording, frames === "mine" ? Role.mine : Role.script);
  const wayOf = (node: number) => (frames === "code" && !isAnchored[node] ? WHOLE : THINNED);
  const ways = waysOf(recording, wayOf);
  yield;

  const merger = new Merger(2 * parent.length + 1);
  const isRun = Uint8Array.from(functions.kind, (kind) => +(folded && kind === "unnamed"));
  const merge = (way: number, fnAt: Int32Array, moved: Int32Array, from: number) => {
    const end = Math.min(from + NODES_AT_ONCE, parent.length);
    for (let node = from; node < end; node++) {
      if (!(ways[node] & way)) continue;
      const above = moved[parent[node]];
      const fn = fnAt[tree.place[node]];
      const isLeftOut =
        fn === HIDDEN || (isRun[fn] === 1 && above !== 0 && merger.fn[above] === fn);
      moved[node] = isLeftOut ? above : merger.child(above, fn, tree.inlined[node]);
    }
  };
  const [thinned, whole] = [new Int32Array(parent.length), new Int32Array(parent.length)];
  const [kept, all] = [functionsAt(frames), functionsAt("all")];
  for (let from = 1; from < parent.length; from += NODES_AT_ONCE) {
    merge(THINNED, kept, thinned, from);
    merge(WHOLE, all, whole, from);
    yield;
  }
  const nodeOfRow = new Int32Array(samples.node).map((node) => {
    if (frames === "mine" && !isAnchored[node])
      return merger.child(thinned[node], renamed.length, 0);
    return (wayOf(node) === WHOLE ? whole : thinned)[node];
  });
  yield;
  const { nodes, moved } = merger.inPreorder();
  yield;
  const rows = nodeOfRow.map((node) => moved[node]);
  const calls = new CallTree(nodes, functions.name.length, rows);
  return { ...recording, functions, calls, keys, tallies: new Map() };
}

/** For each node, the ways in which the stacks that pass through it are shown. */
function waysOf({ parent, samples }: Recording, wayOf: (leaf: number) => number): Uint8Array {
  const ways = new Uint8Array(parent.length);
  for (const node of samples.node) ways[node] = wayOf(node);
  for (let node = parent.length - 1; node > 0; node--) ways[parent[node]] |= ways[node];
  return ways;
}

/** Marks each node that has the role, or has a caller that has it. */
function stacksWith({ tree, places, parent }: Recording, role: number): Uint8Array {
  const marks = new Uint8Array(parent.length);
  for (let node = 1; node < parent.length; node++) {
    marks[node] = marks[parent[node]] | (places.role[tree.place[node]] & role);
  }
  return marks;
}

/** A file's first unnamed function stands for them all, so the order of names is kept. */
function shownFunctions({ functions: recorded }: Document, folded: boolean) {
  const functions: Functions = {
    name: [...recorded.name, OTHER_CODE],
    module: [...recorded.module, ""],
    file: [...recorded.file, ""],
    kind: [...recorded.kind, "note"],
  };
  const first = new Map<string, number>();
  const renamed = recorded.kind.map((kind, fn) => {
    const module = recorded.module[fn];
    if (!folded || kind !== "unnamed" || module === "") return fn;
    if (!first.has(module)) {
      first.set(module, fn);
      functions.name[fn] = `${module} (no symbols)`;
    }
    return first.get(module) ?? fn;
  });
  return { functions, renamed };
}

/** A tree in which a node has one child for each function. Node 0 is the root. */
class Merger {
  readonly fn: Int32Array;
  private readonly parent: Int32Array;
  /** In every stack that leads to the node. */
  private readonly inlined: Uint8Array;
  /** Most nodes have one child, which is then found with no hashing. */
  private readonly firstChild: Int32Array;
  /** A hash table of the other children. A `Map` would take longer than a click may. */
  private readonly slots: Int32Array;
  private size = 1;

  constructor(capacity: number) {
    this.fn = new Int32Array(capacity);
    this.parent = new Int32Array(capacity);
    this.inlined = new Uint8Array(capacity);
    this.firstChild = new Int32Array(capacity);
    this.slots = new Int32Array(2 ** Math.ceil(Math.log2(capacity)));
  }

  child(parent: number, fn: number, inlined: number): number {
    let node = (this.firstChild[parent] ||= this.add(parent, fn));
    if (this.fn[node] !== fn) {
      const mask = this.slots.length - 1;
      let slot = (Math.imul(parent, 0x9e3779b1) + Math.imul(fn, 0x85ebca6b)) >>> 4;
      do node = this.slots[slot++ & mask] ||= this.add(parent, fn);
      while (this.fn[node] !== fn || this.parent[node] !== parent);
    }
    this.inlined[node] &= inlined;
    return node;
  }

  private add(parent: number, fn: number): number {
    this.parent[this.size] = parent;
    this.fn[this.size] = fn;
    this.inlined[this.size] = 1;
    return this.size++;
  }

  /** Puts the nodes in preorder. That needs no recursion, since each comes after its parent. */
  inPreorder() {
    const { size, parent } = this;
    const sizes = new Int32Array(size).fill(1);
    for (let node = size - 1; node > 0; node--) sizes[parent[node]] += sizes[node];
    const [moved, next] = [new Int32Array(size), new Int32Array(size).fill(1)];
    const tree = {
      parent: new Int32Array(size),
      end: new Int32Array(size).fill(size),
      fn: new Int32Array(size),
      inlined: new Uint8Array(size),
    };
    for (let node = 1; node < size; node++) {
      const at = (moved[node] = next[parent[node]]);
      next[parent[node]] += sizes[node];
      next[node] = at + 1;
      tree.parent[at] = moved[parent[node]];
      tree.end[at] = at + sizes[node];
      tree.fn[at] = this.fn[node];
      tree.inlined[at] = this.inlined[node];
    }
    return { nodes: tree, moved };
  }
}
