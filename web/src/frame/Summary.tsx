import type { Comparison } from "../model/comparison";
import type { Loss, Measure } from "../model/document";
import type { Profile } from "../model/profile";
import { wholeShare, type Tally } from "../model/tally";
import { count, duration, localTime, percent, plural } from "./format";

const AMOUNT_NAMES: Record<Measure, string> = {
  cpu: "CPU",
  off_cpu: "waiting",
  idle: "idle",
  hang: "in hangs",
  resident: "resident",
  allocated: "allocated",
  live: "live",
};

const ESTIMATES = {
  unordered: "The range cuts through samples that have no exact times: see record --ordered",
  ordered: "The range cuts through waits, or samples that were merged, and counts a part of each",
};

interface Props {
  profile: Profile;
  measure: Measure;
  current: Tally;
  baseline?: Tally;
  /** The idle waits that `current` leaves out. */
  idle?: Tally;
  comparison?: Comparison;
}

/** What the selection amounts to, and how far it can be trusted. */
export function Summary({ profile, measure, current, baseline, idle, comparison }: Props) {
  const both = (describe: (side: Tally) => string) =>
    (baseline ? `${describe(baseline)} → ` : "") + describe(current);
  const roughly = (side: Tally) => (side.estimate ? "≈ " : "");
  const whole = (side: Tally) => {
    const share = wholeShare(side);
    return share === undefined ? "–" : percent(share);
  };
  const weights =
    comparison?.scale === "given"
      ? comparison.figures(comparison.baseline.weight, current.weight)
      : both((side) => roughly(side) + profile.amount(side.weight));
  const start = localTime(profile.start_unix_ms).replace("T", " ");
  return (
    <>
      <p class="title">
        <b>
          {profile.baseline === null ? profile.title : `${profile.baseline} → ${profile.title}`}
        </b>
        {profile.baseline === null &&
          profile.duration_ms > 0 &&
          ` ${start}, for ${duration(profile.duration_ms)}`}
      </p>
      <p class="figure" id="weight" title={current.estimate && ESTIMATES[current.estimate]}>
        <b>{weights}</b> {AMOUNT_NAMES[measure]}
      </p>
      {idle && (
        <p
          class="figure"
          id="idle"
          title="The waits of threads that had nothing to do are under Idle"
        >
          <b>{duration(idle.weight)}</b> idle
        </p>
      )}
      <p class="figure" id="count">
        <b>{both((side) => roughly(side) + count(side.count))}</b>{" "}
        {!baseline && Math.round(current.count) === 1 ? "sample" : "samples"}
      </p>
      <button class="figure" id="whole" popovertarget="quality">
        <i class={(wholeShare(current) ?? 1) >= 0.95 ? "good" : "poor"} />
        <b>{both(whole)}</b> whole stacks
      </button>
      <button class="figure" id="lost" popovertarget="quality">
        <i class={profile.lost.length === 0 ? "good" : "poor"} />
        <b>{describeLosses(profile.lost)}</b> lost
      </button>
      <Quality profile={profile} current={current} />
    </>
  );
}

/** A loss's unit is a plural, such as `samples` or `batches`. */
const amountLost = (amount: number, unit: string) =>
  plural(amount, unit.replace(/(?<=ch)es$|s$/, ""), unit);

function describeLosses(lost: Loss[]): string {
  const byUnit = new Map<string, number>();
  for (const loss of lost) byUnit.set(loss.unit, (byUnit.get(loss.unit) ?? 0) + loss.count);
  return [...byUnit].map(([unit, total]) => amountLost(total, unit)).join(", ") || "nothing";
}

function Quality({ profile, current }: Pick<Props, "profile" | "current">) {
  const ends = [...current.stackEnds].sort((a, b) => b[1] - a[1]);
  return (
    <div id="quality" class="popover" popover="auto">
      <h2>How the selected stacks end</h2>
      <dl>
        {ends.map(([end, samples]) => (
          <div key={end}>
            <dt>{end === "root" ? "root (whole)" : end}</dt>
            <dd>
              {plural(samples, "sample")}, {percent(samples, current.count)}
            </dd>
          </div>
        ))}
      </dl>
      <h2>Lost, in all that was read</h2>
      <dl>
        {profile.lost.map((loss, index) => (
          <div key={index}>
            <dt>{loss.reason + (loss.baseline ? " (baseline)" : "")}</dt>
            <dd>{amountLost(loss.count, loss.unit)}</dd>
          </div>
        ))}
      </dl>
      {profile.lost.length === 0 && <p>Nothing.</p>}
    </div>
  );
}
