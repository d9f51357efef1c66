//! The library and the profiler come and go apart, and a process harms only its own annotations.

use std::fs::{self, File};
use std::os::unix::process::CommandExt as _;
use std::path::Path;
use std::process::Command;

use profiler_tests::process::{Running, wait_for};
use profiler_tests::recording::{Row, count, rows};
use profiler_tests::tools::apt;

use crate::rig::*;

const NOBODY: u32 = 65534;

/// What the `service` scenario said of itself, and the one request that it served.
#[track_caller]
fn assert_served_once(file: &Path) {
    let rows = rows(file, &[]);
    assert_carries(&rows, "serve", "phases", &["boot", "ready"]);
    assert_carries(&rows, "serve", "activities", &["request", "up"]);
    let served = samples_in(&rows, "serve");
    let marked = markers(&rows, "request");
    assert_eq!(marked.len(), 100);
    assert_eq!(served[0].0["attributes"]["version"], "1.4");
    for row in served.iter().chain(marked) {
        assert_eq!((row.text("type"), row.text("thread_type")), ("service", "acceptor"));
        assert_eq!(row.number("tid"), served[0].number("pid"));
    }
}

fn attach(rig: &Rig, service: &Dialogue, output: &str) -> Running {
    let pid = service.process.pid().to_string();
    let log = rig.path(&format!("{output}.log"));
    let mut command = rig.recorder(output);
    let recorder = Running::start(command.args(["-p", &pid]).stderr(File::create(&log).unwrap()));
    wait_for("the recording to start", || fs::read_to_string(&log).ok()?.find("recording until"));
    recorder
}

fn stop(mut recorder: Running) {
    recorder.signal(libc::SIGINT);
    assert!(exit_of(&mut recorder).success());
}

#[test]
fn profilers_can_start_late_die_restart_and_overlap() {
    let rig = Rig::new("safety");
    let mut service = Dialogue::start(Command::new(&rig.program).arg("service"));
    let ready_ns: u64 = service.answer().parse().unwrap();
    assert_eq!(service.ask(), "served");

    let killed = attach(&rig, &service, "killed.pb");
    assert_eq!(service.ask(), "served");
    drop(killed);
    assert_eq!(service.ask(), "served");

    let outputs = ["first.pb", "second.pb"];
    let recorders = outputs.map(|output| attach(&rig, &service, output));
    assert_eq!(service.ask(), "served");
    recorders.into_iter().for_each(stop);
    assert!(service.finish().success());

    let [first, second] = outputs.map(|output| {
        assert_served_once(&rig.path(output));
        let batches = batches(&rig.path(output));
        assert_eq!(lost(&batches, "log_overflow"), 0);
        let process = batches.iter().flat_map(|batch| &batch.processes).next().unwrap();
        let times: Vec<_> = process.phases.iter().map(|phase| phase.time_ns).collect();
        assert!([process.start_ns, times[0], times[1], ready_ns, batches[0].start_ns].is_sorted());
        times
    });
    assert_eq!(first, second);
}

fn record_service(rig: &Rig, launcher: &[&str]) {
    let mut command = rig.recorder("out.pb");
    command.arg("--").args(launcher).arg(&rig.program).arg("service");
    let mut recorder = Dialogue::start(&mut command);
    recorder.answer();
    wait_until_following(&recorder.process, 1);
    assert_eq!(recorder.ask(), "served");
    assert!(recorder.finish().success());
    assert_served_once(&rig.path("out.pb"));
}

#[test]
fn it_works_in_a_container_with_its_own_pids_mounts_users_and_clock() {
    apt(&["util-linux"]);
    let namespaces = ["--user", "--map-root-user", "--pid", "--mount", "--ipc", "--net", "--uts"];
    let clock = ["--time", "--monotonic", "86400", "--fork"];
    record_service(&Rig::new("safety"), &[&["unshare"], &namespaces[..], &clock].concat());
}

#[test]
fn it_works_for_an_unprivileged_user() {
    let rig = Rig::new("safety");
    let mut command = Command::new(&rig.program);
    let mut service = Dialogue::start(command.arg("service").uid(NOBODY).gid(NOBODY));
    service.answer();
    let recorder = attach(&rig, &service, "out.pb");
    assert_eq!(service.ask(), "served");
    stop(recorder);
    assert_served_once(&rig.path("out.pb"));
}

/// The process that wrote the markers `name` has that activity alone, and these phases.
#[track_caller]
fn assert_own_annotations(rows: &[Row], name: &str, phases: &[&str]) {
    let marked = markers(rows, name);
    assert_eq!(marked.len(), 100, "{name}");
    let is_own = |row: &Row| row.text("process") == marked[0].text("process");
    assert!(marked.iter().all(|row| is_own(row)));
    let own: Vec<_> = rows.iter().filter(|row| is_own(row)).cloned().collect();
    assert_carries(&own, "serve", "activities", &[name]);
    assert_carries(&own, "serve", "phases", phases);
}

#[test]
fn children_of_fork_and_raw_clone_start_afresh() {
    let rig = Rig::new("safety");
    let (file, status) = rig.record_once_followed("children", 3);
    assert!(status.success());
    let rows = rows(&file, &[]);
    assert_own_annotations(&rows, "forked", &["forked"]);
    assert_own_annotations(&rows, "cloned", &["cloned"]);
    assert_own_annotations(&rows, "parent", &["boot"]);
}

#[test]
fn threads_come_and_go_by_the_thousand() {
    let rig = Rig::new("safety");
    let (file, status) = rig.record_once_followed("churn", 1);
    assert!(status.success());
    let rows = rows(&file, &[]);
    assert_carries(&rows, "in_task", "activities", &["task"]);
    assert_carries(&rows, "in_no_task", "activities", &[]);
    let marked = markers(&rows, "thread");
    assert_eq!((marked.len(), lost(&batches(&file), "thread_limit")), (10_000, 0));
    assert!(marked.iter().all(|row| row.number("tid") != row.number("pid")));
}

#[test]
fn markers_written_just_before_a_crash_arrive() {
    let rig = Rig::new("safety");
    let (file, status) = rig.record_once_followed("crash", 1);
    assert!(!status.success());
    assert_eq!(markers(&rows(&file, &[]), "last words").len(), 1000);
}

#[test]
fn noise_in_a_region_harms_only_its_own_annotations() {
    let rig = Rig::new("safety");
    let (file, status) = rig.record_once_followed("noise", 2);
    assert!(status.success());
    let rows = rows(&file, &[]);
    assert_own_annotations(&rows, "neighbour", &["neighbour"]);
    assert!(count(&rows, |row| row.calls("scribble") && row.calls("main")) > 100);
    let batches = batches(&file);
    assert!(batches.iter().all(|batch| batch.is_balanced()));
    assert_eq!(lost(&batches, "region_corrupt"), 1);
}
