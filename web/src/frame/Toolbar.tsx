import type { Level, Measure, Scale } from "../model/document";
import type { Profile } from "../model/profile";
import type { Update, View } from "../model/view";
import { Chips } from "./Chips";
import { Choice, type Option } from "./Choice";
import { percent } from "./format";
import { RequestPicker } from "./RequestPicker";

const MEASURE_NAMES: Record<Measure, string> = {
  cpu: "CPU",
  off_cpu: "Off-CPU",
  idle: "Idle",
  hang: "Hangs",
  resident: "Resident",
  allocated: "Allocated",
  live: "Live",
};

const LEVELS: Option<Level>[] = [
  ["all", "All frames", "Every frame"],
  ["code", "Code", "Without the evaluation loops, call stubs and trampolines of runtimes"],
  ["mine", "Mine", "Only your own functions, each with the time of the other code that it calls"],
];

interface Props {
  profile: Profile;
  view: View;
  measure: Measure;
  measures: Measure[];
  onMeasure: (measure: Measure) => void;
  frames: Level;
  /** Absent where nothing is being compared. */
  scale?: Scale;
  canCompare: boolean;
  /** The share of the selection that the search finds. */
  found?: string;
  update: Update;
}

export function Toolbar(props: Props) {
  const { profile, view, measure, measures, frames, scale, canCompare, found, update } = props;
  const scales: Option<Scale>[] = [
    ["share", "By share"],
    ["time", "By time"],
  ];
  const { given, gate } = profile.judgement ?? {};
  if (given) scales.push(["given", given.label]);
  return (
    <div class="toolbar">
      <Chips {...{ profile, view, canCompare, update }} />
      {profile.requests.length > 1 && (
        <RequestPicker
          choice={view.selection}
          markers={profile.markers}
          leftOut={profile.requests_left_out}
          onChoose={(choice) => update({ selection: { ...view.selection, ...choice } })}
        />
      )}
      {gate && (
        <p class="figure" id="gate">
          <i class={gate.passed ? "good" : "poor"} />
          The gate of {percent(gate.limit)} <b>{gate.passed ? "passed" : "failed"}</b>
        </p>
      )}
      {scale && (
        <Choice
          label="Compare"
          options={scales}
          value={scale}
          onChoose={(chosen) => update({ scale: chosen })}
        />
      )}
      {measures.length > 1 && (
        <Choice
          label="Measure"
          options={measures.map((each) => [each, MEASURE_NAMES[each]] as const)}
          value={measure}
          onChoose={props.onMeasure}
        />
      )}
      <Choice
        label="Frames"
        options={LEVELS.filter(([level]) => level !== "code" || profile.hasMachinery)}
        value={frames === "code" && !profile.hasMachinery ? "all" : frames}
        onChoose={(chosen) => update({ frames: chosen })}
      />
      {profile.hasUnnamed && (
        <Choice
          label="Code with no symbols"
          options={[
            [false, "By address", "Code with no symbols: each address is a function"],
            [true, "By file", "Code with no symbols: each program or library is one function"],
          ]}
          value={view.folded}
          onChoose={(folded) => update({ folded })}
        />
      )}
      <Choice
        label="Direction"
        options={[
          [false, "Top-down"],
          [true, "Inverted"],
        ]}
        value={view.inverted}
        onChoose={(inverted) => update({ inverted })}
      />
      <div class="search">
        <input
          id="search"
          type="text"
          role="searchbox"
          aria-label="Search functions"
          placeholder="Search functions"
          autocomplete="off"
          spellcheck={false}
          value={view.search}
          onInput={(event) => update({ search: event.currentTarget.value }, "typing")}
        />
        {found === undefined ? <kbd>/</kbd> : <output id="found">{found}</output>}
      </div>
    </div>
  );
}
