import { useMemo } from "preact/hooks";
import type { Context, Measure } from "../model/document";
import type { Recording } from "../model/profile";
import { takenRequests } from "../model/requests";
import { partIn, takes, type Selection } from "../model/selection";
import { percent } from "./format";
import { phaseColour } from "./theme";

type Facet = "type" | "phase" | "activity";

const TITLES: Record<Facet, string> = { type: "Types", phase: "Phases", activity: "Activities" };
const MOST_NAMES = 100;

/** A name, and those that it lies under. */
const withAncestors = (name: string) =>
  name.split("/").map((_, depth, segments) => segments.slice(0, depth + 1).join("/"));

function namesOf(profile: Recording, facet: Facet, context: Context): Iterable<string> {
  if (facet === "type") return [profile.processes[profile.threads[context.thread].process].type];
  return new Set((facet === "phase" ? [context.phase] : context.activities).flatMap(withAncestors));
}

/** Each name's share of what the rest of the selection takes. The order never changes. */
function sharesOf(profile: Recording, facet: Facet, selection: Selection, weights: Float64Array) {
  const rest = { ...selection, [facet]: undefined };
  const byName = new Map<string, number>();
  if (facet === "phase") profile.phases.flatMap(withAncestors).forEach((n) => byName.set(n, 0));
  let whole = 0;
  profile.contexts.forEach((context, index) => {
    const weight = takes(profile, rest, context) ? weights[index] : 0;
    whole += weight;
    for (const name of namesOf(profile, facet, context)) {
      if (name !== "") byName.set(name, (byName.get(name) ?? 0) + weight);
    }
  });
  const largest = new Set(
    [...byName]
      .sort((a, b) => b[1] - a[1])
      .slice(0, MOST_NAMES)
      .map(([name]) => name),
  );
  const names = [...byName.keys()].filter((name) => largest.has(name));
  if (facet !== "phase") names.sort();
  return names.map((name) => ({ name, share: whole > 0 ? (byName.get(name) ?? 0) / whole : 0 }));
}

interface Props {
  profile: Recording;
  measure: Measure;
  selection: Selection;
  onSelect: (selection: Selection) => void;
}

/** The legend of phases and activities, whose entries filter. */
export function Facets({ profile, measure, selection, onSelect }: Props) {
  const { range, during, "slower-than": slower, trace, value } = selection;
  const weights = useMemo(() => {
    const { samples, contexts } = profile;
    const sums = new Float64Array(contexts.length);
    const requests = takenRequests(profile, { during, "slower-than": slower, trace, value });
    samples.context.forEach((index, row) => {
      if (contexts[index].measure !== measure || contexts[index].baseline) return;
      sums[index] +=
        samples.weight[row] * requests[samples.request[row]] * partIn(samples, row, range);
    });
    return sums;
  }, [profile, measure, range, during, slower, trace, value]);
  const groups = useMemo(() => {
    // A comparison has no timeline, and so no lanes by which to choose a type.
    const facets: Facet[] = ["phase", "activity"];
    if (profile.baseline !== null) facets.unshift("type");
    return facets
      .map((facet) => ({ facet, shares: sharesOf(profile, facet, selection, weights) }))
      .filter(({ shares }) => shares.length > 0);
  }, [profile, weights, selection]);

  const titles = { ...TITLES, type: profile.by ?? TITLES.type };
  return (
    <div class="facets">
      {groups.map(({ facet, shares }) => (
        <div key={facet} role="group" aria-label={titles[facet]}>
          <h2>{titles[facet]}</h2>
          {shares.map(({ name, share }) => {
            const isChosen = selection[facet] === name;
            return (
              <button
                key={name}
                class={share === 0 ? "absent" : ""}
                aria-pressed={isChosen}
                onClick={() => onSelect({ ...selection, [facet]: isChosen ? undefined : name })}
              >
                {facet === "phase" && (
                  <i style={{ background: phaseColour(profile.phases, name) }} />
                )}
                <span>{name}</span> <small>{percent(share)}</small>
              </button>
            );
          })}
        </div>
      ))}
    </div>
  );
}
