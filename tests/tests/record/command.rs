//! How a recording starts and ends.

use std::fs::{self, Permissions};
use std::io::{BufRead as _, BufReader, Write as _};
use std::os::unix::fs::{MetadataExt as _, PermissionsExt as _};
use std::process::{Command, Stdio};

use profiler_tests::process::{Running, stdout_of, wait_for};
use profiler_tests::recording::{count, whole_share};
use profiler_tests::{phaseprof, phaseprof_path, tools};

use crate::{Scene, messages};

fn wait_for_line(stream: Option<&mut impl std::io::Read>) -> String {
    BufReader::new(stream.unwrap()).lines().next().unwrap().unwrap()
}

fn spins(scene: &Scene) -> u64 {
    count(&scene.rows(), |row| row.calls("spin"))
}

#[test]
fn exits_as_the_command_does_and_leaves_it_the_standard_output() {
    let scene = Scene::new();
    let output = scene.record("-- sh -c").arg("echo hello; exit 7").output().unwrap();
    assert_eq!((output.status.code(), &output.stdout[..]), (Some(7), &b"hello\n"[..]));
    let output = scene.record("-- sh -c").arg("kill -SEGV $$").output().unwrap();
    assert_eq!(output.status.code(), Some(128 + libc::SIGSEGV));
    let blocked = stdout_of(&mut scene.record("-- grep SigBlk /proc/self/status"));
    assert!(blocked.ends_with("\t0000000000000000\n"), "{blocked}");
}

#[test]
fn a_signal_is_passed_on_and_everything_is_kept() {
    let scene = Scene::with_steps();
    for signal in [libc::SIGINT, libc::SIGTERM] {
        let mut record = scene.record("-F 999 -- ./steps spin=200 wait");
        let mut record = Running::start(record.stdin(Stdio::piped()).stdout(Stdio::piped()));
        let _open = record.0.stdin.take();
        wait_for_line(record.0.stdout.as_mut());
        record.signal(signal);
        assert_eq!(record.0.wait().unwrap().code(), Some(128 + signal));
        assert!(spins(&scene) > 150);
    }
}

#[test]
fn a_terminal_shows_progress_and_ctrl_c_keeps_everything() {
    tools::apt(&["bsdutils"]);
    let scene = Scene::with_steps();
    let line =
        format!("exec {} record -F 999 -- ./steps spin=200 wait", phaseprof_path().display());
    let mut script = Command::new("script");
    script.current_dir(scene.path("")).env("TERM", "xterm").args(["-qfc", &line, "screen"]);
    let mut script = Running::start(script.stdin(Stdio::piped()).stdout(Stdio::null()));
    let screen = || fs::read_to_string(scene.path("screen")).unwrap_or_default();
    let is_busy = |line: &str| line.contains(" samples, ") && line.contains("0 lost");
    // The program prints an empty line when it has done its work.
    wait_for("the progress line", || {
        screen().split_once("\r\n").filter(|(_, rest)| is_busy(rest)).map(drop)
    });
    script.0.stdin.as_mut().unwrap().write_all(b"\x03").unwrap();
    wait_for("the summary", || screen().contains("phaseprof report phaseprof.pb").then_some(()));
    assert!(spins(&scene) > 150);
}

#[test]
fn a_running_process_is_followed_with_its_children_until_it_ends() {
    let scene = Scene::with_steps();
    let mut target = Command::new(scene.path("steps"));
    target.args(["fork", "wait", "spin=200", "fork", "spin=200"]);
    let mut target = Running::start(target.stdin(Stdio::piped()).stdout(Stdio::piped()));
    wait_for_line(target.0.stdout.as_mut());
    let mut record =
        Running::start(scene.record(&format!("-F 999 -p {}", target.pid())).stderr(Stdio::piped()));
    assert!(wait_for_line(record.0.stderr.as_mut()).contains("Ctrl-C"));
    target.0.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
    assert!(record.0.wait().unwrap().success());

    let rows = scene.rows();
    let mut pids: Vec<_> =
        rows.iter().filter(|row| row.calls("spin")).map(|row| row.number("pid")).collect();
    pids.sort_unstable();
    pids.dedup();
    assert!(pids.len() == 2 && spins(&scene) > 300 && whole_share(&rows) > 0.97);
}

#[test]
fn a_duration_ends_the_recording_and_the_command() {
    let scene = Scene::with_steps();
    stdout_of(&mut scene.record("-F 999 -d 1s -- ./steps spin=600000"));
    assert!((10..1200).contains(&spins(&scene)));
}

#[test]
fn a_daemon_is_waited_for_when_the_flag_says_so() {
    let scene = Scene::with_steps();
    // This descendant runs until the profiler has gone.
    let script = "while kill -0 $PPID; do sleep 0.1; done >&- 2>&- &";
    let output = scene.record("-- sh -c").arg(script).output().unwrap();
    assert!(messages(&output).contains("--wait-descendants"), "{}", messages(&output));
    stdout_of(
        scene
            .record("-F 999 --wait-descendants -- sh -c")
            .arg("(sleep 0.3; ./steps spin=200) >&- 2>&- &"),
    );
    assert!(spins(&scene) > 150);
}

#[test]
fn under_sudo_the_command_and_the_file_are_the_callers() {
    let scene = Scene::new();
    fs::set_permissions(scene.path(""), Permissions::from_mode(0o755)).unwrap();
    let ids = |flag: &str| {
        let mut record = scene.record(&format!("{flag} -- sh -c"));
        stdout_of(
            record
                .env("SUDO_UID", "65534")
                .env("SUDO_GID", "65534")
                .arg("echo $(id -u) $(id -G) $USER"),
        )
    };
    assert_eq!(ids(""), "65534 65534 nobody\n");
    assert_eq!(fs::metadata(scene.recording()).unwrap().uid(), 65534);
    assert!(ids("--as-root").starts_with("0 "));
}

#[test]
fn a_file_cut_short_by_a_kill_or_a_full_disk_gives_its_complete_batches() {
    let scene = Scene::with_steps();
    let record =
        Running::start(&mut scene.record("-F 999 --batch-interval 100ms -- ./steps spin=600000"));
    wait_for("some batches", || {
        fs::metadata(scene.recording()).ok().filter(|file| file.len() > 6000)
    });
    drop(record);
    assert!(spins(&scene) > 0);

    let script = "mkdir disk; mount -t tmpfs -o size=8k none disk
                  \"$0\" record -F 999 --batch-interval 100ms -d 100s -o disk/file -p $1; status=$?
                  cp disk/file phaseprof.pb; exit $status";
    let target = Running::start(Command::new(scene.path("steps")).arg("spin=600000"));
    let mut full = Command::new("unshare");
    full.current_dir(scene.path("")).args(["-m", "sh", "-c", script]).arg(phaseprof_path());
    let output = full.arg(target.pid().to_string()).output().unwrap();
    assert!(
        output.status.code() == Some(1) && messages(&output).contains("No space"),
        "{}",
        messages(&output)
    );
    // The disk may have filled just where a batch ended.
    let file = fs::read(scene.recording()).unwrap();
    fs::write(scene.recording(), &file[..file.len() - 1]).unwrap();
    let output = phaseprof().arg("report").arg(scene.recording()).output().unwrap();
    assert!(
        output.status.success() && messages(&output).contains("warning"),
        "{}",
        messages(&output)
    );
    assert!(spins(&scene) > 0);
}
