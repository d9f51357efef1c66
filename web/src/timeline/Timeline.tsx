import { useMemo, useRef, useState } from "preact/hooks";
import { useSize } from "../frame/canvas";
import { count } from "../frame/format";
import { useScroll } from "../frame/scroll";
import type { Measure } from "../model/document";
import type { Recording } from "../model/profile";
import type { Range } from "../model/selection";
import type { Update, View } from "../model/view";
import { Axis, place } from "./Axis";
import { Divider } from "./Divider";
import { LaneRows } from "./LaneRows";
import { lanesOf, threadWeights } from "./lanes";
import { seriesOnce } from "./series";

const BIN_PIXELS = 3;
/** A press that moves less, in pixels, is a click. */
const LEAST_DRAG = 4;
/** Longer profiles are labelled with times of day. */
const LONGEST_STOPWATCH_MS = 120_000;

interface Props {
  profile: Recording;
  view: View;
  measure: Measure;
  update: Update;
  /** Given where the profile cannot be cut by time, and another must be fetched. */
  onRange?: (range: Range) => void;
}

export function Timeline({ profile, view, measure, update, onRange }: Props) {
  const ruler = useRef<HTMLDivElement>(null);
  const { width } = useSize(ruler);
  const [dragged, setDragged] = useState<Range>();
  const { open, more: asked, lanesHeight: height } = view;

  const window = useMemo<Range>(() => {
    const [from, to] = view.window ?? [0, profile.duration_ms];
    return [from, Math.max(to, from + 0.1)];
  }, [profile, view.window]);
  // Hangs repeat other samples, and are drawn over those.
  const shown = measure === "hang" ? profile.measures[0] : measure;
  const weights = useMemo(() => threadWeights(profile, shown), [profile, shown]);
  const lanes = useMemo(
    () => lanesOf(profile, weights, { open, more: asked }),
    [profile, weights, open, asked],
  );
  const scroller = useRef<HTMLElement>(null);
  const [, onScroll] = useScroll(
    scroller,
    view.lanesTop ?? 0,
    `${lanes.length} ${width}`,
    (lanesTop) => update({ lanesTop }, "moving"),
  );
  const seriesFor = useMemo(
    () => seriesOnce(profile, shown, window, Math.max(1, Math.round(width / BIN_PIXELS))),
    [profile, shown, window, width],
  );
  const series = useMemo(() => seriesFor(lanes), [seriesFor, lanes]);
  const peak = Math.max(...series.map(({ total }) => Math.max(...total)));

  const { range } = view.selection;
  const setRange =
    onRange ?? ((chosen) => update({ selection: { ...view.selection, range: chosen } }));

  const onPointerDown = (press: PointerEvent) => {
    const left = ruler.current?.getBoundingClientRect().left ?? 0;
    if (press.button !== 0 || press.clientX < left || press.clientX > left + width) return;
    const [from, to] = window;
    const timeAt = (x: number) => from + Math.min(Math.max((x - left) / width, 0), 1) * (to - from);
    const rangeTo = ({ clientX: x }: PointerEvent): Range | undefined =>
      Math.abs(x - press.clientX) < LEAST_DRAG
        ? undefined
        : [timeAt(Math.min(x, press.clientX)), timeAt(Math.max(x, press.clientX))];
    const drag = new AbortController();
    const { signal } = drag;
    const stop = () => {
      setDragged(undefined);
      // The click that follows a release comes first.
      setTimeout(() => drag.abort());
    };
    const onRelease = (release: PointerEvent) => {
      const chosen = rangeTo(release);
      stop();
      if (chosen === undefined) return;
      setRange(chosen);
      addEventListener("click", (click) => click.stopPropagation(), {
        capture: true,
        once: true,
        signal,
      });
    };
    addEventListener("pointermove", (move) => move.buttons > 0 && setDragged(rangeTo(move)), {
      signal,
    });
    addEventListener("pointerup", onRelease, { once: true, signal });
    addEventListener("pointercancel", stop, { signal });
  };

  const marked = dragged ?? range;
  const showMore = (parent: string) => update({ more: [...asked, parent] });
  const hasClock = onRange !== undefined || profile.duration_ms > LONGEST_STOPWATCH_MS;
  return (
    <>
      <section
        class="timeline"
        ref={scroller}
        onScroll={onScroll}
        aria-label="Timeline"
        style={{ maxHeight: height && `${height}px` }}
      >
        <div onPointerDown={onPointerDown}>
          <div class="scale">
            <div class="label">
              {range && range.join() !== view.window?.join() && (
                <button class="plain" onClick={() => update({ window: range })}>
                  Zoom to range
                </button>
              )}
              {view.window && (
                <button class="plain" onClick={() => update({ window: undefined })}>
                  Show all time
                </button>
              )}
            </div>
            <div ref={ruler}>
              <Axis
                window={window}
                width={width}
                clockStart={hasClock ? profile.start_unix_ms : undefined}
                range={range}
                onRange={setRange}
              />
            </div>
          </div>
          {lanes.map((lane, index) => {
            const { more } = lane;
            return (
              <div key={lane.key}>
                <LaneRows
                  {...{ profile, view, lane, peak, window, width, update }}
                  series={series[index]}
                />
                {more && (
                  <button class="plain more" onClick={() => showMore(more.parent)}>
                    Show more lanes ({count(more.count)} left)
                  </button>
                )}
              </div>
            );
          })}
          {profile.markers_left_out > 0 && (
            <p class="muted more">
              {count(profile.markers_left_out)} later markers are left out. Export less time to see
              them.
            </p>
          )}
          <div class="overlay">{marked && <div style={place(window, ...marked)} />}</div>
        </div>
      </section>
      <Divider onHeight={(edge) => update({ lanesHeight: Math.round(edge) }, "moving")} />
    </>
  );
}
