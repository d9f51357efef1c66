import { localTime } from "../frame/format";
import type { Range } from "../model/selection";

const SECOND = 1000;
const MINUTE = 60 * SECOND;
const DAY = 1440 * MINUTE;
const STEPS = [
  ...[0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500],
  ...[1, 2, 5, 10, 15, 30].map((seconds) => seconds * SECOND),
  ...[1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720].map((minutes) => minutes * MINUTE),
  ...[1, 2, 7, 28].map((days) => days * DAY),
];

/** The CSS that puts a stretch of time in its place on a track. */
export function place([from, to]: Range, start: number, end: number) {
  const at = (time: number) => (100 * (Math.min(Math.max(time, from), to) - from)) / (to - from);
  return { left: `${at(start)}%`, width: `${at(end) - at(start)}%` };
}

/** `clockStart` is given where the labels are times of day, and not times since the start. */
function ticksOf([from, to]: Range, width: number, clockStart?: number) {
  const least = ((to - from) * 90) / Math.max(width, 90);
  const step = STEPS.find((candidate) => candidate >= least) ?? least;
  const isClock = clockStart !== undefined && step >= SECOND;
  const shift = isClock ? clockStart - new Date(clockStart).getTimezoneOffset() * MINUTE : 0;
  const label = (time: number) => {
    if (!isClock) {
      return to < SECOND ? `${+time.toFixed(2)} ms` : `${+(time / SECOND).toFixed(5)} s`;
    }
    const text = localTime(Math.round(clockStart + time)).replace("T", " ");
    return text.slice(to - from > DAY ? 5 : 11, step >= MINUTE ? 16 : 19);
  };
  const ticks = [];
  const first = Math.ceil((from + shift) / step) * step - shift;
  for (let index = 0; first + index * step < to - least / 2; index++) {
    ticks.push({ time: first + index * step, text: label(first + index * step) });
  }
  return ticks;
}

interface Props {
  window: Range;
  width: number;
  clockStart?: number;
  range?: Range;
  onRange: (range: Range) => void;
}

export function Axis({ window, width, clockStart, range, onRange }: Props) {
  const onKeyDown = (event: KeyboardEvent) => {
    if ((event.key !== "ArrowLeft" && event.key !== "ArrowRight") || event.altKey) return;
    event.preventDefault();
    const [first, last] = window;
    const step = (last - first) / 20;
    if (range === undefined) return onRange([first, first + 2 * step]);
    const [from, to] = range;
    const move = event.key === "ArrowLeft" ? -step : step;
    if (event.shiftKey) return onRange([from, Math.min(Math.max(to + move, from + step), last)]);
    const allowed = Math.min(Math.max(move, first - from), last - to);
    return onRange([from + allowed, to + allowed]);
  };
  return (
    <div
      class="axis"
      tabIndex={0}
      role="application"
      aria-label="Time. The arrow keys move the range, and with Shift resize it."
      onKeyDown={onKeyDown}
    >
      {ticksOf(window, width, clockStart).map(({ time, text }) => (
        <span key={time} style={{ left: place(window, time, time).left }}>
          {text}
        </span>
      ))}
    </div>
  );
}
