import type { Context, Document, Samples } from "./document";
import type { RequestChoice } from "./requests";

export type Range = readonly [from: number, to: number];

/** A lane: a type, one of its processes, or one of their threads. */
export interface Scope {
  type?: string;
  process?: string;
  thread?: string;
}

export interface Selection extends Scope, RequestChoice {
  phase?: string;
  activity?: string;
  range?: Range;
}

export function keyOf(selection: Selection): string {
  const { type, process, thread, phase, activity, range, during, trace, value } = selection;
  const request = [during, selection["slower-than"], trace, value];
  return JSON.stringify([type, process, thread, phase, activity, range, request]);
}

export const isSame = (one: Selection, other: Selection) => keyOf(one) === keyOf(other);

export function scopeOf(document: Document, threadIndex: number): Scope {
  const thread = document.threads[threadIndex];
  const process = document.processes[thread.process];
  return { type: process.type, process: process.key, thread: thread.key };
}

/** A name also selects what lies under it, by whole `/` segments. */
export function isUnder(name: string, wanted: string): boolean {
  return name === wanted || name.startsWith(`${wanted}/`);
}

export function inScope(document: Document, threadIndex: number, scope: Scope): boolean {
  const thread = document.threads[threadIndex];
  const process = document.processes[thread.process];
  return (
    (scope.type === undefined || process.type === scope.type) &&
    (scope.process === undefined || process.key === scope.process) &&
    (scope.thread === undefined || thread.key === scope.thread)
  );
}

/** Whether the selection takes samples of this context, at least at some time. */
export function takes(document: Document, selection: Selection, context: Context): boolean {
  const { phase, activity } = selection;
  return (
    inScope(document, context.thread, selection) &&
    (phase === undefined || isUnder(context.phase, phase)) &&
    (activity === undefined || context.activities.some((name) => isUnder(name, activity)))
  );
}

/**
 * How much of a row lies in the range. A row with no exact time is spread evenly over its span. Of
 * levels, those count that hold at the range's end.
 */
export function partIn(samples: Samples, row: number, range: Range | undefined): number {
  if (samples.lastMoment !== undefined) {
    const moment = Math.min(range?.[1] ?? Infinity, samples.lastMoment);
    return Number(samples.start[row] <= moment && moment < samples.end[row]);
  }
  if (range === undefined) return 1;
  const start = samples.start[row];
  const end = samples.end[row];
  if (start === end) return start >= range[0] && start <= range[1] ? 1 : 0;
  return Math.max(0, Math.min(end, range[1]) - Math.max(start, range[0])) / (end - start);
}
