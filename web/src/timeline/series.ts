// What each lane did over time, in bins of equal length.

import { isWaiting, type Measure } from "../model/document";
import type { Recording } from "../model/profile";
import type { Range } from "../model/selection";
import type { Lane } from "./lanes";

export interface Series {
  /** For each phase and each activity, how many threads were busy in each bin, on average. */
  phases: Map<string, Float64Array>;
  activities: Map<string, Float64Array>;
  total: Float64Array;
}

/** Works out each lane only the first time that it is shown. */
export function seriesOnce(profile: Recording, measure: Measure, window: Range, bins: number) {
  const known = new Map<string, Series>();
  return (lanes: Lane[]): Series[] => {
    const missing = lanes.filter((lane) => !known.has(lane.key));
    const found = missing.length > 0 ? seriesOf(profile, measure, missing, window, bins) : [];
    found.forEach((series, index) => known.set(missing[index].key, series));
    return lanes.flatMap((lane) => known.get(lane.key) ?? []);
  };
}

function seriesOf(
  profile: Recording,
  measure: Measure,
  lanes: Lane[],
  [from, to]: Range,
  bins: number,
): Series[] {
  const empty = () => new Float64Array(bins);
  const all = lanes.map((): Series => ({
    phases: new Map(),
    activities: new Map(),
    total: empty(),
  }));
  const ofThread = profile.threads.map((): Series[] => []);
  lanes.forEach((lane, index) =>
    lane.threads.forEach((thread) => ofThread[thread].push(all[index])),
  );

  const named = (byName: Map<string, Float64Array>, name: string) => {
    const values = byName.get(name) ?? empty();
    byName.set(name, values);
    return values;
  };
  const targets = profile.contexts.map((context) =>
    context.measure !== measure
      ? []
      : ofThread[context.thread].flatMap((series) => [
          series.total,
          named(series.phases, context.phase),
          ...context.activities.map((name) => named(series.activities, name)),
        ]),
  );

  addRows(profile, targets, [from, to], bins);
  all.forEach(({ total, phases, activities }, index) => {
    const parts = [...phases.values(), ...activities.values()];
    [total, ...parts].forEach(accumulate);
    // A wait can weigh more than its length, but no more threads can wait than there are.
    const { threads } = lanes[index];
    if (!isWaiting(measure) || threads.some((each) => profile.threads[each].tid === null)) return;
    total.forEach((load, bin) => {
      if (load <= threads.length) return;
      for (const values of [total, ...parts]) values[bin] *= threads.length / load;
    });
  });
  return all;
}

/** Each row adds a step up and a step down, whatever its length. Running sums then give the bins. */
function addRows(profile: Recording, targets: Float64Array[][], [from, to]: Range, bins: number) {
  const { context, start, end, weight, count } = profile.load ?? profile.samples;
  const perMs = bins / (to - from);
  for (let row = 0; row < context.length; row++) {
    if (targets[context[row]].length === 0) continue;
    // A sample with an exact time stands for the period around it.
    const margin = start[row] === end[row] ? Math.max(weight[row] / count[row] / 2, 1e-3) : 0;
    const left = (start[row] - margin - from) * perMs;
    const right = (end[row] + margin - from) * perMs;
    if (right <= 0 || left >= bins) continue;
    const height = (weight[row] * perMs) / (right - left);
    for (const values of targets[context[row]]) {
      addStep(values, Math.max(left, 0), height);
      addStep(values, right, -height);
    }
  }
}

function addStep(values: Float64Array, at: number, height: number) {
  const bin = Math.floor(at);
  if (bin < values.length) values[bin] += height * (bin + 1 - at);
  if (bin + 1 < values.length) values[bin + 1] += height * (at - bin);
}

function accumulate(values: Float64Array) {
  let sum = 0;
  for (let bin = 0; bin < values.length; bin++) {
    sum += values[bin];
    // Rounding leaves crumbs where the steps should cancel.
    values[bin] = sum > 1e-7 ? sum : 0;
  }
}

export interface Band {
  phase: string;
  start: number;
  end: number;
}

/** The phases of one process at their exact times; of many, the one that is busiest in each bin. */
export function bandsOf({ process }: Lane, series: Series, [from, to]: Range): Band[] {
  if (process !== undefined) {
    return process.phases
      .map(({ name, time }, index) => ({
        phase: name,
        start: Math.max(time, from),
        end: Math.min(process.phases.at(index + 1)?.time ?? process.end, to),
      }))
      .filter(({ start, end }) => start < end);
  }
  const bands: Band[] = [];
  const length = (to - from) / series.total.length;
  series.total.forEach((total, bin) => {
    if (total === 0) return;
    const [phase] = [...series.phases].reduce((a, b) => (b[1][bin] > a[1][bin] ? b : a));
    const [start, last] = [from + bin * length, bands.at(-1)];
    if (last?.phase === phase) last.end = start + length;
    else bands.push({ phase, start, end: start + length });
  });
  return bands.filter((band) => band.phase !== "");
}
