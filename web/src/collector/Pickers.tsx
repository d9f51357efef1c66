import type { ComponentChildren } from "preact";
import { localTime } from "../frame/format";
import { useFetched } from "./fetched";
import { changed, first, format, instant, pinned, timestamp, type Filters } from "./query";

interface Labels {
  hosts: string[];
  types: string[];
  threads: string[];
  phases: string[];
  attributes: Record<string, string[]>;
}

const PERIODS = [
  ["5m", "Last 5 minutes"],
  ["15m", "Last 15 minutes"],
  ["1h", "Last hour"],
  ["6h", "Last 6 hours"],
  ["1d", "Last day"],
  ["7d", "Last week"],
  ["30d", "Last 30 days"],
];
const RELATIONS = [
  ["phase", "In phase"],
  ["before", "Before phase"],
  ["after", "After phase"],
];
const PICKED = ["since", "until", "host", "type", "thread", "attribute"];

interface Props {
  name: string;
  filters: Filters;
  round: number;
  onChange: (filters: Filters) => void;
  children?: ComponentChildren;
}

/** One selection's filters. The choices are what the collector holds for the chosen time. */
export function Pickers({ name, filters, round, onChange, children }: Props) {
  const times = filters.filter(([key]) => key === "since" || key === "until");
  const labels = useFetched<Labels>(`v1/labels${format({ filters: times })}`, round).value;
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
  const [relation] = RELATIONS.find(([key]) => first(filters, key)) ?? RELATIONS[0];
  const picked = [...PICKED, relation].map((key) => filters.find(([each]) => each === key));
  const others = filters.filter((filter) => !picked.includes(filter));

  return (
    <div class="pickers" role="group" aria-label={name}>
      <h2>{name}</h2>
      <TimePicker filters={filters} onChange={onChange} />
      {picker("host", "Host", labels?.hosts)}
      {picker("type", "Type", labels?.types)}
      {picker("thread", "Thread", labels?.threads)}
      {first(filters, relation) && (
        <select
          aria-label="In, before or after"
          class="set"
          value={relation}
          onChange={(event) =>
            set({ [relation]: "", [event.currentTarget.value]: first(filters, relation) })
          }
        >
          {RELATIONS.map(([key, text]) => (
            <option key={key} value={key}>
              {text}
            </option>
          ))}
        </select>
      )}
      {picker(relation, "Phase", labels?.phases)}
      {picker("attribute", "Attribute", attributes)}
      {others.map((filter) => (
        <button
          key={filter.join("=")}
          class="chip"
          title="Remove this filter"
          onClick={() => onChange(filters.filter((each) => each !== filter))}
        >
          <small>{filter[0]}</small> {filter[1]}
        </button>
      ))}
      <div class="actions">{children}</div>
    </div>
  );
}

function TimePicker({ filters, onChange }: Pick<Props, "filters" | "onChange">) {
  const since = first(filters, "since");
  const isPeriod = !first(filters, "until") && PERIODS.some(([period]) => period === since);
  const field = (key: string, title: string) => {
    const time = instant(first(filters, key) || "0s", Date.now());
    const onEdit = (edited: number) => {
      if (!Number.isNaN(edited)) onChange(changed(filters, { [key]: timestamp(edited) }));
    };
    return (
      <input
        type="datetime-local"
        step={1}
        aria-label={title}
        value={Number.isNaN(time) ? "" : localTime(time)}
        onChange={(event) => onEdit(Date.parse(event.currentTarget.value))}
      />
    );
  };
  return (
    <>
      <select
        aria-label="Time"
        value={isPeriod ? since : ""}
        onChange={({ currentTarget: { value } }) =>
          onChange(
            value ? changed(filters, { since: value, until: "" }) : pinned(filters, Date.now()),
          )
        }
      >
        {PERIODS.map(([period, text]) => (
          <option key={period} value={period}>
            {text}
          </option>
        ))}
        <option value="">Between</option>
      </select>
      {!isPeriod && field("since", "Since")}
      {!isPeriod && field("until", "Until")}
    </>
  );
}
