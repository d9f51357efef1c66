import { useEffect, useState } from "preact/hooks";

export interface Fetched<T> {
  /** The last answer, which stays while the next is on its way. */
  value?: T;
  error?: string;
  isLoading: boolean;
}

async function get<T>(url: string, signal: AbortSignal): Promise<T> {
  // A page that was opened as `user:token@host` may not repeat that in its requests.
  const response = await fetch(new URL(url, location.origin + location.pathname), { signal });
  if (!response.ok) throw new Error((await response.text()) || `Status ${response.status}`);
  return (await response.json()) as T;
}

/** Fetches JSON, and again whenever the URL or `round` changes. */
export function useFetched<T>(url: string, round: number): Fetched<T> {
  const asked = `${round} ${url}`;
  const [answer, setAnswer] = useState<{ asked?: string; value?: T; error?: string }>({});
  useEffect(() => {
    const request = new AbortController();
    get<T>(url, request.signal).then(
      (value) => setAnswer({ asked, value }),
      (error: Error) => {
        if (!request.signal.aborted) setAnswer({ asked, error: error.message });
      },
    );
    return () => request.abort();
  }, [url, asked]);
  return { value: answer.value, error: answer.error, isLoading: answer.asked !== asked };
}
