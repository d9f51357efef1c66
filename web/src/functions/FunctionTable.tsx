import { useMemo, useRef } from "preact/hooks";
import { functionColour } from "../flame/colours";
import { bar, percent, signed } from "../frame/format";
import { moveInList } from "../frame/input";
import { useScroll } from "../frame/scroll";
import type { Comparison } from "../model/comparison";
import { functionKey } from "../model/profile";
import type { Shown } from "../model/shown";
import type { Column } from "../model/view";
import { Chosen } from "./Chosen";
import { Name } from "./Name";
import { rank } from "./ranking";

const ROW_HEIGHT = 22;
const MORE_ROWS = 100;

export function FunctionTable(props: Shown) {
  const { profile, view, current, comparison, matches, focus, dark, update } = props;
  const { sort, reversed } = view;
  const top = view.tableTop ?? 0;
  // Rows are added ahead of the scrolling.
  const limit =
    Math.ceil(innerHeight / ROW_HEIGHT) + MORE_ROWS * Math.ceil(top / ROW_HEIGHT / MORE_ROWS);
  const ranked = useMemo(
    () => rank(profile, current, comparison, { sort, reversed, matches, limit }),
    [profile, current, comparison, sort, reversed, matches, limit],
  );
  const setFocus = (fn?: number) =>
    update({ focus: fn === undefined ? undefined : functionKey(profile, fn) });

  const rows = useRef<HTMLDivElement>(null);
  const [, onScroll] = useScroll(rows, top, ranked, (tableTop) => update({ tableTop }, "moving"));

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
      <Change comparison={comparison} column={column} fn={fn} />
    ) : (
      <Amount
        profile={profile}
        weight={current[column][fn]}
        whole={current.weight}
        longest={longest[column]}
      />
    );

  const { name, module, file, kind } = profile.functions;
  // A script's file says more than its runtime does.
  const home = (fn: number) => (kind[fn] === "jit" && file[fn].split("/").at(-1)) || module[fn];
  // The rows are one stop for the Tab key.
  const tabStop = ranked.shown.find((fn) => fn === focus) ?? ranked.shown[0];
  return (
    <section class="functions" aria-label="Functions">
      <div class="rows" ref={rows} onScroll={onScroll}>
        <table>
          <thead>
            <tr>
              {heading("name", "Function")}
              {heading("self", comparison ? "Change in self" : "Self")}
              {heading("total", comparison ? "Change in total" : "Total")}
            </tr>
          </thead>
          <tbody onKeyDown={moveInList}>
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
                    <Name name={name[fn]} /> {kind[fn] !== "unnamed" && <small>{home(fn)}</small>}
                  </button>
                </th>
                {cell("self", fn)}
                {cell("total", fn)}
              </tr>
            ))}
          </tbody>
        </table>
        {ranked.count === 0 && matches && <p class="empty">No function here has that name.</p>}
      </div>
      {focus !== undefined && <Chosen {...props} fn={focus} onFocus={setFocus} />}
    </section>
  );
}

type AmountProps = Record<"weight" | "whole" | "longest", number> & Pick<Shown, "profile">;

/** `longest` is the weight whose bar fills the cell. */
function Amount({ profile, weight, whole, longest }: AmountProps) {
  return (
    <td class={weight === 0 ? "muted" : ""} style={{ backgroundSize: bar(weight / longest) }}>
      <small>{profile.amount(weight)}</small> <span>{percent(weight, whole)}</span>
    </td>
  );
}

interface ChangeProps {
  comparison: Comparison;
  column: "self" | "total";
  fn: number;
}

function Change({ comparison, column, fn }: ChangeProps) {
  const [before, now] = [comparison.baseline[column][fn], comparison.current[column][fn]];
  const isReal = comparison.isBeyondNoise(column, fn);
  const change = comparison.change(before, now);
  return (
    <td
      class={isReal ? (change > 0 ? "more" : "less") : "muted"}
      title={`${comparison.figures(before, now)}, ${isReal ? "beyond" : "within"} sampling noise`}
    >
      <small>{comparison.figure(before * comparison.factor)}</small>{" "}
      <span>{signed(change, (size) => comparison.figure(size))}</span>
    </td>
  );
}
