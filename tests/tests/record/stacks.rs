//! Stacks of real programs are whole, and come from the kernel's walk.

use std::process::Command;

use profiler_tests::process::stdout_of;
use profiler_tests::recording::{count, report, share, whole_share};
use profiler_tests::{phaseprof, tools, workload};

use crate::Scene;

const PYTHON_WORK: &str = "
import json, re, time
while time.process_time() < 3:
    text = json.dumps({str(n): [n, n / 3] for n in range(300)})
    sorted(re.findall(r'\\d+', text), key=int), json.loads(text)
";

#[test]
fn a_system_call_shows_its_kernel_frames_above_the_users() {
    let scene = Scene::new();
    stdout_of(&mut scene.record("-F 999 -- dd if=/dev/urandom of=/dev/null bs=1M count=150"));
    let rows = scene.rows();
    assert!(share(&rows, |row| row.calls("vfs_read") && row.text("stack_end") == "root") > 0.8);
    for row in rows.iter().filter(|row| row.calls("vfs_read")) {
        let kinds: Vec<_> =
            row.frames().iter().map(|frame| frame["kind"].as_str().unwrap()).collect();
        let first_user = kinds.iter().position(|kind| *kind == "user").unwrap();
        assert!(
            first_user > 0 && kinds[first_user..].iter().all(|kind| *kind == "user"),
            "{kinds:?}"
        );
        assert!(
            row.frames()[first_user - 1]["name"].as_str().unwrap().starts_with("entry_SYSCALL")
        );
    }
}

/// Over the whole run, and so with the copies of its start.
#[track_caller]
fn check_whole_and_walked_in_the_kernel(scene: &Scene) {
    let report = report(&scene.recording(), &[]);
    let figure = |name: &str| report[name].as_f64().unwrap();
    assert!(figure("samples") > 1000.0 && figure("whole_share") >= 0.99, "{}", report["broken"]);
    assert!(
        figure("unwound_in_kernel") > 0.95 * figure("samples"),
        "{}",
        figure("unwound_in_kernel")
    );
    assert!(stdout_of(phaseprof().arg("report").arg(scene.recording())).contains("in the kernel"));
}

#[test]
fn debians_python() {
    tools::apt(&["python3"]);
    let scene = Scene::new();
    stdout_of(scene.record("-F 999 -- /usr/bin/python3 -c").arg(PYTHON_WORK));
    check_whole_and_walked_in_the_kernel(&scene);
}

#[test]
fn debians_gzip() {
    let scene = Scene::new();
    stdout_of(Command::new("sh").args(["-c", "seq 8000000 > \"$0\""]).arg(scene.path("numbers")));
    stdout_of(&mut scene.record("-F 999 -- /bin/gzip -9 numbers"));
    check_whole_and_walked_in_the_kernel(&scene);
}

#[test]
fn copies_give_the_same_stacks_and_frame_pointers_need_to_be_there() {
    let scene = Scene::with_steps();
    workload::compile("steps.c", &scene.path("framed"), &["-O0", "-fno-omit-frame-pointer"]);
    let has_chain = |row: &profiler_tests::recording::Row| {
        row.functions().windows(2).any(|pair| pair == ["spin", "main"])
    };

    stdout_of(&mut scene.record("-F 999 --unwind copy -- ./framed spin=300"));
    assert!(share(&scene.rows(), has_chain) > 0.9 && whole_share(&scene.rows()) > 0.95);
    assert_eq!(report(&scene.recording(), &[])["unwound_in_kernel"], 0);

    stdout_of(&mut scene.record("-F 999 --unwind fp -- ./framed spin=300"));
    assert!(share(&scene.rows(), has_chain) > 0.9);
    stdout_of(&mut scene.record("-F 999 --unwind fp -- ./steps spin=300"));
    assert!(whole_share(&scene.rows()) < 0.1);
}

#[test]
fn work_in_step_with_the_default_timer_gets_its_true_share() {
    let scene = Scene::new();
    workload::compile("record/periodic.c", &scene.path("periodic"), &[]);
    // Beside other work the samples fall at random, and 2,000 put 3 points at 4.5 standard deviations.
    let true_share: f64 =
        stdout_of(&mut scene.record("-- ./periodic 20000")).trim().parse().unwrap();
    let rows = scene.rows();
    assert!(count(&rows, |_| true) > 1700);
    let found = share(&rows, |row| row.calls("tick_work"));
    assert!((found - true_share).abs() <= 0.03, "{found} and not {true_share}");
}

#[test]
fn a_copy_of_a_threads_deep_stack_is_whole() {
    let scene = Scene::new();
    workload::compile("record/deep_thread.c", &scene.path("deep"), &[]);
    // This ring has room for every copy, however late the agent is.
    stdout_of(&mut scene.record("-F 199 --unwind copy --ring-size 64MiB -- ./deep"));
    let rows: Vec<_> = scene.rows().into_iter().filter(|row| row.calls("work")).collect();
    assert!(
        count(&rows, |_| true) > 40
            && rows.iter().all(|row| row.calls("middle") && row.calls("outer"))
    );
    assert_eq!(whole_share(&rows), 1.0);
}
