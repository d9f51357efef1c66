//! Selections, formats and mistakes, on a file whose numbers are known.

use profiler_proto::example::BatchBuilder;
use profiler_tests::recording::write;
use serde_json::json;
use tempfile::TempDir;

use crate::diff;

/// Version 2 serves twice as many requests, and renders each for longer.
fn folder() -> TempDir {
    let folder = TempDir::new().unwrap();
    let mut batch = BatchBuilder::new(0);
    for (version, parse, render) in [(1, 6000, 4000), (2, 12_000, 10_000)] {
        batch = batch.process(version, "worker").attribute("version", &version.to_string());
        batch = batch.phase("load").sample("main;read_config", 500);
        batch = batch.phase("serve").sample("main;parse", parse).sample("main;render", render);
        batch = batch.wait("main;poll", 1000 * u64::from(version), "[self]", "poll");
        batch = (0..version).fold(batch, |batch, _| batch.marker("request", 0));
    }
    write(folder.path().join("app.pb"), [batch.lost("ring_full", 3).build()]);
    folder
}

const VERSIONS: &str = "app.pb --a attribute=version=1 --b attribute=version=2 --phase serve";

#[test]
fn version_against_version() {
    let folder = folder();
    let text = diff(folder.path(), &format!("{VERSIONS} --per request --fail-above 5%"));
    assert_eq!((text.status, &*text.stderr), (1, ""));
    assert!(text.stdout.contains("in 10,000 samples, 3 lost to ring_full"), "{}", text.stdout);
    assert!(text.stdout.ends_with("Failed the limit of 5%: render grew by 10.0%.\n"));

    let passed =
        diff(folder.path(), &format!("{VERSIONS} --per request --fail-above 11% --format json"));
    assert_eq!((passed.status, &passed.json()["gate"]["passed"]), (0, &json!(true)));
    let first = &passed.json()["functions"][0];
    assert_eq!([&first["name"], &first["self"]["change"]], [&json!("render"), &json!(0.1)]);

    assert!(diff(folder.path(), VERSIONS).stderr.contains("--scale share"));
    let waits = diff(folder.path(), &format!("{VERSIONS} --off-cpu --format json")).json();
    assert_eq!([&waits["a"]["weight_ns"], &waits["b"]["weight_ns"]], [1000, 2000]);
}

#[test]
fn phase_against_phase() {
    let arguments = "app.pb --a phase=load --b phase=serve --scale share --format json";
    let first = &diff(folder().path(), arguments).json()["functions"][0];
    assert_eq!([&first["name"], &first["self"]["change"]], [&json!("read_config"), &json!(-1.0)]);
}

#[test]
fn a_gate_that_cannot_see_its_limit_says_so() {
    let outcome = diff(folder().path(), "app.pb app.pb --phase load --fail-above 5%");
    assert!(outcome.status == 0 && outcome.stderr.contains("could pass as noise"));
}

#[test]
fn mistakes_are_explained_and_never_pass_the_gate() {
    let folder = folder();
    for (arguments, status, advice) in [
        ("app.pb", 2, "<B>"),
        ("app.pb --b serve", 2, "such as phase=serve"),
        ("app.pb --b colour=red", 2, "choose from type"),
        ("app.pb app.pb --fail-above 0.05", 2, "such as 5%"),
        ("- -", 2, "save it to a file"),
        ("app.pb app.pb -o app.pb", 2, "also an input"),
        ("app.pb missing.pb", 1, "missing.pb"),
        ("app.pb --b phase=srve --fail-above 5%", 1, "load, serve"),
        ("app.pb app.pb --per query", 1, "request"),
    ] {
        let outcome = diff(folder.path(), arguments);
        assert_eq!((outcome.status, &*outcome.stdout), (status, ""), "{arguments}");
        assert!(outcome.stderr.contains(advice), "{arguments}: {}", outcome.stderr);
    }
}
