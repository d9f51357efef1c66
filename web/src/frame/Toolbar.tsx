import type { Measure, Scale } from "../model/document";
import type { Profile } from "../model/profile";
import type { Selection } from "../model/selection";
import type { Update, View } from "../model/view";
import { Choice } from "./Choice";
import { duration, percent } from "./format";

const MEASURE_NAMES: Record<Measure, string> = { cpu: "CPU", off_cpu: "Off-CPU", hang: "Hangs" };

interface Part {
  kind: string;
  text: string;
  /** What takes this part out of the selection. */
  without: Selection;
}

function partsOf(profile: Profile, selection: Selection): Part[] {
  const { type, phase, activity, range } = selection;
  const process = profile.processes.find(({ key }) => key === selection.process);
  const thread = profile.threads.find(
    ({ key, process }) =>
      key === selection.thread && profile.processes[process].key === selection.process,
  );
  const part = (kind: string, text: string | undefined, ...keys: (keyof Selection)[]) => {
    const without = Object.fromEntries(keys.map((key) => [key, undefined]));
    return text === undefined ? [] : [{ kind, text, without }];
  };
  const isRedundant = process?.pid === null && selection.thread !== undefined;
  const processText = process ? String(process.pid ?? process.name) : selection.process;
  return [
    ...part("type", type, "type", "process", "thread"),
    ...part("process", isRedundant ? undefined : processText, "process", "thread"),
    ...part("thread", thread?.name ?? selection.thread, "thread"),
    ...part("phase", phase, "phase"),
    ...part("activity", activity, "activity"),
    ...part("time", range && `${duration(range[1] - range[0])} at ${duration(range[0])}`, "range"),
  ];
}

interface Props {
  profile: Profile;
  view: View;
  measure: Measure;
  scale: Scale;
  /** Absent where there is too little to fold. */
  folded?: boolean;
  /** The share of the selection that the search finds. */
  found?: string;
  update: Update;
}

export function Toolbar({ profile, view, measure, scale, folded, found, update }: Props) {
  const { selection, baseline } = view;
  const parts = partsOf(profile, selection);
  const isComparing = baseline !== undefined || profile.baseline !== null;
  const scales: [Scale, string][] = [
    ["share", "By share"],
    ["time", "By time"],
  ];
  const { label, gate } = profile.judgement ?? {};
  if (label) scales.push(["given", label]);
  return (
    <div class="toolbar">
      <div class="selection" role="group" aria-label="Selection">
        {baseline && (
          <>
            <button
              class="chip baseline"
              title="Stop comparing"
              onClick={() => update({ baseline: undefined })}
            >
              <small>baseline</small>{" "}
              {partsOf(profile, baseline)
                .map((part) => part.text)
                .join(", ") || "everything"}
            </button>
            <span class="muted">→</span>
          </>
        )}
        {parts.map(({ kind, text, without }) => (
          <button
            key={kind}
            class="chip"
            title="Remove from the selection"
            onClick={() => update({ selection: { ...selection, ...without } })}
          >
            <small>{kind}</small> {text}
          </button>
        ))}
        {parts.length === 0 && (
          <span class="muted">
            {profile.baseline === null
              ? "Everything. Click a lane, a phase or an activity, or drag over time."
              : "Everything."}
          </span>
        )}
        {!isComparing && parts.length > 0 && (
          <button
            class="plain"
            title="Keep this as the baseline, then select something else"
            onClick={() => update({ baseline: selection })}
          >
            Compare with…
          </button>
        )}
      </div>
      {gate && (
        <p class="figure" id="gate">
          <i class={gate.passed ? "good" : "poor"} />
          The gate of {percent(gate.limit)} <b>{gate.passed ? "passed" : "failed"}</b>
        </p>
      )}
      {isComparing && (
        <Choice
          label="Compare"
          options={scales}
          value={scale}
          onChoose={(chosen) => update({ scale: chosen })}
        />
      )}
      {profile.measures.length > 1 && (
        <Choice
          label="Measure"
          options={profile.measures.map((each) => [each, MEASURE_NAMES[each]] as const)}
          value={measure}
          onChoose={(chosen) => update({ measure: chosen, zoom: [] })}
        />
      )}
      {folded !== undefined && (
        <Choice
          label="Code with no symbols"
          options={[
            [true, "By file"],
            [false, "By address"],
          ]}
          value={folded}
          onChoose={(chosen) => update({ folded: chosen, zoom: [] })}
        />
      )}
      <Choice
        label="Direction"
        options={[
          [false, "Top-down"],
          [true, "Inverted"],
        ]}
        value={view.inverted}
        onChoose={(inverted) => update({ inverted, zoom: [] })}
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
          onInput={(event) => update({ search: event.currentTarget.value }, view.search !== "")}
        />
        {found === undefined ? <kbd>/</kbd> : <output id="found">{found}</output>}
      </div>
    </div>
  );
}
