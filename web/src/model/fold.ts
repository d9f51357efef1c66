// In a program with no symbols, every address is a function of its own, and none says much.

import type { Document } from "./document";

/** The part of the functions that have no name. */
export function unnamedShare({ functions: { kind } }: Document): number {
  return kind.filter((each) => each === "unnamed").length / Math.max(kind.length, 1);
}

/** The same samples, with each run of one file's unnamed frames as one function. */
export function foldUnnamed(document: Document): Document {
  const { functions, renamed } = foldFunctions(document);
  const { depth, function: fns, inlined } = document.tree;
  const nodes = { parent: [0], fn: [0], inlined: [0] };
  const children = new Map<number, number>();
  const moved = new Int32Array(depth.length);
  const path = [0];
  for (let node = 1; node < depth.length; node++) {
    const [parent, fn] = [path[depth[node] - 1], renamed[fns[node]]];
    const isRun = parent !== 0 && nodes.fn[parent] === fn && functions.kind[fn] === "unnamed";
    const key = parent * renamed.length + fn;
    let target = isRun ? parent : children.get(key);
    if (target === undefined) {
      target = nodes.parent.push(parent) - 1;
      nodes.fn.push(fn);
      nodes.inlined.push(inlined[node]);
      children.set(key, target);
    }
    moved[node] = path[depth[node]] = target;
  }

  const places = preorder(nodes.parent);
  const column = () => new Array<number>(places.length).fill(0);
  const tree = { depth: column(), function: column(), inlined: column() };
  for (let node = 1; node < places.length; node++) {
    tree.depth[places[node]] = tree.depth[places[nodes.parent[node]]] + 1;
    tree.function[places[node]] = nodes.fn[node];
    tree.inlined[places[node]] = nodes.inlined[node];
  }
  const node = document.samples.node.map((each) => places[moved[each]]);
  return { ...document, functions, tree, samples: { ...document.samples, node } };
}

/** A file's first unnamed function stands for them all, so the order of names is kept. */
function foldFunctions({ functions }: Document) {
  const first = new Map<string, number>();
  const name = [...functions.name];
  const renamed = functions.kind.map((kind, fn) => {
    const module = functions.module[fn];
    if (kind !== "unnamed" || module === "") return fn;
    if (!first.has(module)) {
      first.set(module, fn);
      name[fn] = `${module} (no symbols)`;
    }
    return first.get(module) ?? fn;
  });
  return { functions: { ...functions, name }, renamed };
}

/** Each node's place, where every node comes after its parent. */
function preorder(parent: number[]): Int32Array {
  const sizes = new Int32Array(parent.length).fill(1);
  for (let node = parent.length - 1; node > 0; node--) sizes[parent[node]] += sizes[node];
  const [places, next] = [new Int32Array(parent.length), new Int32Array(parent.length).fill(1)];
  for (let node = 1; node < parent.length; node++) {
    places[node] = next[parent[node]];
    next[parent[node]] += sizes[node];
    next[node] = places[node] + 1;
  }
  return places;
}
