import { bytes, duration } from "../frame/format";
import { MEASURES, MEMORY, Role, type Document, type Measure } from "./document";
import type { Tally } from "./tally";
import type { CallTree } from "./tree";

/** A document, and what is worked out from it once. */
export interface Recording extends Document {
  /** Of each node of the document's tree. */
  parent: Int32Array;
  measures: Measure[];
  /** Writes a weight in its unit. */
  amount: (weight: number) => string;
  /** In the order first reached. */
  phases: string[];
  /** Whether the levels `code` and `all` can differ. */
  hasMachinery: boolean;
  /** Whether there are frames with no name to fold by file. A comparison has folded them already. */
  hasUnnamed: boolean;
}

/** A recording, with the functions that the reader has chosen to see. */
export interface Profile extends Recording {
  calls: CallTree;
  /** The functions whose keys have been worked out. */
  keys: Map<string, number>;
  /** The latest that were made, oldest first. */
  tallies: Map<string, Tally>;
}

export function prepare(document: Document): Recording {
  const reached = document.processes.flatMap((process) => process.phases);
  const phases = new Set(reached.sort((a, b) => a.time - b.time).map((phase) => phase.name));
  const others = document.contexts.map((context) => context.phase).filter((phase) => phase !== "");
  for (const phase of [...new Set(others)].sort()) phases.add(phase);
  const present = new Set(document.contexts.map((context) => context.measure));
  const measures = MEASURES.filter((measure) => present.has(measure));
  const has = (role: number) => document.places.role.some((each) => each & role);
  const isOverTime = document.baseline === null && (present.has("resident") || present.has("live"));
  return {
    ...document,
    samples: { ...document.samples, lastMoment: isOverTime ? document.duration_ms : undefined },
    amount: MEMORY.some((kind) => present.has(kind)) ? (weight) => bytes(weight * 1e6) : duration,
    parent: parentsOf(document.tree.depth),
    measures,
    phases: [...phases],
    hasMachinery: has(Role.machinery) && has(Role.script),
    hasUnnamed: document.baseline === null && document.functions.kind.includes("unnamed"),
  };
}

function parentsOf(depths: number[]): Int32Array {
  const parent = new Int32Array(depths.length);
  const path = [0];
  for (let node = 1; node < depths.length; node++) {
    parent[node] = path[depths[node] - 1];
    path[depths[node]] = node;
  }
  return parent;
}

/** A short name for a function in a link. Unlike its index, it is the same in every document. */
export function functionKey({ functions, keys }: Profile, fn: number): string {
  // Scripts have many functions of one name, in one module.
  const file = functions.kind[fn] === "jit" ? functions.file[fn] : "";
  const text = `${functions.name[fn]}\n${functions.module[fn]}${file}`;
  let hash = 0x811c9dc5;
  for (let at = 0; at < text.length; at++) hash = Math.imul(hash ^ text.charCodeAt(at), 0x01000193);
  const key = (hash >>> 0).toString(36);
  keys.set(key, fn);
  return key;
}

export function functionOf(profile: Profile, key: string): number | undefined {
  if (!profile.keys.has(key))
    profile.functions.name.some((_, fn) => functionKey(profile, fn) === key);
  return profile.keys.get(key);
}
