import { percent, signed } from "../frame/format";
import type { Comparison } from "../model/comparison";
import type { FunctionKind } from "../model/document";
import type { Profile } from "../model/profile";
import type { Tally } from "../model/tally";
import { ROOT } from "./branch";
import { changeColour, kindColour, neutralColour } from "./colours";
import type { Box } from "./layout";

export const KIND_NAMES: Record<FunctionKind, string> = {
  user: "native",
  kernel: "kernel",
  jit: "script or JIT",
  unnamed: "no symbol",
  note: "note",
};

interface Props {
  profile: Profile;
  box: Box;
  current: Tally;
  comparison?: Comparison;
}

/** What the tooltip says of a box. */
export function Details({ profile, box, current, comparison }: Props) {
  if (box.isRest) return <b>Functions too narrow to draw: zoom in, or search</b>;
  const { fn, now, before, inlined } = box.branch;
  const { name, module, file, kind } = profile.functions;
  const amount = (weight: number, side: Tally) =>
    `${profile.amount(weight)}, ${percent(weight, side.weight)}`;
  const facts =
    fn === ROOT ? [] : [KIND_NAMES[kind[fn]], inlined && "inlined", module[fn], file[fn]];
  return (
    <>
      <b>{fn === ROOT ? "all" : name[fn]}</b>
      <p class="muted">{facts.filter(Boolean).join(" · ")}</p>
      <p>
        {comparison?.scale === "given"
          ? comparison.figures(before, now)
          : (comparison ? `${amount(before, comparison.baseline)} → ` : "") + amount(now, current)}
      </p>
      {comparison && (
        <p>
          {before === 0
            ? "New"
            : signed(comparison.change(before, now) / (before * comparison.factor), percent)}
          , {comparison.isPartBeyondNoise(fn, before, now) ? "beyond" : "within"} sampling noise
        </p>
      )}
    </>
  );
}

export function Legend({ isComparing, dark }: { isComparing: boolean; dark: boolean }) {
  const ofKind = (kind: FunctionKind) => kindColour(kind, dark);
  const entries = isComparing
    ? [
        ["more than the baseline", changeColour(0.8, dark)],
        ["less", changeColour(-0.8, dark)],
        ["within sampling noise", neutralColour(dark)],
      ]
    : (["user", "kernel", "jit", "unnamed"] as const).map((kind) => [
        KIND_NAMES[kind],
        ofKind(kind),
      ]);
  return (
    <div class="legend">
      {entries.map(([text, background]) => (
        <span key={text}>
          <i style={{ background }} /> {text}
        </span>
      ))}
      {isComparing ? (
        <span>Widths are of both sides together.</span>
      ) : (
        <span>
          <i class="inlined" style={{ color: ofKind("user") }} /> <em>inlined</em>
        </span>
      )}
    </div>
  );
}
