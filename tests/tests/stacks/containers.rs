//! Files and processes that the host cannot see under the names that they have for themselves.

use profiler_tests::chain::Case;

use crate::lifetimes::check_brief;
use crate::{FIRST, SECOND, plain};

/// Runs `script` in a mount namespace of its own.
pub fn contained(namespaces: &str, script: &str) -> String {
    format!("unshare --mount {namespaces} sh -ec '{script}'")
}

/// Makes `root` a file system that has the C library, and moves into it.
fn in_own_root(namespaces: &str, script: &str) -> String {
    let setup =
        "mount -t tmpfs none root; cp -a image/. root; cd root; mkdir old; pivot_root . old";
    contained(namespaces, &format!("PATH=$PATH:/sbin; {setup}; {script}"))
}

/// Inside, `$PWD/app` is the second program. On the host it is the first.
fn with_image(flags: &str) -> Case {
    let case = plain(flags);
    case.compile("plain.c", "other", &format!("-DNAME=second {flags}"));
    case.shell(
        "mkdir -p root image$PWD; mv other image$PWD/app
         cp -L --parents $(ldd app | grep -o '/[^ ]*') image",
    );
    case
}

#[test]
fn a_program_that_exists_only_in_another_mount_namespace() {
    let case = plain("");
    case.shell("mkdir private");
    let script = "mount -t tmpfs none private; cp app private; private/app";
    case.check(&contained("", script), &[FIRST]);
}

#[test]
fn the_host_has_another_file_at_the_same_path() {
    let case = with_image("");
    let app = case.path("app").display().to_string();
    case.check(&in_own_root("--pid --fork", &app), &[SECOND]);
    case.check(&format!("unshare --root image {app}"), &[SECOND]);
}

#[test]
fn brief_processes_in_a_container() {
    let case = with_image("-DMS=40");
    let app = case.path("app").display().to_string();
    for recording in case.record_both(&in_own_root("--pid --fork", &format!("{app};").repeat(8))) {
        check_brief(recording, &[SECOND]);
    }
}

#[test]
fn nested_pid_namespaces_and_a_user_namespace() {
    let script = "unshare --pid --fork unshare --map-root-user --pid --fork ./app";
    plain("").check(script, &[FIRST]);
}

#[test]
fn the_profiler_inside_a_pid_namespace() {
    let case = plain("").with_wrapper("unshare --pid --fork --mount-proc");
    for script in ["./app", "unshare --pid --fork ./app"] {
        for recording in case.check(script, &[FIRST]) {
            assert!(recording.rows.iter().all(|row| row.number("pid") < 100));
        }
    }
}

#[test]
fn overlayfs() {
    let case = plain("-DMS=150");
    case.shell("mkdir layers lower merged; mv app lower/app-lower");
    case.compile("plain.c", "app-upper", "-DNAME=second -DMS=150");
    let script = "mount -t tmpfs none layers; mkdir layers/upper layers/work
        mount -t overlay none -o lowerdir=lower,upperdir=layers/upper,workdir=layers/work merged
        cp app-upper merged; merged/app-lower; merged/app-upper";
    case.check(&contained("", script), &[FIRST, SECOND]);
}
