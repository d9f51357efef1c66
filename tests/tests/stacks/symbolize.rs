//! `phaseprof symbolize`

use std::process::Output;

use profiler_tests::chain::{Case, Mode, Recording};
use profiler_tests::phaseprof_path;
use profiler_tests::recording::report;

use crate::check_lines;
use crate::debug_data::{LINK, WHOLE, split, unnamed};

fn symbolize(case: &Case, arguments: &str) -> (Option<i32>, String) {
    let script = format!("{:?} symbolize {arguments}", phaseprof_path());
    let Output { status, stderr, .. } = case.command(&script).output().unwrap();
    (status.code(), String::from_utf8(stderr).unwrap())
}

#[test]
fn names_a_stripped_program_where_only_its_debug_file_is() {
    let case = split("");
    case.shell("mkdir -p store/v1 wrong; mv app.debug store/v1/any-name");
    let recording = case.record(Mode::Command, "./app");
    recording.check(&[&unnamed("no_symbols")]);

    case.compile("inlined.c", "app", "-g -Dhidden_leaf=impostor").shell("cp app wrong");
    let (code, message) = symbolize(&case, "Command.pb --debug-dir wrong -o named.pb");
    assert!(
        code == Some(0) && message.contains("/app have no name: put its debug file"),
        "{message}"
    );
    Recording::read(&case.path("named.pb")).check(&[&unnamed("no_symbols")]);

    assert_eq!(symbolize(&case, "named.pb --debug-dir store -o named.pb").0, Some(0));
    let named = Recording::read(&case.path("named.pb"));
    named.check(&[WHOLE]);
    check_lines(&named, "inlined.c", &["main", "inlined_inner"]);
    for key in ["samples", "whole", "lost", "start_ns", "end_ns"] {
        assert_eq!(report(&named.path, &[])[key], report(&recording.path, &[])[key]);
    }
}

#[test]
fn needs_no_root() {
    let case = split("");
    case.shell("mkdir -m 777 store; mv app.debug store");
    case.record(Mode::Command, "./app");
    case.shell(&format!(
        "chmod 644 Command.pb; cp {:?} phaseprof
         setpriv --reuid 65534 ./phaseprof symbolize Command.pb --debug-dir store -o store/named.pb",
        phaseprof_path()
    ));
    Recording::read(&case.path("store/named.pb")).check(&[WHOLE]);
}

#[test]
fn knows_a_program_without_a_build_id_by_its_content() {
    let case = split("-Wl,--build-id=none -no-pie");
    case.shell(&format!("{LINK}; mkdir store; mv app.debug store"));
    case.record(Mode::Command, "./app").check(&[&unnamed("no_symbols")]);
    case.shell("mv app store");
    assert_eq!(symbolize(&case, "Command.pb --debug-dir store -o named.pb").0, Some(0));
    Recording::read(&case.path("named.pb")).check(&[WHOLE]);
}

#[test]
fn bad_input_leaves_the_output_alone() {
    let case = Case::default();
    case.shell("echo kept > out.pb");
    for (arguments, code, words) in [
        ("missing.pb", 1, "missing.pb"),
        ("timed", 1, "timed"),
        ("timed --debug-dir nowhere", 2, "give a folder"),
        ("timed --debuginfod nowhere", 2, "give a URL"),
    ] {
        let (actual, message) = symbolize(&case, &format!("{arguments} -o out.pb"));
        assert!(actual == Some(code) && message.contains(words), "{arguments}: {message}");
    }
    assert_eq!(case.shell("cat out.pb*"), "kept\n");
}

#[test]
fn an_output_that_links_to_the_input_does_not_empty_it() {
    let case = split("");
    case.shell("mkdir store; mv app.debug store; ln -s Command.pb latest.pb");
    case.record(Mode::Command, "./app");
    assert_eq!(symbolize(&case, "Command.pb --debug-dir store -o latest.pb").0, Some(0));
    Recording::read(&case.path("Command.pb")).check(&[WHOLE]);
}
