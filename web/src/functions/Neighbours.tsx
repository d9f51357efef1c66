import { useMemo, useState } from "preact/hooks";
import { bar, count, percent, signed } from "../frame/format";
import { moveInList } from "../frame/input";
import type { Shown } from "../model/shown";
import { neighbours } from "../model/tally";
import { Name } from "./Name";

/** A list starts with what fills half the window, and doubles as it is scrolled. */
const ROW_HEIGHT = 20;

interface Props extends Pick<Shown, "profile" | "current" | "comparison"> {
  fn: number;
  onFocus: (fn: number) => void;
}

/** A function's callers and callees: their shares of its total, or how their parts of it changed. */
export function Neighbours(props: Props) {
  const { profile, current, comparison, fn } = props;
  const [now, before] = useMemo(
    () => [
      neighbours(profile, current, fn),
      comparison && neighbours(profile, comparison.baseline, fn),
    ],
    [profile, current, comparison, fn],
  );
  return (
    <>
      <List
        {...props}
        key={`to ${fn}`}
        title="Callers"
        now={now.callers}
        before={before?.callers}
      />
      <List
        {...props}
        key={`by ${fn}`}
        title="Callees"
        now={now.callees}
        before={before?.callees}
      />
    </>
  );
}

interface ListProps extends Props {
  title: string;
  now: Map<number, number>;
  before?: Map<number, number>;
}

function List({ profile, current, comparison, fn, onFocus, title, now, before }: ListProps) {
  const [limit, setLimit] = useState(Math.ceil(innerHeight / 2 / ROW_HEIGHT));
  const rows = useMemo(() => {
    const others = [...new Set([...now.keys(), ...(before?.keys() ?? [])])];
    const rowOf = (other: number) => {
      const [then, weight] = [before?.get(other) ?? 0, now.get(other) ?? 0];
      return { other, then, weight, size: comparison?.change(then, weight) ?? weight };
    };
    return others.map(rowOf).sort((a, b) => Math.abs(b.size) - Math.abs(a.size));
  }, [now, before, comparison]);
  const onScroll = ({ currentTarget: list }: { currentTarget: Element }) => {
    const isNearEnd = list.scrollTop + 2 * list.clientHeight > list.scrollHeight;
    if (isNearEnd && rows.length > limit) setLimit(2 * limit);
  };
  const { name } = profile.functions;
  const total = current.total[fn];
  return (
    <div role="group" aria-label={title} onScroll={onScroll} onKeyDown={moveInList}>
      <h3>
        {title} {rows.length > 1 && `(${count(rows.length)})`}
      </h3>
      {rows.slice(0, limit).map(({ other, then, weight, size }, index) => (
        <button
          key={index}
          tabIndex={index === 0 ? 0 : -1}
          title={`${name[other]}\n${comparison?.figures(then, weight) ?? profile.amount(weight)}`}
          style={{ backgroundSize: bar(comparison ? 0 : weight / total) }}
          onClick={() => onFocus(other)}
        >
          <Name name={name[other]} />{" "}
          {comparison ? (
            <small
              class={
                comparison.isPartBeyondNoise(fn, then, weight) ? (size > 0 ? "more" : "less") : ""
              }
            >
              {signed(size, (each) => comparison.figure(each))}
            </small>
          ) : (
            <small>{percent(weight, total)}</small>
          )}
        </button>
      ))}
      {rows.length === 0 && <p class="muted">None</p>}
    </div>
  );
}
