import { percent } from "../frame/format";
import type { Scale } from "./document";
import { both, isSignificant, isTested, threshold } from "./noise";
import type { Evidence, Pair, Yardstick } from "./noise";
import type { Profile } from "./profile";
import { sumUp, type Sums, type Tally } from "./tally";

/** Compares weights in the baseline with weights in the selection. Neither side may be empty. */
export class Comparison {
  /** What makes a baseline weight comparable. */
  readonly factor: number;
  /** What follows a scaled time, such as " per request". */
  readonly unit: string;
  private readonly sides: Pair<Record<keyof Evidence, Sums>>;
  private readonly yardstick: Yardstick;
  private readonly amount: Profile["amount"];

  constructor(
    { calls, samples, functions, judgement, amount }: Profile,
    readonly baseline: Tally,
    readonly current: Tally,
    readonly scale: Scale,
  ) {
    this.amount = amount;
    const tallies = [baseline, current];
    const given = scale === "given" ? judgement?.given : undefined;
    const divisors = given?.divisors ?? both((at) => (scale === "share" ? tallies[at].weight : 1));
    this.factor = divisors[1] / divisors[0];
    this.unit = given ? ` per ${given.per}` : "";
    this.sides = both((side) => ({
      weight: tallies[side],
      count: sumUp(calls, tallies[side].parts, samples.count),
      squares: sumUp(calls, tallies[side].parts, samples.squares),
    }));
    const wholes = this.evidence(({ sums }) => sums[sums.length - 1]);

    const [before, now] = this.sides.map(({ count }) => count);
    let tests = +isTested(baseline.count + current.count);
    functions.kind.forEach((kind, fn) => {
      const [self, total] = [before.self[fn] + now.self[fn], before.total[fn] + now.total[fn]];
      // A function that calls nothing has one count, not two.
      tests += +isTested(self) + +(kind !== "note" && total > self + 1e-6 && isTested(total));
    });
    this.yardstick = { wholes, divisors, isShare: scale === "share", threshold: threshold(tests) };
  }

  /** In milliseconds of the selection. */
  change(before: number, now: number): number {
    return now - before * this.factor;
  }

  /** A weight of the selection, or a change, on this scale. */
  figure(weight: number): string {
    const value = weight / this.yardstick.divisors[1];
    return this.scale === "share" ? percent(value) : this.amount(value);
  }

  /** `2.00 s → 3.00 s`, on this scale. */
  figures(before: number, now: number): string {
    return `${this.figure(before * this.factor)} → ${this.figure(now)}${this.unit}`;
  }

  isBeyondNoise(column: "self" | "total", fn: number): boolean {
    const sides = this.evidence((sums) => sums[column][fn]);
    return isSignificant(this.yardstick, sides);
  }

  /** For some of a function's samples, which are taken to be like the rest. A negative `fn` is all. */
  isPartBeyondNoise(fn: number, before: number, now: number): boolean {
    const totals = fn < 0 ? this.yardstick.wholes : this.evidence(({ total }) => total[fn]);
    const sides = both((side) => {
      const { count, weight, squares } = totals[side];
      const part = weight > 0 ? [before, now][side] / weight : 0;
      return { count: count * part, weight: weight * part, squares: squares * part };
    });
    return isSignificant(this.yardstick, sides);
  }

  private evidence(pick: (sums: Sums) => number): Pair<Evidence> {
    return both((side) => {
      const { count, weight, squares } = this.sides[side];
      return { count: pick(count), weight: pick(weight), squares: pick(squares) };
    });
  }
}
