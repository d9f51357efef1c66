//! Every reader takes each process's last level, from files and from a collector.

use std::path::{Path, PathBuf};
use std::process::Command;

use profiler_proto::Batch;
use profiler_proto::example::BatchBuilder;
use profiler_proto::profile::Kind;
use profiler_tests::collector::{Collector, Store};
use profiler_tests::process::stdout_of;
use profiler_tests::recording::{report, rows, write};
use profiler_tests::{phaseprof, tools, web, workspace};
use tempfile::{TempDir, tempdir};

use crate::{MIB, bytes_under, grows, of_kind};

/// Process 1 keeps 100 MiB from the second window on, leaks 2 MiB in each, and has a saw's teeth. Process 2
/// ends with 7 MiB, and process 3 gives everything back.
fn window(number: u64) -> Batch {
    let mut builder = BatchBuilder::new(number).process(1, "app").sample("main;work", 10);
    builder = builder.memory(Kind::Resident, "main;leak", (number + 1) * 2 * MIB);
    builder = builder.memory(Kind::Resident, "main;saw", [1, 5, 9][number as usize % 3] * MIB);
    builder = builder.memory(Kind::Allocated, "main;saw", 50 * MIB);
    if number > 0 {
        builder = builder.memory(Kind::Resident, "main;keep", 100 * MIB);
    }
    if number < 2 {
        builder = builder.process(2, "job").memory(Kind::Resident, "main;job", (6 + number) * MIB);
    }
    let mut batch = builder.process(3, "tidy").memory(Kind::Resident, "main;tidy", MIB).build();
    if number == 11 {
        batch.memory.as_mut().unwrap().profiles.last_mut().unwrap().samples.clear();
    }
    batch
}

const LAST: u64 = (24 + 9 + 100 + 7) * MIB;

fn recording() -> (TempDir, PathBuf) {
    let folder = tempdir().unwrap();
    let path = write(folder.path().join("memory.pb"), (0..12).map(window));
    (folder, path)
}

fn run(words: &str, input: &Path) -> String {
    stdout_of(phaseprof().args(words.split(' ')).arg(input))
}

fn assert_levels(input: &Path) {
    let resident = of_kind(input, "resident", &[]);
    assert_eq!((resident["bytes"].as_u64(), bytes_under(&resident, "tidy")), (Some(LAST), 0));
    assert_eq!(
        (grows(&resident, "leak"), resident["growing"].as_array().unwrap().len()),
        (Some(0), 1)
    );
    assert_eq!(of_kind(input, "allocated", &[])["bytes"], 600 * MIB);
    let text = run("report --kind resident", input);
    assert!(
        text.starts_with("140 MiB resident") && text.contains("12.0 MiB  24.0 MiB  leak"),
        "{text}"
    );
    let folded = run("export --format folded --kind resident --type job", input);
    assert_eq!(folded, format!("main;job {}\n", 7 * MIB));
    let diff = run("diff --kind resident --a type=job --b type=app", input);
    assert!(diff.contains("Memory: 7.00 MiB to 133 MiB"), "{diff}");
    let json = run("diff --kind resident --a type=job --b type=app --format json", input);
    assert!(
        json.contains(&format!("\"bytes\": {}", 7 * MIB)) && !json.contains("_ns\": 7"),
        "{json}"
    );
}

#[test]
fn levels_are_never_added_up_in_any_order_of_batches() {
    let (folder, path) = recording();
    assert_levels(&path);
    assert_levels(&write(folder.path().join("backwards.pb"), (0..12).rev().map(window)));
}

#[test]
fn without_a_kind_only_jsonl_has_memory() {
    let (folder, path) = recording();
    let plain = (0..12).map(|number| Batch { memory: None, ..window(number) });
    let plain = write(folder.path().join("plain.pb"), plain);
    assert_eq!(report(&path, &[]), report(&plain, &[]));
    assert_eq!(run("export --format folded", &path), run("export --format folded", &plain));
    assert!(run("report", &path).contains("--kind resident"));
    let kinds = |flags: &[&str]| {
        let rows = rows(&path, flags);
        std::collections::BTreeSet::from_iter(rows.iter().map(|row| row.text("kind").to_owned()))
    };
    assert_eq!(kinds(&[]), ["allocated", "cpu", "resident"].map(String::from).into());
    assert_eq!(kinds(&["--kind", "cpu"]), ["cpu".into()].into());

    let told = phaseprof().args(["report", "--kind", "live"]).arg(&path).output().unwrap();
    assert!(String::from_utf8_lossy(&told.stderr).contains("record with --heap"));
}

#[test]
fn pprof_and_opentelemetry_read_bytes() {
    let (folder, path) = recording();
    let export = |format: &str| {
        let output = folder.path().join(format);
        run(&format!("export --kind resident --format {format} -o {}", output.display()), &path);
        output
    };
    let pprof =
        tools::conda("pprof", &["--no-deps", "go=1.24"]).join("go/pkg/tool/linux_amd64/pprof");
    let top = stdout_of(Command::new(pprof).args(["-symbolize=none", "-top"]).arg(export("pprof")));
    assert!(top.contains("Type: resident_space") && top.contains("of 140MB total"), "{top}");

    let python = tools::pip("opentelemetry-proto", &["opentelemetry-proto"]).join("bin/python");
    let script = workspace().join("tests/tests/formats/read_otlp.py");
    let lines = stdout_of(Command::new(python).arg(script).arg(export("otlp")));
    let rows = lines.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
    let rows = rows.filter(|row| row["sample_type"] == "resident_space");
    assert_eq!(rows.map(|row| row["count"].as_u64().unwrap()).sum::<u64>(), LAST);
}

#[test]
fn a_collector_answers_as_the_file_does_and_both_pages_show_memory_over_time() {
    let ((_folder, path), store) = (recording(), Store::sqlite());
    let collector = Collector::start(&store.location(), &[]);
    collector.upload_all(&Vec::from_iter((0..12).map(window)));
    assert_levels(Path::new(&collector.url()));

    let page = path.with_extension("html");
    run(&format!("export --format html --kind resident -o {}", page.display()), &path);
    let live =
        format!("{}/?since=2000-01-01T00:00:00Z&until=2200-01-01T00:00:00Z", collector.url());
    stdout_of(web::in_browser("memory").args([format!("file://{}", page.display()), live]));
}
