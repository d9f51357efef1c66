// Everything that the reader has chosen. It lives in the URL's fragment, so a link shows the same.

import { useCallback, useEffect, useRef, useState } from "preact/hooks";
import { addStep, amendStep, amendStepSoon } from "./address";
import { MEASURES, type Level, type Measure, type Scale } from "./document";
import { REQUEST_FIELDS } from "./requests";
import type { Range, Selection } from "./selection";

export type Column = "name" | "self" | "total";

export interface View {
  selection: Selection;
  /** A selection of the same profile to compare with. */
  baseline?: Selection;
  scale?: Scale;
  measure?: Measure;
  /** The time that the timeline shows, where that is not all. */
  window?: Range;
  /** The keys of the lanes that are open. */
  open: string[];
  /** A lane's key stands here once for each time that more of its children were asked for. */
  more: string[];
  inverted: boolean;
  frames?: Level;
  /** Whether unnamed frames are folded by file. */
  folded: boolean;
  search: string;
  /** Function keys, from the flame graph's root to the box that fills its width. */
  zoom: string[];
  /** The key of the function whose callers and callees are shown. */
  focus?: string;
  /** Whether its lines are shown in their place. */
  source: boolean;
  sort: Column;
  reversed: boolean;
  /** In pixels: the timeline's height, and how far each part is scrolled. */
  lanesHeight?: number;
  lanesTop?: number;
  graphTop?: number;
  tableTop?: number;
}

/**
 * What a change does to the browser's history. It is a `new` step, or part of the `same` one, as
 * the many changes of a scroll or a drag (`moving`) are. A run of `typing` is one step.
 */
type Step = "new" | "same" | "moving" | "typing";

export type Update = (change: Partial<View>, step?: Step) => void;

/** What a change takes with it: a zoom belongs to one tree, and a scroll to one order of rows. */
function consequences(change: Partial<View>): Partial<View> {
  const has = (...keys: (keyof View)[]) => keys.some((key) => key in change);
  const isNewTree = has("inverted", "frames", "folded", "measure");
  const isNewOrder = has("selection", "baseline", "scale", "search", "sort");
  return {
    ...(isNewTree && { zoom: [] }),
    ...((isNewTree || has("zoom")) && { graphTop: undefined }),
    ...((isNewTree || isNewOrder) && { tableTop: undefined }),
  };
}

const PIXELS = ["lanesHeight", "lanesTop", "graphTop", "tableTop"] as const;
const NAMES = ["type", "process", "thread", "phase", "activity", ...REQUEST_FIELDS] as const;

function parseRange(text: string | null): Range | undefined {
  const [from, to] = (text ?? "").split("_").map(Number);
  return Number.isFinite(from) && Number.isFinite(to) && from <= to ? [from, to] : undefined;
}

const formatRange = (range?: Range) => range?.map((time) => +time.toFixed(3)).join("_");

function parse(fragment: string): View {
  const fields = new URLSearchParams(fragment.slice(1));
  const oneOf = <T extends string>(key: string, values: readonly T[]) =>
    values.find((value) => value === fields.get(key));
  const selection = (prefix: string): Selection => ({
    ...Object.fromEntries(NAMES.map((name) => [name, fields.get(prefix + name) ?? undefined])),
    range: parseRange(fields.get(`${prefix}range`)),
  });
  const pixels = (key: string) => {
    const text = fields.get(key) ?? "";
    return /^\d{1,7}$/.test(text) ? Number(text) : undefined;
  };
  return {
    ...Object.fromEntries(PIXELS.map((key) => [key, pixels(key)])),
    selection: selection(""),
    baseline: fields.has("compare") ? selection("base.") : undefined,
    scale: oneOf("scale", ["share", "time", "given"]),
    measure: oneOf("measure", MEASURES),
    window: parseRange(fields.get("window")),
    open: fields.getAll("open"),
    inverted: fields.has("inverted"),
    more: fields.getAll("more"),
    frames: oneOf("frames", ["all", "code", "mine"]),
    folded: fields.get("folded") === "1",
    search: fields.get("search") ?? "",
    zoom: fields.get("zoom")?.split(".") ?? [],
    focus: fields.get("focus") ?? undefined,
    source: fields.has("source"),
    sort: oneOf("sort", ["name", "total"]) ?? "self",
    reversed: fields.has("reversed"),
  };
}

function format(view: View): string {
  const fields = new URLSearchParams();
  const put = (key: string, value: string | boolean | undefined) => {
    if (value) fields.append(key, value === true ? "1" : value);
  };
  const putSelection = (prefix: string, selection: Selection) => {
    for (const name of NAMES) put(prefix + name, selection[name]);
    put(`${prefix}range`, formatRange(selection.range));
  };
  putSelection("", view.selection);
  put("compare", view.baseline !== undefined);
  putSelection("base.", view.baseline ?? {});
  put("scale", view.scale);
  put("measure", view.measure);
  put("window", formatRange(view.window));
  for (const key of view.open) put("open", key);
  for (const key of view.more) put("more", key);
  put("frames", view.frames);
  put("inverted", view.inverted);
  put("folded", view.folded);
  put("search", view.search);
  put("zoom", view.zoom.join("."));
  put("focus", view.focus);
  put("source", view.source);
  put("sort", view.sort !== "self" && view.sort);
  put("reversed", view.reversed);
  for (const key of PIXELS) put(key, view[key]?.toString());
  return `#${fields.toString()}`;
}

export function useView(): [View, Update] {
  const [view, setView] = useState(() => parse(location.hash));
  const latest = useRef({ view, isTyping: false });
  useEffect(() => {
    const read = () => {
      latest.current = { view: parse(location.hash), isTyping: false };
      setView(latest.current.view);
    };
    addEventListener("popstate", read);
    return () => removeEventListener("popstate", read);
  }, []);
  const update = useCallback<Update>((change, step = "new") => {
    const { view: old, isTyping } = latest.current;
    if (format({ ...old, ...change }) === format(old)) return;
    // Fields that did not change keep their identity, so what was worked out from them is kept.
    const changed = { ...old, ...consequences(change), ...change };
    const isNew = step === "new" || (step === "typing" && !isTyping);
    (isNew ? addStep : step === "moving" ? amendStepSoon : amendStep)(format(changed));
    latest.current = { view: changed, isTyping: isNew ? step === "typing" : isTyping };
    setView(changed);
  }, []);
  return [view, update];
}
