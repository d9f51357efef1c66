//! Trace ids, span ids and labels are those of the instant, from every source.

use std::collections::BTreeSet;
use std::process::Command;

use profiler_proto::file::Reader;
use profiler_tests::process::stdout_of;
use profiler_tests::recorded::Recorded;
use profiler_tests::recording::{Row, count, report, rows};
use profiler_tests::{go, jits, tools, workload, workspace};
use serde_json::json;

use crate::programs::{self, record};
use crate::{assert_ids_are_exact, under};

#[test]
fn each_of_many_short_spans_keeps_its_ids_and_stacks_are_stored_once() {
    let recorded = record("", &programs::c("ids"));
    let mut traces = BTreeSet::new();
    for (function, parity) in [("even", 0), ("odd", 1)] {
        for row in under(&recorded.rows, function) {
            let number = u16::from_str_radix(&row.text("trace_id")[28..], 16).unwrap();
            assert_eq!(number % 2, parity);
            assert_eq!(
                [row.text("trace_id"), row.text("span_id")],
                [format!("ab{number:030x}"), format!("cd{number:014x}")]
            );
            traces.insert(row.text("trace_id"));
        }
    }
    let stacks: usize =
        Reader::open(recorded.path()).unwrap().map(|batch| batch.unwrap().stacks.len()).sum();
    assert!(traces.len() > 500 && stacks < 300, "{} traces, {stacks} stacks", traces.len());

    let trace = traces.pop_first().unwrap();
    let samples = count(&recorded.rows, |row| row.0["trace_id"] == trace);
    assert_eq!(report(&recorded.path(), &["--trace", trace])["samples"], samples);

    recorded.read("export --format otlp -o out.otlp");
    let python = tools::pip("opentelemetry-proto", &["opentelemetry-proto"]).join("bin/python");
    let script = workspace().join("tests/tests/formats/read_otlp.py");
    let lines =
        stdout_of(Command::new(python).arg(script).arg(recorded.folder.path().join("out.otlp")));
    let linked = Vec::from_iter(lines.lines().map(|line| Row(serde_json::from_str(line).unwrap())));
    assert_eq!(
        count(&linked, |row| row.0["link"] == json!([trace, format!("cd{}", &trace[18..])])),
        samples
    );
    assert!(linked.iter().all(|row| row.0["attributes"].get("trace_id").is_none()));
}

#[test]
fn opentelemetrys_thread_context_is_read_however_it_was_linked() {
    let folder = tempfile::tempdir().unwrap();
    let build = |name: &str, flags: &[&str]| {
        workload::compile("requests/thread_context.c", &folder.path().join(name), flags)
    };
    let tracer = |name, model, ballast| {
        build(name, &["-DTRACER", "-shared", "-fPIC", model, ballast]).display().to_string()
    };
    let (small, large) = ("-DBALLAST=8", "-DBALLAST=1000000");
    let loads = build("loads", &["-DPROGRAM"]).display().to_string();
    let links = |name, tracer: String| {
        vec![build(name, &["-DPROGRAM", "-Wl,--no-as-needed", &tracer]).display().to_string()]
    };
    for command in [
        vec![build("whole", &["-DPROGRAM", "-DTRACER", small, "-rdynamic"]).display().to_string()],
        links("by-descriptor", tracer("descriptor.so", "-mtls-dialect=gnu2", small)),
        links("by-offset", tracer("offset.so", "-ftls-model=initial-exec", small)),
        vec![loads.clone(), tracer("late.so", "-mtls-dialect=gnu2", large)],
        vec![loads.clone(), tracer("plain.so", "-mtls-dialect=gnu", large)],
    ] {
        let recorded = record("--ordered", Command::new(&command[0]).args(&command[1..]));
        let has_ids = |row: &&Row| row.0.get("trace_id").is_some();
        // The first samples come before the agent has found the variable.
        let traced = Vec::from_iter(
            under(&recorded.rows, "traced").into_iter().skip_while(|row| !has_ids(row)),
        );
        let ids = BTreeSet::from_iter(
            traced
                .iter()
                .map(|row| [&row.0["trace_id"], &row.0["span_id"]].map(ToString::to_string)),
        );
        assert_eq!(
            Vec::from_iter(ids),
            [[r#""12000000000000000000000000000034""#, r#""5600000000000078""#]],
            "{command:?}"
        );
        for function in ["changing", "wild", "untraced"] {
            let others = under(&recorded.rows, function);
            assert!(!others.is_empty() && !others.iter().any(has_ids), "{command:?}: {function}");
        }
    }
}

#[test]
fn gos_labels_need_no_library_and_what_does_not_fit_is_counted() {
    // Labels were a map until Go 1.24.
    let old = std::env::var_os(jits::ALL_VARIABLE)
        .map(|_| tools::conda("go-1.22", &["go-nocgo=1.22"]).join("bin/go"));
    let newest = go::build("requests/labels");
    for compiler in old.into_iter().chain([newest.get_program().into()]) {
        let program = tempfile::NamedTempFile::new().unwrap().into_temp_path();
        let mut build = Command::new(compiler);
        build
            .args(newest.get_args())
            .current_dir(workload::source("requests/labels"))
            .env("GOCACHE", tools::cache().join("go-build"));
        stdout_of(build.args(["-ldflags=-s -w", "-o"]).arg(&program));
        let recorded = Recorded::of("--ordered", &[&program]);

        let (trace, long) = ("1f".repeat(16), "x".repeat(128) + "…");
        let labels = json!({"route": "/cart é", "trace_id": trace, "long": long, "raw": "\\xff"});
        let carts = Vec::from_iter(
            under(&recorded.rows, "cart").into_iter().skip_while(|row| row.0["labels"] != labels),
        );
        assert!(
            carts.len() > 20
                && carts.iter().all(|row| row.0["labels"] == labels && row.0["trace_id"] == trace),
            "{carts:?}"
        );
        assert!(under(&recorded.rows, "plain").iter().all(|row| row.0.get("labels").is_none()));
        for row in under(&recorded.rows, "crowded") {
            let mut labels = row.0["labels"].as_object().into_iter().flatten();
            assert!(
                labels.all(|(key, value)| key.strip_prefix("key") == value.as_str()),
                "{row:?}"
            );
        }
        assert!(report(&recorded.path(), &[])["lost"]["labels_left_off"].as_u64() > Some(24));
        assert!(rows(&recorded.path(), &["--label", "route=/cart é"]).len() >= carts.len());
    }
}

#[test]
fn pythons_opentelemetry_spans_follow_their_tasks() {
    let recorded = record("", &programs::python("tasks"));
    assert_ids_are_exact(&recorded.rows, &recorded.output);
}

#[test]
fn a_rust_program_has_the_ids_of_tracing_and_its_mutexs_holder() {
    let recorded = record("--off-cpu", &programs::rust());
    assert_ids_are_exact(&recorded.rows, &recorded.output);
    crate::waits::assert_holder(
        &recorded.read("report"),
        "traced::price",
        "refresh_prices",
        "mutex",
    );
}
