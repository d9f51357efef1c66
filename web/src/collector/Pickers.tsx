import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { RequestPicker } from "../frame/RequestPicker";
import { MEMORY } from "../model/document";
import { REQUEST_FIELDS } from "../model/requests";
import { changed, first, LIVE, type Filters, type Labels } from "./query";
import { TimePicker } from "./TimePicker";

const RELATIONS = [
  ["phase", "In"],
  ["before", "Before"],
  ["after", "After"],
];
const PICKED = ["since", "until", LIVE, "kind", "host", "type", "thread", "attribute"];

interface Props {
  name: string;
  filters: Filters;
  labels?: Labels;
  onChange: (filters: Filters) => void;
  children?: ComponentChildren;
}

/** One selection's filters. No picker comes, goes or changes its width as they are set. */
export function Pickers({ name, filters, labels, onChange, children }: Props) {
  const [lastRelation, setRelation] = useState("phase");
  const set = (changes: Record<string, string>) => onChange(changed(filters, changes));

  const picker = (key: string, title: string, values: string[] = []) => {
    const value = first(filters, key);
    return (
      <select
        aria-label={title}
        class={value && "set"}
        value={value}
        onChange={(event) => set({ [key]: event.currentTarget.value })}
      >
        <option value="">Any {title.toLowerCase()}</option>
        {[...new Set(value ? [...values, value] : values)].map((each) => (
          <option key={each} value={each}>
            {each}
          </option>
        ))}
      </select>
    );
  };
  const attributes = Object.entries(labels?.attributes ?? {}).flatMap(([key, values]) =>
    values.map((value) => `${key}=${value}`),
  );
  const [relation] = RELATIONS.find(([key]) => first(filters, key)) ?? [lastRelation];
  const phase = first(filters, relation);
  const picked = [...PICKED, relation].map((key) => filters.find(([each]) => each === key));
  const others = filters.filter((filter) => !picked.includes(filter));

  return (
    <div class="pickers" role="group" aria-label={name}>
      <h2>{name}</h2>
      <TimePicker filters={filters} onChange={onChange} />
      {picker("host", "Host", labels?.hosts)}
      {picker("type", "Type", labels?.types)}
      {picker("thread", "Thread", labels?.threads)}
      <select
        aria-label="In, before or after"
        class={phase && "set"}
        value={relation}
        onChange={({ currentTarget: { value } }) => {
          setRelation(value);
          if (phase) set({ [relation]: "", [value]: phase });
        }}
      >
        {RELATIONS.map(([key, text]) => (
          <option key={key} value={key}>
            {text}
          </option>
        ))}
      </select>
      {picker(relation, "Phase", labels?.phases)}
      {picker("attribute", "Attribute", attributes)}
      <RequestPicker
        choice={Object.fromEntries(REQUEST_FIELDS.map((key) => [key, first(filters, key)]))}
        onChoose={(choice) =>
          set(Object.fromEntries(REQUEST_FIELDS.map((key) => [key, choice[key] ?? ""])))
        }
      />
      {others.map((filter) => (
        <button
          key={filter.join("=")}
          class="chip"
          title="Remove this filter"
          onClick={() => onChange(without(filters, filter))}
        >
          <small>{filter[0]}</small> {filter[1]}
        </button>
      ))}
      <div class="actions">{children}</div>
    </div>
  );
}

/** A length is of the marker's intervals, and goes with it. */
function without(filters: Filters, filter: Filters[number]): Filters {
  const rest = filters.filter((each) => each !== filter);
  return first(rest, "during") ? rest : rest.filter(([name]) => !name.endsWith("-than"));
}

/** Chooses between time and a kind of memory, for both sides. */
export function KindPicker({ filters, onChange }: Pick<Props, "filters" | "onChange">) {
  const kind = first(filters, "kind");
  return (
    <select
      aria-label="Kind"
      class={kind && "set"}
      value={kind}
      onChange={(event) => onChange(changed(filters, { kind: event.currentTarget.value }))}
    >
      <option value="">Time</option>
      {MEMORY.map((each) => (
        <option key={each} value={each}>
          Memory: {each}
        </option>
      ))}
    </select>
  );
}

interface LanesProps {
  by?: string;
  labels?: Labels;
  onChange: (by?: string) => void;
}

/** Chooses between types and an attribute, such as `pod`, for the top lanes. */
export function LanesPicker({ by, labels, onChange }: LanesProps) {
  const keys = new Set([...Object.keys(labels?.attributes ?? {}), ...(by ? [by] : [])]);
  return (
    <select
      aria-label="Lanes"
      class={by && "set"}
      value={by ?? ""}
      onChange={(event) => onChange(event.currentTarget.value || undefined)}
    >
      <option value="">By type</option>
      {[...keys].map((key) => (
        <option key={key} value={key}>
          By {key}
        </option>
      ))}
    </select>
  );
}
