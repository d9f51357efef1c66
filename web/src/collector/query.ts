// What the collector is asked for. It lives in the URL's query, under the names of the filters.

import { useCallback, useEffect, useState } from "preact/hooks";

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
}

const DEFAULT_SINCE = "15m";
const BASE = "base.";

const UNIT_MS: Record<string, number> = { s: 1e3, m: 60e3, h: 3600e3, d: 86400e3 };

/** A time such as `15m` ago, or one of RFC 3339, in Unix milliseconds. NaN for any other text. */
export function instant(text: string, now: number): number {
  const ago = /^(\d+)([smhd])$/.exec(text);
  return ago ? now - Number(ago[1]) * UNIT_MS[ago[2]] : Date.parse(text);
}

export const timestamp = (unixMs: number) => new Date(unixMs).toISOString();

/** The same selection, with times that mean the same tomorrow. */
export function pinned(filters: Filters, now: number): Filters {
  const pin = (text: string) =>
    Number.isNaN(instant(text, now)) ? text : timestamp(instant(text, now));
  const [since, until] = [first(filters, "since"), first(filters, "until") || "0s"].map(pin);
  return changed(filters, { since, until });
}

function parse(search: string): Query {
  const fields = [...new URLSearchParams(search)];
  const side = (filters: Filters) =>
    changed(filters, { since: first(filters, "since") || DEFAULT_SINCE });
  const base: Filters = fields
    .filter(([key]) => key.startsWith(BASE))
    .map(([key, value]) => [key.slice(BASE.length), value]);
  const filters = side(fields.filter(([key]) => !key.startsWith(BASE)));
  return { filters, baseline: base.length > 0 ? side(base) : undefined };
}

export function format({ filters, baseline = [] }: Query): string {
  const base = baseline.map(([key, value]) => [BASE + key, value]);
  return `?${new URLSearchParams([...filters, ...base]).toString()}`;
}

export function useQuery(): [Query, (query: Query) => void] {
  const [query, setQuery] = useState(() => parse(location.search));
  useEffect(() => {
    const read = () => {
      const now = parse(location.search);
      // Most steps in the history change only the view.
      setQuery((old) => (format(old) === format(now) ? old : now));
    };
    addEventListener("popstate", read);
    return () => removeEventListener("popstate", read);
  }, []);
  const ask = useCallback((next: Query) => {
    history.pushState(null, "", format(next) + location.hash);
    setQuery(parse(location.search));
  }, []);
  return [query, ask];
}
