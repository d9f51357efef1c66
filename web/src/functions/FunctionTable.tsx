import { useMemo, useState } from "preact/hooks";
import { functionColour } from "../flame/colours";
import { bar, count, duration, percent, signed } from "../frame/format";
import type { Comparison } from "../model/comparison";
import { functionKey } from "../model/profile";
import type { Shown } from "../model/shown";
import type { Column } from "../model/view";
import { Name } from "./Name";
import { Neighbours } from "./Neighbours";
import { rank } from "./ranking";

const ROW_HEIGHT = 22;
const MORE_ROWS = 100;

export function FunctionTable(props: Shown) {
  const { profile, view, current, comparison, matches, focus, dark, update } = props;
  const { sort, reversed } = view;
  const [limit, setLimit] = useState(Math.ceil(innerHeight / ROW_HEIGHT));
  const ranked = useMemo(
    () => rank(profile, current, comparison, { sort, reversed, matches, limit }),
    [profile, current, comparison, sort, reversed, matches, limit],
  );
  const setFocus = (fn?: number) =>
    update({ focus: fn === undefined ? undefined : functionKey(profile, fn) });

  const onScroll = ({ currentTarget: rows }: { currentTarget: Element }) => {
    const isNearEnd = rows.scrollTop + 1.2 * rows.clientHeight > rows.scrollHeight;
    if (isNearEnd && ranked.count > limit) setLimit(limit + MORE_ROWS);
  };

  const heading = (column: Column, text: string) => {
    const direction = (column === "name") === reversed ? "descending" : "ascending";
    return (
      <th class={column} aria-sort={sort === column ? direction : undefined}>
        <button onClick={() => update({ sort: column, reversed: sort === column && !reversed })}>
          {text}
        </button>
      </th>
    );
  };
  const largest = (weights: Float64Array) =>
    ranked.shown.reduce((most, fn) => Math.max(most, weights[fn]), 0);
  const longest = { self: largest(current.self), total: current.weight };
  const cell = (column: "self" | "total", fn: number) =>
    comparison ? (
      <Change
        comparison={comparison}
        before={comparison.baseline[column][fn]}
        now={current[column][fn]}
      />
    ) : (
      <Amount weight={current[column][fn]} whole={current.weight} longest={longest[column]} />
    );

  const { name, module, kind } = profile.functions;
  // The rows are one stop for the Tab key.
  const tabStop = ranked.shown.find((fn) => fn === focus) ?? ranked.shown[0];
  return (
    <section class="functions" aria-label="Functions">
      <div class="rows" onScroll={onScroll}>
        <table>
          <thead>
            <tr>
              {heading("name", "Function")}
              {heading("self", comparison ? "Change in self" : "Self")}
              {heading("total", comparison ? "Change in total" : "Total")}
            </tr>
          </thead>
          <tbody onKeyDown={moveFocus}>
            {ranked.shown.map((fn, index) => (
              <tr
                key={index}
                class={fn === focus ? "chosen" : ""}
                onClick={() => setFocus(fn === focus ? undefined : fn)}
              >
                <th scope="row" title={`${name[fn]}\n${module[fn]}`}>
                  <button tabIndex={fn === tabStop ? 0 : -1} aria-pressed={fn === focus}>
                    <i
                      style={{ background: functionColour(kind[fn], module[fn], name[fn], dark) }}
                    />
                    <Name name={name[fn]} /> {kind[fn] !== "unnamed" && <small>{module[fn]}</small>}
                  </button>
                </th>
                {cell("self", fn)}
                {cell("total", fn)}
              </tr>
            ))}
          </tbody>
        </table>
        {ranked.count > limit && (
          <button class="plain more" onClick={() => setLimit(limit + MORE_ROWS)}>
            Show more of {count(ranked.count)}
          </button>
        )}
        {ranked.count === 0 && matches && <p class="empty">No function here has that name.</p>}
      </div>
      {focus !== undefined && (
        <Neighbours profile={profile} current={current} fn={focus} onFocus={setFocus} />
      )}
    </section>
  );
}

function moveFocus(event: KeyboardEvent) {
  if (event.key !== "ArrowDown" && event.key !== "ArrowUp") return;
  event.preventDefault();
  const row = document.activeElement?.closest("tr");
  const next = event.key === "ArrowDown" ? row?.nextElementSibling : row?.previousElementSibling;
  next?.querySelector("button")?.focus();
}

/** `longest` is the weight whose bar fills the cell. */
function Amount({ weight, whole, longest }: Record<"weight" | "whole" | "longest", number>) {
  return (
    <td class={weight === 0 ? "muted" : ""} style={{ backgroundSize: bar(weight / longest) }}>
      <small>{duration(weight)}</small> <span>{percent(weight, whole)}</span>
    </td>
  );
}

function Change({
  comparison,
  before,
  now,
}: {
  comparison: Comparison;
  before: number;
  now: number;
}) {
  const { baseline, current } = comparison;
  const isReal = comparison.isBeyondNoise(before, now);
  const change = comparison.change(before, now);
  const byShare = comparison.scale === "share";
  const shown = (weight: number, whole: number) =>
    byShare ? percent(weight, whole) : duration(weight);
  const then = byShare ? percent(before, baseline.weight) : duration(before * comparison.factor);
  const sides = `${then} → ${shown(now, current.weight)}`;
  return (
    <td
      class={isReal ? (change > 0 ? "more" : "less") : "muted"}
      title={`${sides}, ${isReal ? "beyond" : "within"} sampling noise`}
    >
      <small>{then}</small>{" "}
      <span>{signed(change, (size) => shown(size, current.weight || baseline.weight))}</span>
    </td>
  );
}
