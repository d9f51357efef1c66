import { useEffect, useLayoutEffect, useState } from "preact/hooks";

const systemIsDark = matchMedia("(prefers-color-scheme: dark)");

/** Whether the page is dark: as the system says, until the reader toggles it. */
export function useTheme(): [dark: boolean, toggle: () => void] {
  const [dark, setDark] = useState(systemIsDark.matches);
  useEffect(() => {
    const follow = () => setDark(systemIsDark.matches);
    systemIsDark.addEventListener("change", follow);
    return () => systemIsDark.removeEventListener("change", follow);
  }, []);
  useLayoutEffect(() => {
    document.documentElement.dataset.theme = dark ? "dark" : "light";
  }, [dark]);
  return [dark, () => setDark(!dark)];
}

const PHASE_HUES = [217, 165, 32, 272, 338, 95, 192, 10, 50, 305];

export function phaseColour(phases: string[], phase: string, alpha = 1): string {
  const index = phases.indexOf(phase);
  if (index < 0 && phases.length > 0) return `hsl(218 16% 62% / ${alpha})`;
  const hue = PHASE_HUES[Math.max(index, 0) % PHASE_HUES.length];
  return `hsl(${hue} 66% ${hue > 45 && hue < 200 ? 44 : 60}% / ${alpha})`;
}
