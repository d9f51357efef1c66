import { useLayoutEffect, useMemo } from "preact/hooks";
import { FlameGraph } from "./flame/FlameGraph";
import { Facets } from "./frame/Facets";
import { percent } from "./frame/format";
import { Header } from "./frame/Header";
import { Summary } from "./frame/Summary";
import { Toolbar } from "./frame/Toolbar";
import { FunctionTable } from "./functions/FunctionTable";
import { Comparison } from "./model/comparison";
import { foldUnnamed, unnamedShare } from "./model/fold";
import { functionOf, prepare, search, type Profile } from "./model/profile";
import type { Range } from "./model/selection";
import { tally } from "./model/tally";
import { useView, type Update, type View } from "./model/view";
import { Timeline } from "./timeline/Timeline";

/** Parts of all functions: below the first, folding is not offered; above the second, it is on. */
const [FEW_UNNAMED, MANY_UNNAMED] = [0.02, 0.4];

interface Props {
  profile: Profile;
  dark: boolean;
  onTheme: () => void;
  onRange?: (range: Range) => void;
}

/** One profile: the view in the URL decides a tally, and every part shows that tally. */
export function Viewer({ profile: recorded, dark, onTheme, onRange }: Props) {
  const [view, update] = useView();
  // A comparison of two builds has folded them already.
  const unnamed = useMemo(
    () => (recorded.baseline === null ? unnamedShare(recorded) : 0),
    [recorded],
  );
  const folded = unnamed < FEW_UNNAMED ? undefined : (view.folded ?? unnamed > MANY_UNNAMED);
  const profile = useMemo(
    () => (folded ? prepare(foldUnnamed(recorded)) : recorded),
    [recorded, folded],
  );
  useShortcuts(view, update);
  const { selection } = view;
  const { judgement } = profile;
  const scale = view.scale ?? judgement?.scale ?? "share";
  const wanted = view.measure ?? judgement?.measure;
  const measure =
    profile.measures.find((each) => each === wanted) ?? profile.measures.at(0) ?? "cpu";

  const current = useMemo(() => tally(profile, selection, measure), [profile, selection, measure]);
  const hasOwnBaseline = profile.baseline !== null;
  const against = hasOwnBaseline ? selection : view.baseline;
  const baseline = useMemo(
    () => against && tally(profile, against, measure, hasOwnBaseline),
    [profile, against, measure, hasOwnBaseline],
  );
  const comparison = useMemo(
    () => baseline && new Comparison(baseline, current, scale, judgement?.factor),
    [baseline, current, scale, judgement],
  );
  const matches = useMemo(() => search(profile, view.search), [profile, view.search]);
  const found = useMemo(
    () => matches && percent(profile.calls.weightUnder(matches, current.sums), current.weight),
    [profile, matches, current],
  );
  const focus = useMemo(
    () => (view.focus === undefined ? undefined : functionOf(profile, view.focus)),
    [profile, view.focus],
  );

  const shared = { profile, view, update };
  const tallied = { ...shared, current, comparison, matches, focus, dark };
  return (
    <>
      <Header onTheme={onTheme}>
        <Summary profile={profile} measure={measure} current={current} baseline={baseline} />
      </Header>
      {!hasOwnBaseline && profile.threads.length > 0 && (
        <Timeline {...shared} measure={measure} onRange={onRange} />
      )}
      <Facets
        profile={profile}
        measure={measure}
        selection={selection}
        onSelect={(chosen) => update({ selection: chosen })}
      />
      <Toolbar {...shared} measure={measure} scale={scale} folded={folded} found={found} />
      <main>
        <FlameGraph {...tallied} />
        <FunctionTable {...tallied} />
      </main>
    </>
  );
}

function useShortcuts(view: View, update: Update) {
  useLayoutEffect(() => {
    const onKeyDown = (event: KeyboardEvent) => {
      if (event.ctrlKey || event.metaKey || event.altKey) return;
      const { key, target } = event;
      const isTyping = target instanceof HTMLInputElement || target instanceof HTMLSelectElement;
      if (key === "Escape" && document.querySelector(":popover-open") === null) {
        if (view.search !== "") update({ search: "" });
        else if (isTyping) target.blur();
        else update(view.zoom.length > 0 ? { zoom: [] } : { selection: {}, focus: undefined });
      } else if (key === "/" && !isTyping) {
        event.preventDefault();
        document.getElementById("search")?.focus();
      } else if (key === "i" && !isTyping) {
        update({ inverted: !view.inverted, zoom: [] });
      }
    };
    addEventListener("keydown", onKeyDown);
    return () => removeEventListener("keydown", onKeyDown);
  }, [view, update]);
}
