import type { Scale } from "./document";
import type { Tally } from "./tally";

/** How many standard errors a change needs. It is high because many functions are tested at once. */
const BEYOND_NOISE = 4;

/** Compares a weight in the baseline with a weight in the selection. */
export class Comparison {
  /** What makes a baseline weight comparable. */
  readonly factor: number;

  constructor(
    readonly baseline: Tally,
    readonly current: Tally,
    readonly scale: Scale,
    givenFactor = 1,
  ) {
    const canScale = scale === "share" && baseline.weight > 0 && current.weight > 0;
    this.factor = canScale ? current.weight / baseline.weight : scale === "given" ? givenFactor : 1;
  }

  /** In milliseconds of the selection. */
  change(before: number, now: number): number {
    return now - before * this.factor;
  }

  /** Takes samples as independent draws: binomial for shares, Poisson for times. */
  isBeyondNoise(before: number, now: number): boolean {
    const { baseline, current } = this;
    if (baseline.count === 0 || current.count === 0) return before !== now;
    if (this.scale !== "share") {
      const variance = (weight: number, side: Tally) => (weight * side.weight) / side.count;
      const error = Math.sqrt(
        variance(before, baseline) * this.factor ** 2 + variance(now, current),
      );
      return Math.abs(this.change(before, now)) > BEYOND_NOISE * error;
    }
    const [first, second] = [before / baseline.weight, now / current.weight];
    const count = baseline.count + current.count;
    const pooled = (first * baseline.count + second * current.count) / count;
    const error = Math.sqrt(pooled * (1 - pooled) * (1 / baseline.count + 1 / current.count));
    return Math.abs(second - first) > BEYOND_NOISE * error + 1e-9;
  }
}
