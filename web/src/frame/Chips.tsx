import type { Profile } from "../model/profile";
import { isSame, type Selection } from "../model/selection";
import type { Update, View } from "../model/view";
import { duration } from "./format";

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
  const isSum = process?.pid === null;
  const isRedundant = isSum && profile.by === null && selection.thread !== undefined;
  const processText = process ? String(process.pid ?? process.name) : selection.process;
  return [
    ...part(profile.by ?? "type", type, "type", "process", "thread"),
    ...part(
      isSum && profile.by !== null ? "type" : "process",
      isRedundant ? undefined : processText,
      "process",
      "thread",
    ),
    ...part(
      "thread",
      thread ? `${thread.name} ${thread.tid ?? ""}`.trim() : selection.thread,
      "thread",
    ),
    ...part("phase", phase, "phase"),
    ...part("activity", activity, "activity"),
    ...part("during", selection.during, "during", "slower-than"),
    ...part("slower than", selection["slower-than"], "slower-than"),
    ...part("trace", selection.trace, "trace"),
    ...part("value", selection.value, "value"),
    ...part("time", range && `${duration(range[1] - range[0])} at ${duration(range[0])}`, "range"),
  ];
}

interface Props {
  profile: Profile;
  view: View;
  canCompare: boolean;
  update: Update;
}

/** What is selected, and what it is compared with. A click on a part removes it. */
export function Chips({ profile, view, canCompare, update }: Props) {
  const { selection } = view;
  const baseline = canCompare ? view.baseline : undefined;
  const parts = partsOf(profile, selection);
  return (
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
      {baseline && isSame(baseline, selection) ? (
        <span role="status">Now select what to compare it with.</span>
      ) : (
        parts.map(({ kind, text, without }) => (
          <button
            key={kind}
            class="chip"
            title="Remove from the selection"
            onClick={() => update({ selection: { ...selection, ...without } })}
          >
            <small>{kind}</small> {text}
          </button>
        ))
      )}
      {parts.length === 0 && (
        <span class="muted">
          {profile.baseline === null && !baseline
            ? "Everything. Click a lane, a phase or an activity, or drag over time."
            : "Everything."}
        </span>
      )}
      {canCompare && !baseline && parts.length > 0 && (
        <button
          class="plain"
          title="Keep this as the baseline, then select something else"
          onClick={() => update({ baseline: selection })}
        >
          Compare with…
        </button>
      )}
    </div>
  );
}
