use profiler_tests::callers::check_against_gdb;
use profiler_tests::chain::{Recording, has_chain};
use profiler_tests::phaseprof;
use profiler_tests::process::stdout_of;
use profiler_tests::recording::{Row, count, report, share, whole_share};

use super::{Check, Results, assert_books_balance};
use crate::vm::cases::{self, Case};

pub const CHECKS: &[Check] = &[
    // Each case begins with copies, and an emulated agent can take half of the case to make its tables.
    ("the hard cases, walked in the kernel", |results| hard_cases(results, "stacks_auto", 0.25)),
    ("the hard cases, walked from copies", |results| hard_cases(results, "stacks_copy", 0.0)),
    ("this host names the guest's recording", named_here),
    ("a 32-bit process is said to be unsupported", unsupported),
];
pub const GDB_CHECKS: &[Check] = &[("stacks are those that gdb finds", |results| {
    check_against_gdb(&results.rows("gdb"), &results.text("gdb.txt"));
})];

/// In a few of these cases' instructions a stack is broken, as `docs/arm64.md` says. An emulator takes its
/// interrupts in such places more often than a processor does.
const PARTLY_BROKEN: [&str; 5] = ["throwing", "signal", "fault", "lazy_binding", "ended_by_zero"];

fn hard_cases(results: &Results, recording: &str, least_in_kernel: f64) {
    let (rows, mut faults) = (results.rows(recording), String::new());
    for (nth, case) in cases::all().iter().enumerate() {
        let is_its = |row: &&Row| row.text("thread") == format!("app{nth}");
        let rows = rows.iter().filter(is_its).cloned().collect();
        let recording = Recording { path: results.recording(recording), rows };
        if !is_exact(case, &recording.rows) {
            faults += &format!("{} {}\n{}", case.program, case.arguments, recording.commonest());
        }
    }
    assert!(faults.is_empty(), "{faults}");
    let report = report(&results.recording(recording), &[]);
    assert_books_balance(&report);
    let figure = |name: &str| report[name].as_f64().expect("a number");
    assert!(
        figure("unwound_in_kernel") >= figure("samples") * least_in_kernel,
        "{}",
        figure("unwound_in_kernel")
    );
}

/// An emulated program takes long to start, to end, and to read its clock. Those stacks must only be whole.
fn is_exact(case: &Case, rows: &[Row]) -> bool {
    if PARTLY_BROKEN.contains(&case.arguments.as_str()) {
        let whole =
            Vec::from_iter(rows.iter().filter(|it| it.text("stack_end") == "root").cloned());
        return whole_share(rows) > 0.85 && is_mostly_exact(case, &whole);
    }
    is_mostly_exact(case, rows)
}

fn is_mostly_exact(case: &Case, rows: &[Row]) -> bool {
    let has_all = |row: &Row| has_chain(row, &case.chain);
    let is_meant = |row: &Row| match case.part.as_str() {
        "" => has_all(row) || !["root", "no_user_stack"].contains(&row.text("stack_end")),
        part => has_chain(row, &format!("... {part} ...")),
    };
    let (exact, meant) = (count(rows, has_all), count(rows, is_meant));
    let is_enough = if case.part.is_empty() {
        exact * 2 >= count(rows, |row| !has_chain(row, "[loader] ..."))
    } else {
        whole_share(rows) > 0.97
    };
    is_enough && exact >= 5 && exact * 100 >= meant * 95
}

fn named_here(results: &Results) {
    let (named, chain) = (
        results.recording("named"),
        "... main hidden_caller inlined_outer inlined_inner hidden_leaf",
    );
    assert_eq!(count(&results.rows("stripped"), |row| row.calls("hidden_leaf")), 0);
    let mut symbolize = phaseprof();
    symbolize.arg("symbolize").arg(results.recording("stripped")).arg("-o").arg(&named);
    stdout_of(symbolize.arg("--debug-dir").arg(results.folder.join("../../cases")));
    assert!(count(&results.rows("named"), |row| has_chain(row, chain)) > 30);
}

fn unsupported(results: &Results) {
    let mut rows = results.rows("stripped");
    rows.retain(|row| row.text("thread") == "app_32_bit");
    assert!(share(&rows, |row| row.text("stack_end") == "unsupported_abi") > 0.8);
}
