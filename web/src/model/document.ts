// What profiler-report/src/page/document.rs writes. Times are milliseconds from `start_unix_ms`.

/** A document of one of these has no other measure, and its weights are millions of bytes. */
export const MEMORY = ["resident", "allocated", "live"] as const;

/** `idle` has the waits of threads that had nothing to do, and `off_cpu` the others. */
export const MEASURES = ["cpu", "off_cpu", "idle", "hang", ...MEMORY] as const;
export type Measure = (typeof MEASURES)[number];

export const isWaiting = (measure: Measure) => measure === "off_cpu" || measure === "idle";

/** `note` is no code: it says why a stack is cut short, or what a thread waited for. */
export type FunctionKind = "user" | "kernel" | "jit" | "unnamed" | "note";

/** Which frames are shown, as in `--frames`. */
export type Level = "all" | "code" | "mine";

/** The bits of a place's role. The last two are of notes. */
export const Role = { mine: 1, script: 2, machinery: 4, ending: 8, waker: 16 } as const;

export interface Functions {
  name: string[];
  module: string[];
  file: string[];
  kind: FunctionKind[];
}

/** A problem is worded to follow the file's name. */
export type SourceText = { text: string; modified_unix_ms: number } | { problem: string };

export interface Document {
  title: string;
  /** What the samples marked `baseline` are, where the document is a comparison. */
  baseline: string | null;
  judgement: Judgement | null;
  start_unix_ms: number;
  duration_ms: number;
  /** The level that the page opens on. */
  frames: Level;
  functions: Functions;
  files: string[];
  /** The lines of functions. A line is 0 where it is unknown. */
  places: { function: number[]; file: number[]; line: number[]; role: number[] };
  /** Every stack, in preorder. Node 0 is the root, and has no place. */
  tree: { depth: number[]; place: number[]; inlined: number[] };
  /** What `--source-dir` gave for each file. */
  sources: [file: string, SourceText][];
  /** The attribute whose values stand in place of the processes' types. */
  by: string | null;
  processes: Process[];
  threads: Thread[];
  contexts: Context[];
  /** The first is empty. The samples of requests that found no room here have that one. */
  requests: Request[];
  requests_left_out: number;
  samples: Samples;
  /** Stackless samples for the timeline, where `samples` were summed over all time. */
  load: Samples | null;
  markers: Marker[];
  markers_left_out: number;
  hangs: Hang[];
  lost: Loss[];
}

/** Compares parts of each side's total, the times as they are, or by the judgement's divisors. */
export type Scale = "share" | "time" | "given";

/** How `phaseprof diff` compared the sides. */
export interface Judgement {
  measure: Measure;
  scale: Scale;
  /** The scale `given`: its name, what it divides by, and how many of those each side has. */
  given: { label: string; per: string; divisors: [number, number] } | null;
  gate: { passed: boolean; limit: number } | null;
}

export interface Process {
  key: string;
  type: string;
  /** Absent from an entry that stands for many processes. */
  pid: number | null;
  name: string;
  host: string;
  end: number;
  phases: { name: string; time: number }[];
}

export interface Thread {
  key: string;
  process: number;
  tid: number | null;
  name: string;
}

/** Everything about a sample but its stack and time. */
export interface Context {
  thread: number;
  measure: Measure;
  phase: string;
  activities: string[];
  stack_end: string;
  /** Whether its samples were recorded with their own times. */
  ordered: boolean;
  baseline: boolean;
}

/** What samples were working for. */
export interface Request {
  /** In hex, or empty. */
  trace: string;
  /** As `NAME=N`. */
  values: string[];
  /** The intervals that they lie in, with their lengths to two digits. */
  within: [name: string, nanoseconds: number][];
}

/** Columns. A row fell between `start` and `end`, which are equal where its time is known. */
export interface Samples {
  context: number[];
  request: number[];
  node: number[];
  start: number[];
  end: number[];
  count: number[];
  weight: number[];
  /** The sum of each sample's weight, squared, from which comes the noise. */
  squares: number[];
  /** Set for levels of memory, to the document's end. A row then holds from `start` until `end`. */
  lastMoment?: number;
}

export interface Hang {
  thread: number;
  start: number;
  end: number;
}

export interface Marker extends Hang {
  name: string;
}

export interface Loss {
  reason: string;
  unit: string;
  count: number;
  baseline: boolean;
}

/** Reads gzipped JSON in base64. */
export async function unpack(text: string): Promise<Document> {
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let index = 0; index < bytes.length; index++) bytes[index] = binary.charCodeAt(index);
  const json = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return (await new Response(json).json()) as Document;
}
