//! Damaged, foreign and hostile input, and output that goes nowhere.

use std::fs::{self, File};
use std::io::{Read as _, Write as _};
use std::process::{Command, Stdio};

use profiler_proto::example::{BatchBuilder, service};
use profiler_proto::file::Writer;
use profiler_proto::{Batch, encode_body};
use profiler_tests::process::{Running, stdout_of, wait_for};
use profiler_tests::recording::report;
use profiler_tests::{phaseprof, phaseprof_path, tools};
use serde_json::Value;

use crate::{Recording, write_file};

const FORMATS: [&str; 6] = ["jsonl", "folded", "pprof", "firefox", "otlp", "chromium"];

/// The samples that a report which succeeds finds, and its messages.
fn read(recording: &Recording) -> (u64, String) {
    let output = recording.command("report --format json").output().unwrap();
    let messages = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{messages}");
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    (report["samples"].as_u64().unwrap(), messages)
}

#[track_caller]
fn assert_says(command: &mut Command, code: i32, expected: &str) {
    let output = command.output().unwrap();
    let messages = String::from_utf8_lossy(&output.stderr);
    assert!(messages.contains(expected), "{messages}");
    assert_eq!(output.status.code(), Some(code), "{messages}");
}

fn edit(recording: &Recording, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(&recording.path).unwrap();
    change(&mut bytes);
    fs::write(&recording.path, bytes).unwrap();
}

#[test]
fn a_file_cut_short_gives_its_complete_batches() {
    let recording = Recording::of((0..3).map(service));
    edit(&recording, |bytes| bytes.truncate(bytes.len() - 10));
    let (samples, messages) = read(&recording);
    assert_eq!(samples, 400);
    assert!(messages.contains("recording.pb: the file is cut short"), "{messages}");
}

#[test]
fn batches_after_a_damaged_one_are_read() {
    let recording = Recording::of((0..3).map(service));
    edit(&recording, |bytes| bytes[100] ^= 1);
    let (samples, messages) = read(&recording);
    assert_eq!(samples, 400);
    assert!(messages.contains("damaged bytes at byte 16"), "{messages}");
    assert_eq!(report(&recording.path, &[])["skipped"], 1);
}

#[test]
fn huge_claims_and_bad_indexes_are_refused_in_little_memory() {
    let recording = Recording::of([]);
    let mut writer = Writer::new(File::create(&recording.path).unwrap()).unwrap();
    // A zstd frame that says it holds a terabyte.
    let claim = [&b"\x28\xb5\x2f\xfd\xe0"[..], &(1_u64 << 40).to_le_bytes(), b"\x01\x00\x00"];
    writer.write_body(&claim.concat()).unwrap();
    // 20 million empty profiles: 40 MB of protobuf, and gigabytes in memory.
    writer.write_body(&zstd::bulk::compress(&b"\x72\x00".repeat(20_000_000), 1).unwrap()).unwrap();
    let mut stray = service(0);
    stray.profiles[0].samples[0].stack = 4_000_000_000;
    writer.write_body(&encode_body(&stray)).unwrap();
    writer.write(&Batch { version: 99, ..service(1) }).unwrap();
    writer.write(&service(2)).unwrap();

    let mut limited = Command::new("prlimit");
    limited.arg(format!("--data={}", 200 << 20)).arg(phaseprof_path());
    let output = limited.arg("report").arg(&recording.path).output().unwrap();
    let messages = String::from_utf8(output.stderr).unwrap();
    for expected in ["MiB encoded", "MiB in memory", "stack 4000000000", "upgrade phaseprof"] {
        assert!(messages.contains(expected), "{messages}");
    }
    assert!(String::from_utf8(output.stdout).unwrap().contains("in 200 samples"));
}

#[test]
fn extreme_numbers_break_no_format() {
    let mut batch = profiler_proto::example::service_in(BatchBuilder::new(0).ordered(true));
    (batch.start_unix_ns, batch.end_unix_ns, batch.end_ns) = (u64::MAX, 0, u64::MAX);
    batch.stacks[0].frames.clear();
    for (index, profile) in batch.profiles.iter_mut().enumerate() {
        profile.ordered = index % 2 == 0;
        for sample in &mut profile.samples {
            let extreme = if sample.stack % 2 == 0 { u64::MAX } else { 0 };
            (sample.count, sample.weight_ns, sample.time_delta_ns) = (extreme, u64::MAX, i64::MIN);
        }
        profile.markers.iter_mut().for_each(|marker| marker.duration_ns = u64::MAX);
    }
    let recording = Recording::of([batch.clone(), batch]);
    assert_eq!(read(&recording).0, u64::MAX);
    assert!(stdout_of(&mut recording.command("report --by phase")).contains("Call tree"));
    for format in FORMATS {
        assert!(
            !stdout_of(&mut recording.command(&format!("export --format {format}"))).is_empty()
        );
    }
}

#[test]
fn what_is_not_ours_is_named() {
    let recording = Recording::of([service(0)]);
    edit(&recording, |bytes| bytes[12] = 9);
    assert_says(&mut recording.command("report"), 1, "format version 9");
    fs::write(&recording.path, "PERFILE2 and so on").unwrap();
    assert_says(
        &mut recording.command("report"),
        1,
        "not a phaseprof recording (it looks like perf",
    );
    fs::write(&recording.path, "").unwrap();
    assert_says(&mut recording.command("report"), 1, "the file is empty");
    fs::remove_file(&recording.path).unwrap();
    assert_says(&mut recording.command("report"), 1, "recording.pb: No such file");
    assert_says(phaseprof().arg("report").arg(recording.folder.path()), 1, "holds no recordings");
}

#[test]
fn mistakes_in_flags_exit_with_2() {
    let recording = Recording::of([service(0)]);
    for (arguments, expected) in [
        ("report --by colour", "choose from type, thread"),
        ("report --since yesterday", "a time ago such as 15m"),
        ("report --since 1m --until 1h", "swap them"),
        ("report --attribute version", "KEY=VALUE"),
        ("export --format otlp --by type", "--by is for --format folded"),
        ("export --format html --by pod,unit", "a page takes one attribute"),
    ] {
        assert_says(&mut recording.command(arguments), 2, expected);
    }
}

#[test]
fn a_filter_that_matches_nothing_says_what_exists() {
    let recording = Recording::of([service(0)]);
    let says = |arguments, expected| assert_says(&mut recording.command(arguments), 0, expected);
    says("report --type wroker", "types: server, worker");
    says("report --after redy", "phases: load, serve, startup/cache, startup/config");
    says("export --format jsonl --attribute version=2", "attributes: version=1.4");
    says("report --until 2020-01-01T00:00:00Z", "2026-01-01T00:00:00Z to 2026-01-01T00:00:10Z");
    assert_says(&mut Recording::of([]).command("report"), 0, "holds no samples");
}

#[test]
fn folders_and_pipes_are_read_in_order() {
    let recording = Recording::of((2..50).map(service));
    let folder = recording.folder.path();
    for (name, window) in [("a", 0), ("b", 1), ("refused", 99)] {
        fs::create_dir(folder.join(name)).unwrap();
        write_file(folder.join(name).join("batch"), [service(window)]);
    }
    fs::write(folder.join("notes.txt"), "not a recording").unwrap();
    std::os::unix::fs::symlink(folder, folder.join("loop")).unwrap();
    let rows = profiler_tests::recording::rows(folder, &["--phase", "load"]);
    let starts: Vec<u64> = rows.iter().map(|row| row.number("batch_start")).collect();
    assert_eq!(starts, Vec::from_iter((0..50).map(|window| service(window).start_unix_ns)));

    let piped =
        stdout_of(phaseprof().args(["report", "-"]).stdin(File::open(&recording.path).unwrap()));
    assert!(piped.contains("in 9,600 samples"), "{piped}");
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let recording = Recording::of((0..500).map(service));
    for arguments in ["export --format jsonl", "export --format firefox --type worker"] {
        let mut command = recording.command(arguments);
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
        let output = child.wait_with_output().unwrap();
        let messages = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success() && !messages.contains("pipe"), "{messages}");
    }
}

#[test]
fn a_slow_input_shows_progress_on_a_terminal() {
    tools::apt(&["bsdutils"]);
    let recording = Recording::of([service(0)]);
    let [pipe, screen] = ["pipe", "screen"].map(|name| recording.folder.path().join(name));
    stdout_of(Command::new("mkfifo").arg(&pipe));
    let mut input = File::options().read(true).write(true).open(&pipe).unwrap();
    let mut terminal = Command::new("script");
    terminal.args(["-qec", r#""$PROGRAM" report - <"$PIPE""#, "/dev/null"]).env("TERM", "xterm");
    terminal.env("PROGRAM", phaseprof_path()).env("PIPE", &pipe).stdin(Stdio::piped());
    let mut terminal = Running::start(terminal.stdout(File::create(&screen).unwrap()));
    let shows = |text| String::from_utf8_lossy(&fs::read(&screen).unwrap()).contains(text);
    wait_for("the progress bar", || {
        input.write_all(&fs::read(&recording.path).unwrap()).unwrap();
        shows("reading ").then_some(())
    });
    drop(input);
    assert!(terminal.0.wait().unwrap().success() && shows("of CPU time"));
}

#[test]
fn a_failed_export_leaves_the_earlier_file() {
    let recording = Recording::of([service(0)]);
    let output = recording.folder.path().join("out.folded");
    fs::write(&output, "earlier").unwrap();
    let export = || recording.command("export --format folded");
    assert_says(export().arg("missing.pb").arg("-o").arg(&output), 1, "cannot read missing.pb");
    assert_eq!(fs::read_to_string(&output).unwrap(), "earlier");
    assert_says(export().arg("-o").arg(output.join("below")), 1, "cannot write");
    assert_says(export().args(["-o", "/dev/full"]), 1, "cannot write the output: No space");
    assert_says(export().arg("-o").arg(&recording.path), 2, "is also an input");
    assert_eq!(fs::read_dir(recording.folder.path()).unwrap().count(), 2);
}
