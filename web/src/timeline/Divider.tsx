const LEAST_HEIGHT = 24;
const KEY_STEP = 48;

/** Drags the lower edge of the element before it. */
export function Divider({ onHeight }: { onHeight: (height: number) => void }) {
  const resize = (divider: Element, edge: number) => {
    const top = divider.previousElementSibling?.getBoundingClientRect().top ?? 0;
    onHeight(Math.max(Math.min(edge, innerHeight - 160) - top, LEAST_HEIGHT));
  };
  return (
    <div
      class="divider"
      role="separator"
      tabIndex={0}
      aria-label="The timeline's height. The up and down keys change it."
      onPointerDown={(event) => event.currentTarget.setPointerCapture(event.pointerId)}
      onPointerMove={({ currentTarget, pointerId, clientY }) => {
        if (currentTarget.hasPointerCapture(pointerId)) resize(currentTarget, clientY);
      }}
      onKeyDown={({ currentTarget, key }) => {
        const move = { ArrowUp: -KEY_STEP, ArrowDown: KEY_STEP }[key];
        if (move) resize(currentTarget, currentTarget.getBoundingClientRect().y + move);
      }}
    />
  );
}
