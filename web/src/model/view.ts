// Everything that the reader has chosen. It lives in the URL's fragment, so a link shows the same.

import { useCallback, useEffect, useState } from "preact/hooks";
import type { Measure, Scale } from "./document";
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
  inverted: boolean;
  /** Whether unnamed frames are folded by file. Unless it is given, they are where they abound. */
  folded?: boolean;
  search: string;
  /** Function keys, from the flame graph's root to the box that fills its width. */
  zoom: string[];
  /** The key of the function whose callers and callees are shown. */
  focus?: string;
  sort: Column;
  reversed: boolean;
}

/** A change that `replaces` the last one adds no step to the browser's history. */
export type Update = (change: Partial<View>, replaces?: boolean) => void;

const NAMES = ["type", "process", "thread", "phase", "activity"] as const;

function parseRange(text: string | null): Range | undefined {
  const [from, to] = (text ?? "").split("_").map(Number);
  return Number.isFinite(from) && Number.isFinite(to) && from <= to ? [from, to] : undefined;
}

const formatRange = (range?: Range) => range?.map((time) => +time.toFixed(3)).join("_");

function parse(fragment: string): View {
  const fields = new URLSearchParams(fragment.slice(1));
  const oneOf = <T extends string>(key: string, values: T[]) =>
    values.find((value) => value === fields.get(key));
  const selection = (prefix: string): Selection => ({
    ...Object.fromEntries(NAMES.map((name) => [name, fields.get(prefix + name) ?? undefined])),
    range: parseRange(fields.get(`${prefix}range`)),
  });
  return {
    selection: selection(""),
    baseline: fields.has("compare") ? selection("base.") : undefined,
    scale: oneOf("scale", ["share", "time", "given"]),
    measure: oneOf("measure", ["cpu", "off_cpu", "hang"]),
    window: parseRange(fields.get("window")),
    open: fields.getAll("open"),
    inverted: fields.has("inverted"),
    folded: fields.has("folded") ? fields.get("folded") === "1" : undefined,
    search: fields.get("search") ?? "",
    zoom: fields.get("zoom")?.split(".") ?? [],
    focus: fields.get("focus") ?? undefined,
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
  put("inverted", view.inverted);
  put("folded", view.folded === false ? "0" : view.folded);
  put("search", view.search);
  put("zoom", view.zoom.join("."));
  put("focus", view.focus);
  put("sort", view.sort !== "self" && view.sort);
  put("reversed", view.reversed);
  return `#${fields.toString()}`;
}

export function useView(): [View, Update] {
  const [view, setView] = useState(() => parse(location.hash));
  useEffect(() => {
    const read = () => setView(parse(location.hash));
    addEventListener("popstate", read);
    return () => removeEventListener("popstate", read);
  }, []);
  const update = useCallback<Update>((change, replaces) => {
    // Fields that did not change keep their identity, so what was worked out from them is kept.
    setView((old) => {
      const changed = { ...old, ...change };
      history[replaces ? "replaceState" : "pushState"](null, "", format(changed));
      return changed;
    });
  }, []);
  return [view, update];
}
