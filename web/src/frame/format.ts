export function duration(ms: number): string {
  const size = Math.abs(ms);
  const [unit, length] =
    size >= 7_200_000
      ? ["h", 3_600_000]
      : size >= 600_000
        ? ["min", 60_000]
        : size >= 999.5
          ? ["s", 1000]
          : size >= 1 || size === 0
            ? ["ms", 1]
            : ["µs", 0.001];
  const value = ms / length;
  const decimals = size === 0 || Math.abs(value) >= 99.95 ? 0 : Math.abs(value) >= 9.995 ? 1 : 2;
  return `${value.toFixed(decimals)} ${unit}`;
}

export function bytes(amount: number): string {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  const fitting = units.findIndex((_, power) => Math.abs(amount) < 999.5 * 1024 ** power);
  const power = fitting < 0 ? units.length - 1 : fitting;
  const value = amount / 1024 ** power;
  const decimals = power === 0 || Math.abs(value) >= 99.95 ? 0 : Math.abs(value) >= 9.995 ? 1 : 2;
  return `${value.toFixed(decimals)} ${units[power]}`;
}

export function percent(part: number, whole = 1): string {
  const value = whole > 0 ? (100 * part) / whole : 0;
  if (value > 0 && value < 0.05) return "<0.1%";
  // Only all is 100%, give or take the rounding of sums.
  return `${(value < 100 - 1e-6 ? Math.min(value, 99.9) : value).toFixed(1)}%`;
}

const WHOLE_NUMBER = new Intl.NumberFormat("en-US");

export const count = (value: number): string => WHOLE_NUMBER.format(Math.round(value));

export const plural = (value: number, one: string, many = `${one}s`): string =>
  `${count(value)} ${Math.round(value) === 1 ? one : many}`;

export const signed = (value: number, format: (size: number) => string): string =>
  `${value < 0 ? "−" : "+"}${format(Math.abs(value))}`;

/** In the reader's time zone, as `2030-01-31T23:59:59`. */
export function localTime(unixMs: number): string {
  const offset = new Date(unixMs).getTimezoneOffset() * 60_000;
  return new Date(unixMs - offset).toISOString().slice(0, 19);
}

/** The `background-size` that makes a cell's bar show a share. */
export const bar = (share: number): string => `${(94 * (share || 0)).toFixed(1)}% 16px`;
