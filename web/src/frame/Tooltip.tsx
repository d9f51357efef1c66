import type { ComponentChildren } from "preact";

export interface Point {
  x: number;
  y: number;
}

/** Opens from a point in the window towards its middle, so that it is never cut off. */
export function Tooltip({ at, children }: { at: Point; children: ComponentChildren }) {
  const across =
    at.x < innerWidth * 0.6 ? { left: `${at.x + 14}px` } : { right: `${innerWidth - at.x + 14}px` };
  const down =
    at.y < innerHeight - 170
      ? { top: `${at.y + 16}px` }
      : { bottom: `${innerHeight - at.y + 16}px` };
  return (
    <div class="tooltip" role="tooltip" style={{ ...across, ...down }}>
      {children}
    </div>
  );
}
