//! However Python is built and started, and however it is profiled.

use std::io::Read as _;
use std::process::{Command, Stdio};

use profiler_tests::agent::Agent;
use profiler_tests::chain::Case;
use profiler_tests::host::Host;
use profiler_tests::process::{Running, stdout_of, wait_for};
use profiler_tests::python::{self, DEBIAN, is_whole, script};
use profiler_tests::recording::{count, cpu_rows, rows, share};
use profiler_tests::{phaseprof, workload};

use crate::Recorded;

const CHAIN: &str = "<module> ... py_outer ... py_inner ...";
const STALLS: &str = "
import time
def stall():
    end = time.thread_time() + 0.4
    while time.thread_time() < end: pass
def rest(): time.sleep(0.2)
print(flush=True)
while True: rest(); stall()";

fn stalling(version: &str) -> Command {
    let mut python = Command::new(python::bare(version));
    python.args(["-c", STALLS]).stdout(Stdio::piped());
    python
}

fn started(command: &mut Command) -> Running {
    let mut python = Running::start(command);
    python.0.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    python
}

/// The first of two runs lets the agent learn what it has to.
fn twice(command: &str) -> String {
    format!("{command} > /dev/null; {command}")
}

#[test]
fn a_copy_in_a_container_and_stacks_that_the_agent_walks() {
    let (prefix, case) = (python::prefix("3.13"), Case::default().with_flags(&["--ordered"]));
    let setup =
        format!("mount -t tmpfs none /mnt; strip -o /mnt/service {prefix:?}/bin/python3.13");
    let runs = twice(&format!("PYTHONHOME={prefix:?} /mnt/service $SOURCES/chain.py"));
    let contained =
        format!("unshare --mount --pid --fork --mount-proc sh -ec '{setup}; {runs}; true'");
    case.check(&contained, &[&format!("... {CHAIN}")]);
    let case = case.with_flags(&["--ordered", "--unwind", "copy"]);
    case.check(
        &twice(&format!("{prefix:?}/bin/python3 $SOURCES/chain.py")),
        &[&format!("_start [libc] ... {CHAIN}")],
    );
}

#[test]
fn a_program_that_embeds_the_library_and_has_keys_of_its_own() {
    let case = Case::default().with_flags(&["--ordered"]);
    let flags = ["-isystem", &python::headers(DEBIAN), "-lpython3.11"];
    workload::compile("python/embeds.c", &case.path("app"), &flags);
    for keys in [3, 40] {
        let chain = format!("_start [libc] main run_script ... {CHAIN}");
        case.check(&twice(&format!("./app {keys} $SOURCES/chain.py")), &[&chain]);
    }
}

#[test]
fn later_processes_of_a_program_have_frames_from_their_start() {
    check_later_processes("");
}

#[test]
fn later_processes_keep_the_key_that_was_found_in_the_first() {
    let folder = tempfile::tempdir().unwrap();
    let library = folder.path().join("keys.so");
    workload::compile("python/takes_keys.c", &library, &["-shared", "-fPIC"]);
    check_later_processes(&format!("export LD_PRELOAD={library:?};"));
}

fn check_later_processes(set_up: &str) {
    let python = python::bare(DEBIAN);
    // The agent needs a sample after it has read the program, however long a busy machine takes for that.
    let script = format!(
        "{set_up} {python:?} -c 'import time\nfor _ in range(15): sum(range(9**6)); time.sleep(0.1)'; for _ in $(seq 20); do {python:?} -c 'import json'; done"
    );
    let mut rows = Recorded::of("", &[&"sh", &"-c", &script]).rows;
    let first = rows
        .iter()
        .filter(|row| row.text("thread") == "python3")
        .map(|row| row.number("pid"))
        .min();
    rows.retain(|row| Some(row.number("pid")) != first && row.calls("_PyEval_EvalFrameDefault"));
    let has_frames = share(&rows, |row| is_whole(row) && !python::frames(row).is_empty());
    assert!(count(&rows, |_| true) > 50 && has_frames > 0.9, "{has_frames}");
    assert_eq!(count(&rows, |row| row.0["runtime_gap"] == "not_yet_known"), 0);
}

#[test]
fn a_running_process_has_frames_in_its_work_and_its_waits() {
    for version in python::versions() {
        let (python, file) =
            (started(&mut stalling(&version)), tempfile::NamedTempFile::new().unwrap());
        let mut record = phaseprof();
        stdout_of(
            record
                .args(["record", "--off-cpu", "-d", "2s", "-p", &python.pid().to_string(), "-o"])
                .arg(file.path()),
        );
        let (mut work, mut waits) = (cpu_rows(file.path()), rows(file.path(), &[]));
        // On a busy machine, the agent takes a while to read the interpreter's file.
        for rows in [&mut work, &mut waits] {
            rows.retain(|row| row.0["runtime_gap"] != "not_yet_known");
        }
        assert!(share(&work, |row| is_whole(row) && row.calls("stall")) > 0.9, "{version}");
        waits.retain(|row| row.0["wait_class"] == "sleep" || row.0["wait_class"] == "poll");
        assert!(
            !waits.is_empty() && waits.iter().all(|row| row.calls("rest")),
            "{version}: {waits:?}"
        );
    }
}

#[test]
fn the_agent_has_frames_in_a_hang() {
    let host = Host::boot();
    let agent = Agent::start(
        &host,
        "[[type]]\nname = 'app'\nmatch.comm = 'python3'\nstartup = '100ms'\nhang = '150ms'",
    );
    let _python = host.start(&mut stalling(DEBIAN));
    agent.wait_for_batches(1);
    let hang = wait_for("a hang profile", || {
        rows(&agent.spool(), &["--trigger", "hang"]).into_iter().find(|row| row.calls("stall"))
    });
    assert_eq!(python::frames(&hang)[1], serde_json::json!(["<module>", "<string>", 8]));
}

#[test]
fn runtimes_can_be_turned_off() {
    let (python, chain) = (python::bare(DEBIAN), workload::source("stacks/chain.py"));
    let config = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&config, "runtimes = false").unwrap();
    for flags in
        ["--runtimes off".into(), format!("--type app --config {}", config.path().display())]
    {
        let rows = Recorded::of(&flags, &[&python, &chain]).rows;
        assert!(count(&rows, |row| row.calls("_PyEval_EvalFrameDefault")) > 100);
        assert!(
            rows.iter()
                .all(|row| python::frames(row).is_empty() && row.0.get("runtime_gap").is_none())
        );
    }
}

#[test]
fn explain_and_the_report_say_what_can_be_read_and_what_to_do() {
    let explain = |version: &str| {
        let (python, config) =
            (started(&mut stalling(version)), tempfile::NamedTempFile::new().unwrap());
        stdout_of(
            phaseprof().args(["explain", &python.pid().to_string(), "--config"]).arg(config.path()),
        )
    };
    let text = explain(DEBIAN);
    assert!(
        text.contains("CPython 3.11, whose functions, files and lines are read")
            && !text.contains("-X perf"),
        "{text}"
    );
    let text = explain("3.8");
    assert!(
        text.contains("CPython 3.8, whose functions cannot be read")
            && text.contains("use CPython 3.9 or later"),
        "{text}"
    );

    let recorded = Recorded::of("", &[&python::bare("3.8"), &script("replaced.py")]);
    assert!(share(&recorded.rows, |row| row.0["runtime_gap"] == "unknown_version") > 0.8);
    let report = recorded.read("report");
    assert!(
        report.contains("(unknown_version)") && report.contains("phaseprof explain PID"),
        "{report}"
    );
}
