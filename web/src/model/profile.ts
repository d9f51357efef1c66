import type { Document, Measure } from "./document";
import { CallTree } from "./tree";

/** A document, and what is worked out from it once. */
export interface Profile extends Document {
  calls: CallTree;
  measures: Measure[];
  /** In the order first reached, which also decides their colours. */
  phases: string[];
  /** The functions whose keys have been worked out. */
  keys: Map<string, number>;
}

export function prepare(document: Document): Profile {
  const reached = document.processes.flatMap((process) => process.phases);
  const phases = new Set(reached.sort((a, b) => a.time - b.time).map((phase) => phase.name));
  const others = document.contexts.map((context) => context.phase).filter((phase) => phase !== "");
  for (const phase of [...new Set(others)].sort()) phases.add(phase);
  const present = new Set(document.contexts.map((context) => context.measure));
  const measures = (["cpu", "off_cpu", "hang"] as const).filter((measure) => present.has(measure));
  return {
    ...document,
    calls: new CallTree(document),
    measures,
    phases: [...phases],
    keys: new Map(),
  };
}

/** A short name for a function in a link. Unlike its index, it is the same in every document. */
export function functionKey({ functions, keys }: Profile, fn: number): string {
  const text = `${functions.name[fn]}\n${functions.module[fn]}`;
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

/** Marks the functions whose name or module holds any of the words between `|`, in any case. */
export function search({ functions }: Document, text: string): Uint8Array | undefined {
  const words = text.split("|").filter((word) => word.trim() !== "");
  if (words.length === 0) return undefined;
  const escaped = words.map((word) => word.trim().replace(/[\\^$.*+?()[\]{}]/g, "\\$&"));
  const pattern = new RegExp(escaped.join("|"), "i");
  const matches = (name: string, fn: number) =>
    pattern.test(name) || pattern.test(functions.module[fn]) ? 1 : 0;
  return Uint8Array.from(functions.name, matches);
}
