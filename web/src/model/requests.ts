// Selects samples by their requests. profiler-report/src/requests.rs has the same rules.

import type { Document, Request } from "./document";
import { isUnder } from "./selection";

/** The names are those of the filters. */
export const REQUEST_FIELDS = ["during", "slower-than", "trace", "value"] as const;
export type RequestChoice = Partial<Record<(typeof REQUEST_FIELDS)[number], string>>;

const UNIT_NS: Record<string, number> = { us: 1e3, ms: 1e6, s: 1e9, m: 60e9 };
export const LENGTH_PATTERN = "(\\d+)(us|ms|s|m)|p(\\d\\d?(?:\\.\\d)?)";

/** Rounds down to the first two digits. */
function rough(nanoseconds: number): number {
  const digits = Math.round(nanoseconds).toString();
  return Number(digits.slice(0, 2).padEnd(digits.length, "0"));
}

/** A text that is no length selects nothing. */
function leastLength({ markers }: Document, during: string, text?: string): number {
  if (text === undefined) return 0;
  const [, amount, unit, percent] = new RegExp(`^(?:${LENGTH_PATTERN})$`).exec(text) ?? [];
  if (unit) return rough(Number(amount) * UNIT_NS[unit]);
  const intervals = markers.filter(({ name, start, end }) => end > start && isUnder(name, during));
  const lengths = Float64Array.from(intervals, ({ start, end }) => (end - start) * 1e6).sort();
  const length = lengths[Math.ceil((lengths.length * Number(percent)) / 100) - 1];
  return length > 0 ? rough(length) : Infinity;
}

/** 1 for each of the document's requests that is chosen. */
export function takenRequests(document: Document, choice: RequestChoice): Uint8Array {
  const { during, value } = choice;
  const trace = choice.trace?.toLowerCase().padStart(32, "0");
  const least = during === undefined ? 0 : leastLength(document, during, choice["slower-than"]);
  const takes = (request: Request) =>
    (trace === undefined || request.trace === trace) &&
    (value === undefined || request.values.includes(value)) &&
    (during === undefined ||
      request.within.some(([name, length]) => isUnder(name, during) && length >= least));
  return Uint8Array.from(document.requests, (request) => Number(takes(request)));
}
