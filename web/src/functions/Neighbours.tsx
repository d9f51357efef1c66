import { useMemo } from "preact/hooks";
import { bar, duration, percent } from "../frame/format";
import type { Profile } from "../model/profile";
import { neighbours, type Tally } from "../model/tally";
import { Name } from "./Name";

const MOST_ROWS = 25;

interface Props {
  profile: Profile;
  current: Tally;
  fn: number;
  onFocus: (fn?: number) => void;
}

/** A function's callers and callees, as shares of its own total. */
export function Neighbours({ profile, current, fn, onFocus }: Props) {
  const { callers, callees } = useMemo(
    () => neighbours(profile, current, fn),
    [profile, current, fn],
  );
  const { name, module, file } = profile.functions;
  const total = current.total[fn];
  const list = (title: string, weights: Map<number, number>) => (
    <div role="group" aria-label={title}>
      <h3>{title}</h3>
      {[...weights]
        .sort((a, b) => b[1] - a[1])
        .slice(0, MOST_ROWS)
        .map(([other, weight], index) => (
          <button
            key={index}
            title={`${name[other]}\n${duration(weight)}`}
            style={{ backgroundSize: bar(weight / total) }}
            onClick={() => onFocus(other)}
          >
            <Name name={name[other]} /> <small>{percent(weight, total)}</small>
          </button>
        ))}
      {weights.size === 0 && <p class="muted">None</p>}
      {weights.size > MOST_ROWS && <p class="muted">and {weights.size - MOST_ROWS} more</p>}
    </div>
  );
  const facts = [
    `${duration(total)} total`,
    `${duration(current.self[fn])} self`,
    module[fn],
    file[fn],
  ];
  return (
    <aside aria-label="Callers and callees">
      <div class="heading">
        <h2 title={name[fn]}>{name[fn]}</h2>
        <button class="icon" aria-label="Close" onClick={() => onFocus()}>
          ×
        </button>
        <p class="muted" title={file[fn]}>
          {facts.filter(Boolean).join(" · ")}
        </p>
      </div>
      {list("Callers", callers)}
      {list("Callees", callees)}
    </aside>
  );
}
