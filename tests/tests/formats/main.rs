//! Each export is read back by another project's reader, which must find every stack with the
//! labels and the count that `jsonl` gives it. That is done for made-up batches, whose numbers are
//! also checked one by one, and for a recording of a real program.

mod chromium;
mod firefox;
mod otlp;
mod pprof;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use profiler_proto::example::{BatchBuilder, service_in};
use profiler_tests::phaseprof;
use profiler_tests::process::stdout_of;
use profiler_tests::recording::write;
use profiler_tests::recording::{Row, count, cpu_rows};
use profiler_tests::workload::compile_annotated;
use serde_json::Value;
use tempfile::TempDir;

struct Recording {
    folder: TempDir,
    path: PathBuf,
}

impl Recording {
    fn empty() -> Self {
        let folder = TempDir::new().unwrap();
        Self { path: folder.path().join("recording.pb"), folder }
    }

    /// The example service twice: in order, and then aggregated.
    fn made_up() -> Self {
        let recording = Self::empty();
        let builder = |window| BatchBuilder::new(window).trigger("startup").ordered(window == 0);
        write(&recording.path, (0..2).map(|window| service_in(builder(window))));
        recording
    }

    fn real() -> Self {
        let recording = Self::empty();
        let program = compile_annotated("formats.c", &recording.file("program"), &["-g"]);
        let mut record = phaseprof();
        record.args(["record", "-F", "997", "--ordered", "-o"]).arg(&recording.path);
        stdout_of(record.arg("--").arg(program));
        let rows = recording.rows();
        assert!(count(&rows, |row| row.calls("mix") && row.calls("serve")) > 50);
        recording
    }

    fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn export(&self, format: &str, flags: &[&str]) -> PathBuf {
        let (mut export, output) = (phaseprof(), self.file(format));
        export.arg("export").arg(&self.path).args(["--format", format]).args(flags);
        stdout_of(export.arg("-o").arg(&output));
        output
    }

    fn rows(&self) -> Vec<Row> {
        cpu_rows(&self.path)
    }

    fn expected(&self, mut describe: impl FnMut(&Row) -> Described) -> Counts {
        self.rows().iter().map(|row| (describe(row), row.number("count"))).collect()
    }
}

/// A stack, leaf first, and labels as `key=value`.
type Described = (Vec<String>, BTreeSet<String>);

#[derive(Debug, Default, PartialEq)]
struct Counts(BTreeMap<Described, u64>);

impl FromIterator<(Described, u64)> for Counts {
    fn from_iter<I: IntoIterator<Item = (Described, u64)>>(samples: I) -> Self {
        let mut counts = Self::default();
        for (described, count) in samples.into_iter().filter(|&(_, count)| count > 0) {
            *counts.0.entry(described).or_default() += count;
        }
        counts
    }
}

/// A JSON string without its quotes, or a number.
fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn function_name(frame: &Value) -> String {
    match (frame["name"].as_str(), plain(&frame["module"])) {
        (Some(name), _) => name.into(),
        (None, module) if module == "[jit]" || module == "[unknown]" => module,
        (None, module) => format!("{module}+{:#x}", frame["offset"].as_u64().unwrap()),
    }
}

/// As in `mix app.c:12 (inline)`.
fn place(frame: &Value) -> String {
    let file = frame["file"].as_str().map(|file| format!(" {file}"));
    let line = frame["line"].as_u64().map(|line| format!(":{line}"));
    let inlined = (frame["inlined"] == true).then(|| " (inline)".to_owned());
    [Some(function_name(frame)), file, line, inlined].into_iter().flatten().collect()
}

fn pairs(object: &Value) -> impl Iterator<Item = String> {
    object.as_object().unwrap().iter().map(|(key, value)| format!("{key}={}", plain(value)))
}

/// What pprof and OTLP carry alike, which is all but the activities.
fn labels(row: &Row) -> BTreeSet<String> {
    let keys = ["type", "host", "pid", "tid", "thread", "thread_type", "trigger", "stack_end"];
    let mut labels = BTreeSet::from(keys.map(|key| format!("{key}={}", plain(&row.0[key]))));
    for key in ["phase", "parent_phase"] {
        labels.extend(row.list(&format!("{key}s")).last().map(|name| format!("{key}={name}")));
    }
    labels.extend(pairs(&row.0["values"]).chain(pairs(&row.0["attributes"])));
    labels
}

#[test]
fn folded_lines_hold_every_stack_from_its_root() {
    for recording in [Recording::made_up(), Recording::real()] {
        let text = std::fs::read_to_string(recording.export("folded", &[])).unwrap();
        let read = |line: &str| {
            let (stack, count) = line.rsplit_once(' ').unwrap();
            ((stack.rsplit(';').map(Into::into).collect(), [].into()), count.parse().unwrap())
        };
        let marked = |frame: &Value| match (frame["kind"].as_str(), frame["inlined"] == true) {
            (Some("kernel"), _) => function_name(frame) + "_[k]",
            (Some("jit"), _) => function_name(frame) + "_[j]",
            (_, true) => function_name(frame) + "_[i]",
            _ => function_name(frame),
        };
        let expected =
            recording.expected(|row| (row.frames().iter().map(marked).collect(), [].into()));
        assert_eq!(text.lines().map(read).collect::<Counts>(), expected);
    }
}
