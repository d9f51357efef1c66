import { useRef } from "preact/hooks";
import { Choice } from "../frame/Choice";
import type { Shown } from "../model/shown";
import { Source } from "../source/Source";
import { Neighbours } from "./Neighbours";

interface Props extends Shown {
  fn: number;
  onFocus: (fn?: number) => void;
}

/** The chosen function: its callers and callees, or its lines. */
export function Chosen({ profile, view, current, comparison, update, fn, onFocus }: Props) {
  const heading = useRef<HTMLHeadingElement>(null);
  const { name, module, file } = profile.functions;
  const time = (column: "self" | "total") =>
    comparison?.figures(comparison.baseline[column][fn], current[column][fn]) ??
    profile.amount(current[column][fn]);
  const facts = [`${time("total")} total`, `${time("self")} self`, module[fn], file[fn]];
  const summary = facts.filter(Boolean).join(" · ");
  const follow = (other: number) => {
    // The button that was pressed is about to go.
    heading.current?.focus();
    onFocus(other);
  };
  return (
    <aside aria-label="Chosen function">
      <div class="heading">
        <h2 ref={heading} tabIndex={-1} title={name[fn]}>
          {name[fn]}
        </h2>
        <Choice
          label="Show"
          options={[
            [false, "Calls"],
            [true, "Source"],
          ]}
          value={view.source}
          onChoose={(source) => update({ source })}
        />
        <button class="icon" aria-label="Close" onClick={() => onFocus()}>
          ×
        </button>
        <p class="muted" title={summary}>
          {summary}
        </p>
      </div>
      {!(current.total[fn] || comparison?.baseline.total[fn]) ? (
        <p class="muted absent">It is in none of the stacks that are shown.</p>
      ) : view.source ? (
        <Source {...{ profile, current, fn }} />
      ) : (
        <Neighbours {...{ profile, current, comparison, fn }} onFocus={follow} />
      )}
    </aside>
  );
}
