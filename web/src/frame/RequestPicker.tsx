import { useId, useState } from "preact/hooks";
import { LENGTH_PATTERN, REQUEST_FIELDS, type RequestChoice } from "../model/requests";
import { plural } from "./format";

type Field = (typeof REQUEST_FIELDS)[number];

const FIELDS: Record<Field, [label: string, example: string, pattern?: string]> = {
  during: ["During the marker", "request"],
  "slower-than": ["Slower than", "100ms or p99", LENGTH_PATTERN],
  trace: ["Trace id", "32 hex digits", "[0-9a-fA-F]{1,32}"],
  value: ["Value", "tenant=7", ".+=-?\\d+"],
};
const MOST_SUGGESTIONS = 100;

interface Props {
  choice: RequestChoice;
  /** The intervals whose names are suggested. */
  markers?: { name: string }[];
  /** How many samples cannot be selected so. */
  leftOut?: number;
  /** Every field is given, and is undefined where it was left empty. */
  onChoose: (choice: RequestChoice) => void;
}

/** A button, and behind it a form that selects requests by their length, id or value. */
export function RequestPicker(props: Props) {
  const id = useId();
  const [isOpen, setOpen] = useState(false);
  const choose = (choice: RequestChoice) => {
    document.getElementById(id)?.hidePopover();
    props.onChoose(choice);
  };
  return (
    <>
      <button class="plain" popovertarget={id}>
        Requests…
      </button>
      <div
        id={id}
        class="popover"
        popover="auto"
        onToggle={(event) => setOpen(event.newState === "open")}
      >
        {isOpen && <Form {...props} onChoose={choose} />}
      </div>
    </>
  );
}

function Form({ choice, markers = [], leftOut = 0, onChoose }: Props) {
  const names = useId();
  const [typed, setTyped] = useState(choice);
  const submit = (event: Event) => {
    event.preventDefault();
    onChoose(Object.fromEntries(REQUEST_FIELDS.map((name) => [name, typed[name] || undefined])));
  };
  return (
    <form class="requests" onSubmit={submit}>
      {REQUEST_FIELDS.map((name) => (
        <label key={name}>
          {FIELDS[name][0]}
          <input
            type="text"
            placeholder={FIELDS[name][1]}
            pattern={FIELDS[name][2]}
            list={name === "during" ? names : undefined}
            required={name === "during" && Boolean(typed["slower-than"])}
            value={typed[name] ?? ""}
            onInput={(event) => setTyped({ ...typed, [name]: event.currentTarget.value })}
          />
        </label>
      ))}
      <datalist id={names}>
        {[...new Set(markers.map(({ name }) => name))].slice(0, MOST_SUGGESTIONS).map((name) => (
          <option key={name} value={name} />
        ))}
      </datalist>
      {leftOut > 0 && (
        <p>
          The page had no room for the requests of {plural(leftOut, "sample")}. To search those,
          give these filters to <code>export</code>.
        </p>
      )}
      <button class="plain">Select</button>
    </form>
  );
}
