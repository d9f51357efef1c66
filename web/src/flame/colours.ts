import type { FunctionKind } from "../model/document";

/** The first hue of each kind, how far its modules spread from there, and the saturation. */
const KINDS: Record<FunctionKind, [number, number, number]> = {
  user: [16, 30, 88],
  kernel: [204, 14, 76],
  jit: [128, 24, 46],
  unnamed: [24, 24, 22],
  note: [265, 0, 48],
};

/** From 0 to 1, and always the same for one text. */
function spread(text: string): number {
  let hash = 7;
  for (let at = 0; at < text.length; at++) hash = Math.imul(hash ^ text.charCodeAt(at), 0x5bd1e995);
  return (hash >>> 8) / 2 ** 24;
}

export function functionColour(kind: FunctionKind, module: string, name: string, dark: boolean) {
  const [first, range, saturation] = KINDS[kind];
  const hue = first + range * (0.75 * spread(module) + 0.25 * spread(name));
  const shade = 7 * spread(`${name}.`);
  return dark
    ? `hsl(${hue} ${saturation * 0.68}% ${31 + shade}%)`
    : `hsl(${hue} ${saturation}% ${71 + shade}%)`;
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
