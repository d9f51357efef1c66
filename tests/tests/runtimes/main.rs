//! The frames of every runtime but Python, on the versions that `profiler_tests::jits::versions` gives.

mod hangs;
mod hostile;
mod jvm;
mod node;
mod pools;
mod scripting;
mod source_maps;

use std::ffi::OsStr;
use std::process::Command;

use profiler_tests::callers::{calls, check_callers};
use profiler_tests::jits::{self, Program, is_whole};
use profiler_tests::recorded::Recorded;
use profiler_tests::recording::{Row, count, cpu_rows, share};
use profiler_tests::servers::words;

fn record(flags: &str, command: &Command) -> Recorded {
    let words = words(command);
    Recorded::of(flags, &Vec::from_iter(words.iter().map(|word| word as &dyn AsRef<OsStr>)))
}

/// For a program that runs one function after another, each named as its case.
fn check_replaced(what: &str, recorded: &Recorded) {
    let named = |row: &Row| {
        Some(
            row.functions()
                .into_iter()
                .find_map(|it| it.get(it.find("Gen1")?..)?.get(..6))?
                .to_owned(),
        )
    };
    let mut found = 0;
    for (told, rows) in recorded.told() {
        let names = Vec::from_iter(rows.iter().filter_map(named));
        assert!(names.iter().all(|name| *name == told["case"]), "{what}: {names:?} in {told}");
        found += usize::from(!names.is_empty());
    }
    // While the agent is still reading the runtime's own file, functions are gone before it gets to them.
    assert!(found > 10, "{what}: {found}");
}

#[test]
fn real_programs_are_whole_and_named() {
    for (program, function) in [
        (Program::Javac, "com.sun.tools.javac.comp.Attr.attribClass"),
        (Program::JavaServer, "shop.Server.listOrders"),
        (Program::Tsc, "checkSourceFile"),
        (Program::NodeServer, "listOrders"),
    ] {
        for version in jits::versions(if program.is_java() { &jits::JAVAS } else { &jits::NODES }) {
            let folder = tempfile::tempdir().unwrap();
            let mut rows = cpu_rows(&program.record(version, &[], 4, folder.path()));
            rows.retain(|row| row.text("stack_end") != "no_user_stack");
            // The benchmark holds them to 99%. Here, other tests compete with the agent.
            let whole = share(&rows, is_whole);
            assert!(
                whole > 0.97 && count(&rows, |row| row.calls(function)) > 5,
                "{program:?} {version}: {whole}"
            );
        }
    }
}
