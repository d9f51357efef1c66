//! Processes and threads that begin and end in every way.

use std::io::Read as _;
use std::process::Stdio;

use profiler_tests::chain::{Case, Recording, has_chain};
use profiler_tests::phaseprof;
use profiler_tests::process::Running;
use profiler_tests::recording::whole_share;

use crate::{FIRST, SECOND, from_main};

/// `lifetimes.c` as `app`, with `app-first` and `app-second`, which have the same addresses.
fn with_programs(flags: &str) -> Case {
    let case = Case::of("lifetimes.c", "");
    for name in ["first", "second"] {
        case.compile("plain.c", &format!("app-{name}"), &format!("-no-pie -DNAME={name} {flags}"));
    }
    case
}

#[test]
fn children_that_do_not_exec() {
    let case = Case::of("lifetimes.c", "");
    for way in ["forked", "vforked", "daemonized", "killed"] {
        case.check(&format!("./app {way}"), &[&from_main(&format!("{way} leaf"))]);
    }
    case.check("./app fork_in_thread", &["[libc] forks forked leaf"]);
}

#[test]
fn exec_into_another_program_at_the_same_addresses() {
    let case = with_programs("-DMS=150");
    case.check("./app-first ./app-second", &[FIRST, SECOND]);
    case.check("./app exec_in_thread ./app-first", &[FIRST]);
}

/// To start and to end takes such a process a part of its life that differs from host to host.
#[track_caller]
pub fn check_brief(mut recording: Recording, chains: &[&str]) {
    assert!(whole_share(&recording.rows) >= 0.97, "{}", recording.commonest());
    recording.rows.retain(|row| {
        let own = [
            "!no_user_stack",
            "[loader] ...",
            "_start [libc]? [loader]?",
            "... spawns|reuses_pid [libc]",
        ];
        !own.iter().any(|chain| has_chain(row, chain))
    });
    recording.check(chains);
}

#[test]
fn processes_that_live_20_ms() {
    let case = with_programs("-DMS=20");
    let programs = "./app-first ./app-second ".repeat(10);
    for recording in case.record_both(&format!("./app spawns {programs}")) {
        check_brief(recording, &[FIRST, SECOND]);
    }
    for recording in case.record_both("./app brief_forks") {
        check_brief(recording, &[&from_main("brief_forks brief_leaf")]);
    }
}

#[test]
fn a_reused_pid() {
    let programs = "./app-first ./app-second ".repeat(3);
    for recording in with_programs("-DMS=60").record_both(&format!("./app reuses_pid {programs}")) {
        let working = recording.rows.iter().filter(|row| has_chain(row, "... *_inner"));
        let mut processes: Vec<_> = working
            .map(|row| (row.number("pid"), row.text("process"), row.calls("first_inner")))
            .collect();
        processes.sort_unstable();
        processes.dedup();
        assert!(processes.len() == 6 && processes[0].0 == processes[5].0, "{processes:?}");
        check_brief(recording, &[FIRST, SECOND]);
    }
}

#[test]
fn threads_that_live_5_ms() {
    for mut recording in Case::of("lifetimes.c", "").record_both("./app brief_threads") {
        recording.rows.retain(|row| row.number("tid") != row.number("pid"));
        recording.check(&["[libc] brief_thread"]);
    }
}

#[test]
fn a_main_thread_that_exits_first() {
    let case = Case::of("lifetimes.c", "");
    case.compile("plain.c", "first.so", "-shared -fPIC -DLIBRARY -DNAME=first");
    let chain = "[libc] survivor entry first_outer first_inner";
    case.check("./app main_exits_first ./first.so", &[chain]);
}

#[test]
fn a_program_deleted_or_replaced_while_it_runs() {
    let case = with_programs("");
    case.check("cp app app-copy; ./app-copy deleted", &[&from_main("deleted leaf")]);
    let script = "cp app app-copy; cp app-first next; ./app-copy replaced next";
    case.check(script, &[&from_main("replaced leaf")]);
}

#[test]
fn a_program_rebuilt_between_runs() {
    let script = "cat app-first > app; ./app; cat app-second > app; ./app";
    with_programs("-DMS=500").check(script, &[FIRST, SECOND]);
}

#[test]
fn a_process_that_gives_up_root() {
    Case::of("lifetimes.c", "").check("./app unprivileged", &[&from_main("unprivileged leaf")]);
}

#[test]
fn a_process_whose_program_was_deleted_before_the_profiler_came() {
    let case = Case::of("lifetimes.c", "");
    let mut command = case.command("exec ./app waits deleted");
    let mut app = Running::start(command.stdin(Stdio::piped()).stdout(Stdio::piped()));
    app.0.stdout.as_mut().unwrap().read_exact(&mut [0; 5]).unwrap();

    let (output, mut record) = (case.path("attached.pb"), phaseprof());
    record.args(["record", "-F", "999", "-p", &app.pid().to_string(), "-o"]).arg(&output);
    let mut record = Running::start(record.stderr(Stdio::piped()));
    // Its first words are that it has started.
    record.0.stderr.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    assert!(app.0.wait().unwrap().success() && record.0.wait().unwrap().success());
    Recording::read(&output).check(&[&from_main("waits leaf")]);
}
