interface Props<T> {
  label: string;
  options: (readonly [value: T, text: string])[];
  value: T;
  onChoose: (value: T) => void;
}

/** A row of buttons, of which one is down. */
export function Choice<T extends string | boolean>({ label, options, value, onChoose }: Props<T>) {
  return (
    <div class="choice" role="group" aria-label={label}>
      {options.map(([option, text]) => (
        <button key={text} aria-pressed={option === value} onClick={() => onChoose(option)}>
          {text}
        </button>
      ))}
    </div>
  );
}
