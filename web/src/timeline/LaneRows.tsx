import { useMemo } from "preact/hooks";
import { count, duration } from "../frame/format";
import { phaseColour } from "../frame/theme";
import type { Hang } from "../model/document";
import type { Recording } from "../model/profile";
import {
  inScope,
  isUnder,
  scopeOf,
  type Range,
  type Scope,
  type Selection,
} from "../model/selection";
import type { Update, View } from "../model/view";
import { place } from "./Axis";
import type { Lane } from "./lanes";
import { bandsOf, type Series } from "./series";
import { Heat, Load, Markers } from "./tracks";

/** The others are in the legend. */
const MOST_ACTIVITIES = 3;
const NO_SCOPE: Scope = { type: undefined, process: undefined, thread: undefined };

interface Props {
  profile: Recording;
  view: View;
  lane: Lane;
  series: Series;
  /** The highest load in any lane. */
  peak: number;
  window: Range;
  width: number;
  update: Update;
}

/** One lane: its load and phases, then its activities and markers unless its children show them. */
export function LaneRows({ profile, view, lane, series, peak, window, width, update }: Props) {
  const { selection, open } = view;
  const { markers, hangs } = useMemo(() => {
    const threads = new Set(lane.isOpen ? [] : lane.threads);
    const isHere = ({ thread }: Hang) => threads.has(thread);
    return {
      markers: profile.markers.filter(isHere).sort((a, b) => a.start - b.start),
      hangs: profile.hangs.filter(isHere),
    };
  }, [profile, lane]);
  const bands = useMemo(
    () => (lane.scope.thread === undefined ? bandsOf(lane, series, window) : []),
    [lane, series, window],
  );
  const activities = useMemo(() => {
    const sum = (values: Float64Array) => values.reduce((a, b) => a + b);
    const busy = [...(lane.isOpen ? [] : series.activities)].filter(
      ([, values]) => sum(values) > 0,
    );
    return busy.sort((a, b) => sum(b[1]) - sum(a[1])).slice(0, MOST_ACTIVITIES);
  }, [lane, series]);

  const { type, process, thread } = lane.scope;
  const isChosen =
    selection.type === type && selection.process === process && selection.thread === thread;
  const isOutside = !lane.threads.some((index) => inScope(profile, index, selection));
  const select = (change: Selection) =>
    update({ selection: { ...selection, ...NO_SCOPE, ...change } });
  const toggleLane = () => select(isChosen ? {} : lane.scope);
  const toggle = (key: "phase" | "activity", name: string) =>
    select(
      isChosen && selection[key] === name ? { [key]: undefined } : { ...lane.scope, [key]: name },
    );
  const selectHang = ({ thread, start, end }: Hang) =>
    update({ measure: "hang", selection: { ...scopeOf(profile, thread), range: [start, end] } });
  // An earlier choice of phase or activity would leave out a part of the interval.
  const selectMarker = ({ thread, start, end }: Hang) =>
    update({
      selection: { ...scopeOf(profile, thread), range: end > start ? [start, end] : undefined },
    });

  const ownPeak = Math.max(...series.total);
  return (
    <div
      class={`lane${isChosen ? " chosen" : ""}${isOutside ? " outside" : ""}`}
      role="group"
      aria-label={`Lane ${lane.name} ${lane.detail}`}
      style={{ "--level": lane.level }}
    >
      <div class="label">
        {lane.isOpen !== undefined && (
          <button
            class="opener"
            aria-label={`Open ${lane.name}`}
            aria-expanded={lane.isOpen}
            onClick={() =>
              update({
                open: lane.isOpen ? open.filter((key) => key !== lane.key) : [...open, lane.key],
              })
            }
          />
        )}
        <button
          class="name"
          aria-pressed={isChosen}
          title={`${lane.name} ${lane.detail}`}
          onClick={toggleLane}
        >
          <b>{lane.name}</b> <small>{lane.detail}</small> <span>{profile.amount(lane.weight)}</span>
        </button>
      </div>
      <div class="track">
        <div onClick={toggleLane} title={`At most ${ownPeak.toFixed(2)} threads at once`}>
          <Load
            series={series}
            phases={profile.phases}
            chosenPhase={selection.phase}
            ceiling={Math.max(ownPeak, peak / 2)}
            width={width}
            height={bands.length > 0 ? 20 : 22}
          />
        </div>
        {bands.length > 0 && (
          <div class="bands">
            {bands.map(({ phase, start, end }) => (
              <button
                key={start}
                class={
                  selection.phase === undefined || isUnder(phase, selection.phase) ? "" : "outside"
                }
                // The legend leads to the same by keyboard, with one stop for each phase.
                tabIndex={-1}
                title={`${phase}: from ${duration(start)}, for ${duration(end - start)}`}
                style={{
                  ...place(window, start, end),
                  "--phase": phaseColour(profile.phases, phase),
                }}
                onClick={() => toggle("phase", phase)}
              >
                {((end - start) / (window[1] - window[0])) * width > 26 && phase}
              </button>
            ))}
          </div>
        )}
        {hangs
          .filter(({ start, end }) => end >= window[0] && start <= window[1])
          .map((hang, index) => (
            <button
              key={index}
              class="hang"
              title={`Hang of ${profile.threads[hang.thread].name} at ${duration(hang.start)}`}
              style={place(window, hang.start, hang.end)}
              onClick={() => selectHang(hang)}
            >
              hang
            </button>
          ))}
      </div>
      {activities.map(([name, values]) => (
        <>
          <button
            class="label minor"
            aria-pressed={isChosen && selection.activity === name}
            onClick={() => toggle("activity", name)}
          >
            {name}
          </button>
          <div class="track minor" onClick={() => toggle("activity", name)}>
            <Heat values={values} width={width} />
          </div>
        </>
      ))}
      {markers.length > 0 && (
        <>
          <div class="label minor">
            {count(markers.length)} {markers.length === 1 ? "marker" : "markers"}
          </div>
          <div class="track minor">
            <Markers
              markers={markers}
              window={window}
              width={width}
              onPick={selectMarker}
              threads={profile.threads}
            />
          </div>
        </>
      )}
    </div>
  );
}
