//! A mistake gets one message that says what to do, before anything starts.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt as _;
use std::os::unix::process::CommandExt as _;
use std::process::Command;

use profiler_tests::process::stdout_of;
use profiler_tests::{phaseprof, phaseprof_path};

use crate::{Scene, messages};

#[track_caller]
fn check_refusal(scene: &Scene, command: &mut Command, code: i32, advice: &str) {
    fs::write(scene.recording(), "an earlier recording").unwrap();
    let output = command.current_dir(scene.path("")).output().unwrap();
    assert_eq!(output.status.code(), Some(code), "{command:?}: {}", messages(&output));
    assert!(messages(&output).contains(advice), "{command:?}: {}", messages(&output));
    assert_eq!(fs::read(scene.recording()).unwrap(), b"an earlier recording");
    assert!(!scene.path("started").exists() && !scene.path("new.pb").exists());
}

#[test]
fn bad_arguments() {
    let scene = Scene::new();
    for (words, code, advice) in [
        ("", 2, "-p PID"),
        ("-p 4999999", 2, "no process 4999999"),
        ("-- no-such-program", 2, "full path"),
        ("-o new.pb -- /dev/null", 2, "executable"),
        ("-F 0 -- touch started", 2, "1 or more"),
        ("-F 2000000 -- touch started", 2, "perf_event_max_sample_rate"),
        ("-d 10 -- touch started", 2, "unit"),
        ("--ring-size 100KiB -- touch started", 2, "power of two"),
        ("--config missing.toml -- touch started", 2, "missing.toml"),
        ("--upload nowhere -- touch started", 2, "http"),
        ("-o missing/file -- touch started", 1, "with -o"),
        ("-o . -- touch started", 1, "with -o"),
        ("-o /dev/full -- touch started", 1, "with -o"),
    ] {
        check_refusal(&scene, &mut scene.record(words), code, advice);
    }
}

#[test]
fn without_root() {
    let scene = Scene::new();
    fs::set_permissions(scene.path(""), Permissions::from_mode(0o777)).unwrap();
    stdout_of(Command::new("cp").arg(phaseprof_path()).arg(scene.path("phaseprof")));
    let nobody = |words: &str| {
        let mut command = Command::new(scene.path("phaseprof"));
        command.args(words.split(' ')).uid(65534).gid(65534);
        command
    };
    check_refusal(&scene, &mut nobody("record -- touch started"), 1, "sudo");
    fs::create_dir(scene.path("spool")).unwrap();
    for private in ["spool", "phaseprof.pb"] {
        fs::set_permissions(scene.path(private), Permissions::from_mode(0o700)).unwrap();
        check_refusal(&scene, &mut nobody(&format!("report {private}")), 1, "with sudo");
    }
    let doctor = nobody("doctor").output().unwrap();
    assert!(
        doctor.status.code() == Some(1) && String::from_utf8_lossy(&doctor.stdout).contains("sudo")
    );
}

#[test]
fn a_kernel_without_type_information() {
    let scene = Scene::new();
    let mut hidden = Command::new("unshare");
    hidden.args([
        "-m",
        "sh",
        "-c",
        "mount -t tmpfs none /sys/kernel/btf && exec \"$0\" record -- touch started",
    ]);
    check_refusal(&scene, hidden.arg(phaseprof_path()), 1, "CONFIG_DEBUG_INFO_BTF");
}

#[test]
fn a_clock_that_is_not_the_hosts() {
    let scene = Scene::new();
    let mut shifted = Command::new("unshare");
    shifted.args(["--time", "--monotonic=100", "--fork"]).arg(phaseprof_path());
    check_refusal(&scene, shifted.args(["record", "--", "touch", "started"]), 1, "time namespace");
}

#[test]
fn doctor_finds_this_host_fit() {
    assert!(stdout_of(phaseprof().arg("doctor")).contains("This host can be profiled"));
}
