// Which lanes there are: a type opens into its processes, and a process into its threads.

import { plural } from "../frame/format";
import type { Measure, Process } from "../model/document";
import type { Recording } from "../model/profile";
import { partIn, type Scope } from "../model/selection";
import type { View } from "../model/view";

/** A lane opens into this many at first, the busiest. */
const FIRST_CHILDREN = 12;
/** Each request for more shows this many times as many. */
const GROWTH = 4;

/** Stands for the parent of the types' lanes. */
const TOP = "types";

export interface Lane {
  key: string;
  level: number;
  name: string;
  detail: string;
  scope: Scope;
  threads: number[];
  weight: number;
  /** Where the lane is one process, whose phases therefore have exact times. */
  process?: Process;
  /** Absent from a lane that does not open. */
  isOpen?: boolean;
  /** How many lanes after this one, of the same parent, are left out. */
  more?: { count: number; parent: string };
}

export function threadWeights(profile: Recording, measure: Measure): Float64Array {
  const { load, samples } = profile;
  const rows = samples.lastMoment === undefined ? (load ?? samples) : samples;
  const weights = new Float64Array(profile.threads.length);
  rows.context.forEach((index, row) => {
    const context = profile.contexts[index];
    if (context.measure === measure)
      weights[context.thread] += rows.weight[row] * partIn(rows, row, undefined);
  });
  return weights;
}

export function lanesOf(
  profile: Recording,
  weights: Float64Array,
  { open, more }: Pick<View, "open" | "more">,
): Lane[] {
  const processOf = (thread: number) => profile.processes[profile.threads[thread].process];

  const split = (threads: number[], parent: string, keyOf: (thread: number) => string) => {
    const groups = new Map<string, { key: string; threads: number[]; weight: number }>();
    for (const thread of threads) {
      const key = `${parent}/${encodeURIComponent(keyOf(thread))}`;
      const group = groups.get(key) ?? { key, threads: [], weight: 0 };
      group.threads.push(thread);
      group.weight += weights[thread];
      groups.set(key, group);
    }
    const shown = [...groups.values()].sort((a, b) => b.weight - a.weight);
    const requests = more.filter((key) => key === (parent || TOP)).length;
    const count = shown.splice(FIRST_CHILDREN * GROWTH ** requests).length;
    return shown.map((group, index) => ({
      ...group,
      more: count > 0 && index === shown.length - 1 ? { count, parent: parent || TOP } : undefined,
    }));
  };

  const threadLanes = (parent: Lane): Lane[] =>
    split(parent.threads, parent.key, (thread) => profile.threads[thread].key).map((group) => {
      const { key, name, tid } = profile.threads[group.threads[0]];
      const scope = { ...parent.scope, process: processOf(group.threads[0]).key, thread: key };
      return { ...group, level: parent.level + 1, name, detail: String(tid ?? ""), scope };
    });

  const withChildren = (lane: Lane, children: (lane: Lane) => Lane[]): Lane[] => {
    if (!open.includes(lane.key)) return [{ ...lane, isOpen: false }];
    const below = children(lane);
    // The offer of more lanes comes after all that is shown.
    const last = below[below.length - 1];
    last.more ??= lane.more;
    return [{ ...lane, isOpen: true, more: undefined }, ...below];
  };

  const processLanes = (parent: Lane): Lane[] =>
    split(parent.threads, parent.key, (thread) => processOf(thread).key).flatMap((group) => {
      const process = processOf(group.threads[0]);
      const scope = { ...parent.scope, process: process.key };
      const detail = `${process.pid ?? ""} ${process.host}`.trim();
      const lane = { ...group, level: 1, name: process.name, detail, scope };
      return withChildren(
        { ...lane, process: process.pid === null ? undefined : process },
        threadLanes,
      );
    });

  const all = profile.threads.map((_, thread) => thread);
  return split(all, "", (thread) => processOf(thread).type).flatMap((group) => {
    const processes = [...new Set(group.threads.map(processOf))];
    const [first] = processes;
    const lane = { ...group, level: 0, name: first.type, scope: { type: first.type } };
    // Under an attribute's value, a collector's sums are one for each type.
    const hasTypes = profile.by !== null && processes.every(({ pid }) => pid === null);
    if (processes.length > 1 || hasTypes) {
      const detail = hasTypes
        ? plural(processes.length, "type", "types")
        : plural(processes.length, "process", "processes");
      return withChildren({ ...lane, detail }, processLanes);
    }
    const only =
      first.pid === null ? { detail: "" } : { detail: `pid ${first.pid}`, process: first };
    return withChildren({ ...lane, ...only }, threadLanes);
  });
}
