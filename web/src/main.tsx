import { render } from "preact";
import { Collector } from "./collector/Collector";
import { useTheme } from "./frame/theme";
import { unpack } from "./model/document";
import { prepare, type Profile } from "./model/profile";
import { Viewer } from "./Viewer";

/** An exported page holds its profile. The collector's page holds none, and asks for them. */
function Page({ profile }: { profile?: Profile }) {
  const [dark, onTheme] = useTheme();
  return profile ? (
    <Viewer profile={profile} dark={dark} onTheme={onTheme} />
  ) : (
    <Collector dark={dark} onTheme={onTheme} />
  );
}

async function start(page: HTMLElement) {
  try {
    const packed = document.getElementById("document")?.textContent;
    const profile = packed ? prepare(await unpack(packed)) : undefined;
    if (profile) document.title = `${profile.title} · phaseprof`;
    render(<Page profile={profile} />, page);
  } catch (error) {
    page.textContent = `This profile cannot be shown (${String(error)}). Export it again.`;
  }
}

void start(document.getElementById("page") ?? document.body);
