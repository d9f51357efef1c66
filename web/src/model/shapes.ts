import { useEffect, useMemo } from "preact/hooks";
import type { Profile, Recording } from "./profile";
import { shape, type Shape, type Work } from "./shape";

const LEVELS = ["mine", "code", "all"] as const;
/** Between two pieces of work that nobody is waiting for. */
const PAUSE_MS = 10;
/** A click is likely to follow a press this soon, and a piece of work would hold it up. */
const PRESS_MS = 200;

/** Each shape of a recording is worked out once. */
class Shapes {
  private readonly known = new Map<string, { work: Work<Profile>; profile?: Profile }>();

  /** A function has one key at every level, but another when files are folded. */
  private readonly keys = [new Map<string, number>(), new Map<string, number>()];

  constructor(private readonly recording: Recording) {}

  /** Makes every level of the first shape that is asked for. */
  open(first: Shape) {
    if (this.known.size === 0) for (const frames of LEVELS) this.finish({ ...first, frames });
  }

  finish(wanted: Shape): Profile {
    for (;;) {
      const profile = this.advance(wanted);
      if (profile) return profile;
    }
  }

  /** Does one more piece of the work, and gives the profile if that is all. */
  advance({ frames: level, folded, wakers }: Shape): Profile | undefined {
    const frames = level === "code" && !this.recording.hasMachinery ? "all" : level;
    const key = [frames, folded, wakers].join();
    const entry = this.known.get(key) ?? {
      work: shape(this.recording, { frames, folded, wakers }, this.keys[Number(folded)]),
    };
    this.known.set(key, entry);
    return (entry.profile ??= entry.work.next().value);
  }
}

/**
 * A large tree takes longer to shape than a click may, so the other levels are made ahead: as the
 * recording opens, and between clicks once something else of the shape has changed.
 */
export function useProfile(recording: Recording, wanted: Shape): Profile {
  const shapes = useMemo(() => new Shapes(recording), [recording]);
  shapes.open(wanted);
  const { folded, wakers } = wanted;
  useEffect(() => {
    const listening = new AbortController();
    const { signal } = listening;
    let busyUntil = 0;
    addEventListener("pointerdown", () => (busyUntil = performance.now() + PRESS_MS), { signal });
    addEventListener("click", () => (busyUntil = performance.now() + 5 * PAUSE_MS), { signal });
    const timer = setInterval(() => {
      if (performance.now() < busyUntil) return;
      if (LEVELS.every((frames) => shapes.advance({ frames, folded, wakers })))
        clearInterval(timer);
    }, PAUSE_MS);
    return () => {
      clearInterval(timer);
      listening.abort();
    };
  }, [shapes, folded, wakers]);
  return shapes.finish(wanted);
}
