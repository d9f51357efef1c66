import { useCallback, useLayoutEffect, useMemo, useState } from "preact/hooks";
import { localTime } from "../frame/format";
import { Header } from "../frame/Header";
import { settle } from "../model/address";
import type { Document, Measure } from "../model/document";
import { prepare } from "../model/profile";
import type { Update, View } from "../model/view";
import { Viewer, type Remote } from "../Viewer";
import { useFetched } from "./fetched";
import { Nothing } from "./Nothing";
import { KindPicker, LanesPicker, Pickers } from "./Pickers";
import { changed, eachSide, first, isSelfComparison, labelsRequest, LIVE } from "./query";
import { narrowed, pageRequest, timestamp, unpinned, useQuery } from "./query";
import type { Labels, Query } from "./query";

/** Data that ends within this long of now is still coming in. */
const RECENT_MS = 60_000;

interface Props {
  view: View;
  update: Update;
  dark: boolean;
  onTheme: () => void;
}

/** The pickers, and below them the profile that the collector sums for them. */
export function Collector(props: Props) {
  const { view, update } = props;
  const { query, asked, ask: askOnly, pin } = useQuery();
  const { filters, baseline, by } = query;
  const [round, setRound] = useState(0);
  const askAgain = useCallback(() => setRound((old) => old + 1), []);
  const { value, unixMs, trouble, isLoading } = useFetched<Document>(pageRequest(asked), round);
  const labels = useFetched<Labels>(labelsRequest(asked.filters), round).value;
  const baseLabels = useFetched<Labels>(asked.baseline && labelsRequest(asked.baseline), round);
  const recording = useMemo(() => value && prepare(value), [value]);
  const isEmpty = recording?.samples.node.length === 0;

  // "The last 15 minutes" becomes the times that were shown, so that the address shows them again.
  useLayoutEffect(() => {
    if (isLoading || isEmpty || recording === undefined || unixMs === undefined) return;
    const end = Math.floor(recording.start_unix_ms + recording.duration_ms);
    // A batch that is still open overlaps the time until now, and would be added when it comes.
    const isComing = recording.baseline === null && Math.abs(unixMs - end) < RECENT_MS;
    pin(unixMs, isComing ? end : unixMs);
  }, [isLoading, isEmpty, recording, unixMs, pin]);

  const ask = (next: Query, change: Partial<View> = {}) => {
    askOnly({ by, ...next });
    update({ tableTop: undefined, ...change }, "same");
  };
  const askForTimes = (since: number, until: number) => {
    const times = { since: timestamp(since), until: timestamp(until), [LIVE]: "" };
    ask({ filters: changed(filters, times), baseline });
  };
  const compare = () => {
    const side = narrowed(query, view.selection);
    ask({ filters: side, baseline: side }, { selection: {} });
  };
  const refresh = () => {
    askOnly(eachSide(query, unpinned));
    askAgain();
  };

  // Hangs repeat other samples, so the collector gives them only when it is asked for them.
  const showsHangs = first(filters, "trigger") === "hang";
  const ordinary = recording?.measures.filter((each) => each !== "hang") ?? [];
  const remote: Remote = {
    isStale: isLoading,
    measures: [
      ...(ordinary.length > 0 ? ordinary : (["cpu"] as const)),
      ...(showsHangs || labels?.triggers.includes("hang") ? (["hang"] as const) : []),
    ],
    onMeasure(measure: Measure) {
      if ((measure === "hang") === showsHangs) return update({ measure });
      const trigger = showsHangs ? "" : "hang";
      ask(
        eachSide(query, (side) => changed(side, { trigger })),
        { measure },
      );
    },
    onRange([from, to]) {
      const start = recording?.start_unix_ms ?? 0;
      askForTimes(start + from, start + to);
    },
  };

  const until = Date.parse(first(filters, "until"));
  return (
    <>
      <nav aria-label="Query" aria-busy={isLoading}>
        {baseline && (
          <Pickers
            name="Baseline"
            filters={baseline}
            labels={baseLabels.value}
            onChange={(next) => ask({ filters, baseline: next })}
          >
            <button class="plain" onClick={() => ask({ filters: baseline, baseline: filters })}>
              Swap
            </button>
            <button class="plain" onClick={() => ask({ filters })}>
              Stop comparing
            </button>
          </Pickers>
        )}
        <Pickers
          name="Selection"
          filters={filters}
          labels={labels}
          onChange={(next) => ask({ filters: next, baseline })}
        >
          <KindPicker
            filters={filters}
            onChange={(next) => {
              const kind = first(next, "kind");
              ask(
                eachSide(query, (side) => changed(side, { kind })),
                { selection: {} },
              );
            }}
          />
          <LanesPicker
            by={by}
            labels={labels}
            onChange={(next) => ask({ filters, baseline, by: next }, { selection: {}, open: [] })}
          />
          {first(filters, LIVE) && until > 0 && (
            <small>until {localTime(until).replace("T", " ")}</small>
          )}
          <button class="plain" onClick={refresh}>
            Refresh
          </button>
          {!baseline && (
            <button class="plain" title="Keep this as the baseline" onClick={compare}>
              Compare
            </button>
          )}
          <CopyLink />
        </Pickers>
      </nav>
      {trouble ? (
        <p class="notice" role="alert">
          {trouble.text} {recording && !isEmpty && "What you see is its last answer."}
          {trouble.kind === "token" && (
            <button class="plain" onClick={() => location.reload()}>
              Sign in again
            </button>
          )}
        </p>
      ) : (
        isSelfComparison(query) && (
          <p class="notice" role="status">
            Both sides are the same. Change the baseline or the selection to compare them.
          </p>
        )
      )}
      {recording && !isEmpty ? (
        <Viewer {...props} recording={recording} remote={remote} />
      ) : (
        <>
          <Header onTheme={props.onTheme} />
          {isEmpty ? (
            <Nothing labels={labels} round={round} onRefresh={askAgain} onTimes={askForTimes} />
          ) : (
            !trouble && <p class="empty">Loading…</p>
          )}
        </>
      )}
    </>
  );
}

function CopyLink() {
  const [copied, setCopied] = useState("");
  const copy = () => {
    settle();
    const link = location.origin + location.pathname + location.search + location.hash;
    const say = (text: string) => {
      setCopied(text);
      setTimeout(() => setCopied(""), 3000);
    };
    // Only a secure origin has a clipboard.
    Promise.resolve()
      .then(() => navigator.clipboard.writeText(link))
      .then(
        () => say("Copied"),
        () => say("Copy it from the address bar"),
      );
  };
  return (
    <button class="plain" onClick={copy}>
      {copied || "Copy link"}
    </button>
  );
}
