import { useMemo, useState } from "preact/hooks";
import { Header } from "../frame/Header";
import type { Document } from "../model/document";
import { prepare } from "../model/profile";
import type { Range } from "../model/selection";
import { Viewer } from "../Viewer";
import { useFetched } from "./fetched";
import { Pickers } from "./Pickers";
import { changed, format, pinned, timestamp, useQuery } from "./query";

interface Props {
  dark: boolean;
  onTheme: () => void;
}

/** The pickers, and below them the profile that the collector sums for them. */
export function Collector({ dark, onTheme }: Props) {
  const [query, ask] = useQuery();
  const { filters, baseline } = query;
  const [round, setRound] = useState(0);
  const { value, error, isLoading } = useFetched<Document>(`v1/page${format(query)}`, round);
  const answer = useMemo(() => value && { profile: prepare(value), time: Date.now() }, [value]);
  const profile = answer?.profile;
  const [copied, setCopied] = useState("");

  const share = () => {
    const time = answer?.time ?? Date.now();
    ask({ filters: pinned(filters, time), baseline: baseline && pinned(baseline, time) });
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
  const onRange = (range: Range) => {
    const [since, until] = range.map((time) => timestamp((profile?.start_unix_ms ?? 0) + time));
    ask({ filters: changed(filters, { since, until }) });
  };

  const isEmpty = profile?.samples.node.length === 0;
  return (
    <>
      <nav aria-label="Query" aria-busy={isLoading}>
        {baseline && (
          <Pickers
            name="Baseline"
            filters={baseline}
            round={round}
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
          round={round}
          onChange={(next) => ask({ filters: next, baseline })}
        >
          {!baseline && (
            <button class="plain" onClick={() => ask({ filters, baseline: filters })}>
              Compare
            </button>
          )}
          <button class="plain" onClick={() => setRound(round + 1)}>
            Refresh
          </button>
          <button
            class="plain"
            title="With its times fixed, so that it always shows this"
            onClick={share}
          >
            {copied || "Copy link"}
          </button>
        </Pickers>
      </nav>
      {profile && !isEmpty ? (
        <Viewer profile={profile} dark={dark} onTheme={onTheme} onRange={onRange} />
      ) : (
        <>
          <Header onTheme={onTheme} />
          <p class="empty" role={error ? "alert" : "status"}>
            {error ??
              (isEmpty ? "No samples match. Choose a longer time, or fewer filters." : "Loading…")}
          </p>
        </>
      )}
    </>
  );
}
