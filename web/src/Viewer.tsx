import { useLayoutEffect, useMemo } from "preact/hooks";
import { FlameGraph } from "./flame/FlameGraph";
import { Facets } from "./frame/Facets";
import { percent } from "./frame/format";
import { Header } from "./frame/Header";
import { useShortcuts } from "./frame/input";
import { Summary } from "./frame/Summary";
import { Toolbar } from "./frame/Toolbar";
import { FunctionTable } from "./functions/FunctionTable";
import { Comparison } from "./model/comparison";
import type { Measure } from "./model/document";
import { functionOf, type Recording } from "./model/profile";
import { search } from "./model/search";
import { isSame, type Range } from "./model/selection";
import { useProfile } from "./model/shapes";
import { tally } from "./model/tally";
import type { Update, View } from "./model/view";
import { Timeline } from "./timeline/Timeline";

/** What a collector's page does by asking for another profile. */
export interface Remote {
  /** The profile is that of an earlier query. */
  isStale: boolean;
  measures: Measure[];
  onMeasure: (measure: Measure) => void;
  onRange: (range: Range) => void;
}

interface Props {
  recording: Recording;
  view: View;
  update: Update;
  dark: boolean;
  onTheme: () => void;
  remote?: Remote;
}

/** One profile: the view in the URL decides a tally, and every part shows that tally. */
export function Viewer({ recording, view, update, dark, onTheme, remote }: Props) {
  useShortcuts(view, update);
  const { selection } = view;
  const { judgement, measures } = recording;
  const scale = view.scale ?? judgement?.scale ?? "share";
  const wanted = view.measure ?? judgement?.measure;
  const measure = measures.find((each) => each === wanted) ?? measures.at(0) ?? "cpu";

  // A page has one way to compare: its document's two sides, a collector's pickers, or its toolbar.
  const hasOwnBaseline = recording.baseline !== null;
  const canCompare = !hasOwnBaseline && remote === undefined;
  const kept = canCompare ? view.baseline : undefined;
  const against = hasOwnBaseline ? selection : kept && !isSame(kept, selection) ? kept : undefined;

  const frames = view.frames ?? recording.frames;
  // `diff` compares the functions that waited.
  const wakers = against === undefined || measure === "cpu";
  const profile = useProfile(recording, { frames, folded: view.folded, wakers });
  const current = useMemo(() => tally(profile, selection, measure), [profile, selection, measure]);
  const baseline = useMemo(
    () => against && tally(profile, against, measure, hasOwnBaseline),
    [profile, against, measure, hasOwnBaseline],
  );
  const hidesIdle = measure === "off_cpu" && measures.includes("idle");
  const idle = useMemo(
    () => (hidesIdle ? tally(profile, selection, "idle") : undefined),
    [profile, selection, hidesIdle],
  );
  const comparison = useMemo(
    () =>
      baseline && baseline.weight > 0 && current.weight > 0
        ? new Comparison(profile, baseline, current, scale)
        : undefined,
    [profile, baseline, current, scale],
  );
  const matches = useMemo(() => search(profile.functions, view.search), [profile, view.search]);
  const found = useMemo(
    () => matches && percent(profile.calls.weightUnder(matches, current.sums), current.weight),
    [profile, matches, current],
  );
  const focus = useMemo(
    () => (view.focus === undefined ? undefined : functionOf(profile, view.focus)),
    [profile, view.focus],
  );

  const isStale = remote?.isStale ?? false;
  useLayoutEffect(() => {
    if (!canCompare && view.baseline) update({ baseline: undefined }, "same");
  }, [canCompare, view.baseline, update]);

  const shared = { profile, view, update };
  const tallied = { ...shared, current, comparison, matches, focus, dark };
  const emptySide = baseline && !comparison && (current.weight > 0 ? "baseline" : "selection");
  return (
    <>
      <Header onTheme={onTheme}>
        <Summary {...{ profile, measure, current, baseline, idle, comparison }} />
      </Header>
      {!hasOwnBaseline && profile.threads.length > 0 && (
        <Timeline {...shared} profile={recording} measure={measure} onRange={remote?.onRange} />
      )}
      <Facets
        profile={recording}
        measure={measure}
        selection={selection}
        onSelect={(chosen) => update({ selection: chosen })}
      />
      <Toolbar
        {...shared}
        {...{ measure, frames, canCompare, found }}
        scale={baseline && scale}
        measures={remote?.measures ?? measures}
        onMeasure={remote?.onMeasure ?? ((chosen) => update({ measure: chosen }))}
      />
      {emptySide && (
        <p class="notice" role="status">
          No samples on this side: <b>the {emptySide}</b>. There is nothing to compare
          {emptySide === "baseline" && ", so the selection is shown alone"}.
        </p>
      )}
      <main>
        <FlameGraph {...tallied} isStale={isStale} />
        <FunctionTable {...tallied} />
      </main>
    </>
  );
}
