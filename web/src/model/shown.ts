import type { Comparison } from "./comparison";
import type { Profile } from "./profile";
import type { Tally } from "./tally";
import type { Update, View } from "./view";

/** What the flame graph and the table both show. */
export interface Shown {
  profile: Profile;
  view: View;
  current: Tally;
  comparison?: Comparison;
  /** The functions that the search found. */
  matches?: Uint8Array;
  focus?: number;
  dark: boolean;
  update: Update;
}
