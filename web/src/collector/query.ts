// What the collector is asked for. It lives in the URL's query, under the names of the filters.

import { useCallback, useEffect, useState } from "preact/hooks";
import { addStep, amendStep, settle } from "../model/address";
import type { Selection } from "../model/selection";

/** A collector's filters, as its routes take them. A name may be repeated. */
export type Filters = readonly [name: string, value: string][];

export const first = (filters: Filters, name: string) =>
  filters.find(([each]) => each === name)?.[1] ?? "";

/** Replaces the first value of each name. An empty value removes it. */
export function changed(filters: Filters, changes: Record<string, string>): Filters {
  const next = [...filters];
  for (const [name, value] of Object.entries(changes)) {
    const place = next.findIndex(([each]) => each === name);
    next[place < 0 ? next.length : place] = [name, value];
  }
  return next.filter(([, value]) => value !== "");
}

export interface Query {
  filters: Filters;
  baseline?: Filters;
  /** The attribute by which lanes are grouped, in place of types. */
  by?: string;
}

/** The answer of `v1/labels`. */
export interface Labels {
  batches: number;
  end_ms: number | null;
  hosts: string[];
  types: string[];
  threads: string[];
  triggers: string[];
  phases: string[];
  attributes: Record<string, string[]>;
}

/** No filter: it holds what `since` was before the times were pinned, for Refresh to go back to. */
export const LIVE = "live";
const DEFAULT_SINCE = "15m";
const BASE = "base.";

const AGO = /^(\d+)([smhd])$/;
const UNIT_MS: Record<string, number> = { s: 1e3, m: 60e3, h: 3600e3, d: 86400e3 };

/** A time such as `15m` ago, or one of RFC 3339, in Unix milliseconds. NaN for any other text. */
export function instant(text: string, now: number): number {
  const ago = AGO.exec(text);
  return ago ? now - Number(ago[1]) * UNIT_MS[ago[2]] : Date.parse(text);
}

export const timestamp = (unixMs: number) => new Date(unixMs).toISOString();

/** The same selection, with times that mean the same tomorrow. An open end becomes `end`. */
export function pinned(filters: Filters, now: number, end = now): Filters {
  const pin = (text: string) => (AGO.test(text) ? timestamp(instant(text, now)) : text);
  const [since, until] = [first(filters, "since"), first(filters, "until")];
  if (until) return changed(filters, { since: pin(since), until: pin(until) });
  return changed(filters, { since: pin(since), until: timestamp(end), [LIVE]: since });
}

export function unpinned(filters: Filters): Filters {
  const since = first(filters, LIVE);
  return since ? changed(filters, { since, until: "", [LIVE]: "" }) : filters;
}

/** The lane of processes that lack the attribute, which no filter selects. */
const NONE = "(none)";

/**
 * With what has been clicked on the page. A collector's threads have keys such as `*io`, and so
 * have the types under an attribute's value.
 */
export function narrowed({ filters, by }: Query, selection: Selection): Filters {
  const { type: lane, process, thread, phase, activity } = selection;
  const type = by ? process?.slice(1) : lane;
  const clicked = Object.entries({ type, thread: thread?.slice(1), phase, activity });
  const pairs = clicked.flatMap(([name, value]): Filters => (value ? [[name, value]] : []));
  const next = [...filters.filter(([name]) => !first(pairs, name)), ...pairs];
  if (!by || !lane || lane === NONE) return next;
  const others = next.filter(
    ([name, value]) => name !== "attribute" || !value.startsWith(`${by}=`),
  );
  return [...others, ["attribute", `${by}=${lane}`]];
}

export const eachSide = ({ filters, baseline, by }: Query, change: (side: Filters) => Filters) => ({
  by,
  filters: change(filters),
  baseline: baseline && change(baseline),
});

const withoutLive = (filters: Filters) => filters.filter(([name]) => name !== LIVE);

export function isSelfComparison({ filters, baseline }: Query): boolean {
  const text = (side: Filters) => JSON.stringify(withoutLive(side).sort());
  return baseline !== undefined && text(baseline) === text(filters);
}

export function pageRequest(query: Query): string {
  const { filters, baseline, by } = eachSide(query, withoutLive);
  return `v1/page${format({ filters, baseline: isSelfComparison(query) ? undefined : baseline, by })}`;
}

/** The choices are all that the collector holds for the chosen time. */
export const labelsRequest = (filters: Filters) =>
  `v1/labels${format({ filters: filters.filter(([name]) => name === "since" || name === "until") })}`;

function parse(search: string): Query {
  const fields = [...new URLSearchParams(search)];
  const side = (filters: Filters) =>
    changed(filters, { since: first(filters, "since") || DEFAULT_SINCE });
  const base: Filters = fields
    .filter(([key]) => key.startsWith(BASE))
    .map(([key, value]) => [key.slice(BASE.length), value]);
  const filters = side(fields.filter(([key]) => !key.startsWith(BASE) && key !== "by"));
  const by = first(fields, "by") || undefined;
  return { filters, baseline: base.length > 0 ? side(base) : undefined, by };
}

function format({ filters, baseline = [], by }: Query): string {
  const base = baseline.map(([key, value]) => [BASE + key, value]);
  return `?${new URLSearchParams([...filters, ...base, ...(by ? [["by", by]] : [])]).toString()}`;
}

/** `query` is the address. It is what was `asked`, until `pin` fixes its times, which asks nothing. */
export function useQuery() {
  const read = () => ({ query: parse(location.search), asked: parse(location.search) });
  const [state, setState] = useState(read);
  useEffect(() => {
    // Most steps in the history change only the view.
    const follow = () =>
      setState((old) => (format(old.query) === format(read().query) ? old : read()));
    addEventListener("popstate", follow);
    return () => removeEventListener("popstate", follow);
  }, []);
  const ask = useCallback((next: Query) => {
    settle();
    if (format(next) !== format(read().query)) addStep(format(next) + location.hash);
    setState(read());
  }, []);
  const pin = useCallback((now: number, end: number) => {
    settle();
    const query = eachSide(read().query, (side) => pinned(side, now, end));
    amendStep(format(query) + location.hash);
    setState((old) => ({ ...old, query }));
  }, []);
  return { ...state, ask, pin };
}
