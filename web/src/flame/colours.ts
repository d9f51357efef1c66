import type { FunctionKind } from "../model/document";

/** The first hue of each kind, how far its modules spread from there, and the saturation. */
const KINDS: Record<FunctionKind, [number, number, number]> = {
  user: [18, 24, 88],
  kernel: [204, 14, 76],
  jit: [128, 24, 46],
  unnamed: [20, 30, 12],
  note: [265, 0, 48],
};

/** From 0 to 1, and always the same for one text. */
function spread(text: string): number {
  let hash = 7;
  for (let at = 0; at < text.length; at++) hash = Math.imul(hash ^ text.charCodeAt(at), 0x5bd1e995);
  return (hash >>> 8) / 2 ** 24;
}

export function functionColour(kind: FunctionKind, module: string, name: string, dark: boolean) {
  return kindColour(kind, dark, 0.75 * spread(module) + 0.25 * spread(name), spread(`${name}.`));
}

/** `tone` and `shade` run from 0 to 1. */
export function kindColour(kind: FunctionKind, dark: boolean, tone = 0.5, shade = 0.5) {
  const [first, range, saturation] = KINDS[kind];
  // Dark yellows are muddy, so the dark keeps to the first hues.
  return dark
    ? `hsl(${first + 0.6 * range * tone} ${saturation * 0.72}% ${34 + 7 * shade}%)`
    : `hsl(${first + range * tone} ${saturation}% ${71 + 7 * shade}%)`;
}

export const neutralColour = (dark: boolean) => (dark ? "#2e343f" : "#e4e7ec");

/** `change` runs from -1, all gone, to 1, all new. */
export function changeColour(change: number, dark: boolean): string {
  const strength = Math.sqrt(Math.min(1, Math.abs(change)));
  const hue = change > 0 ? 4 : 212;
  return dark
    ? `hsl(${hue} ${30 + 35 * strength}% ${26 + 18 * strength}%)`
    : `hsl(${hue} 86% ${92 - 24 * strength}%)`;
}
