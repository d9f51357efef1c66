//! The agent, as root runs it.

mod back_ends;
mod delivery;
mod faults;
mod isolation;
mod operation;
mod package;
mod policies;
mod receiver;
mod rule_sets;
mod services;
mod spool_failures;
mod watchdog;

use profiler_tests::recording::Row;

/// A type, for the runs of `steps` that have its name as their first argument.
fn steps_type(name: &str, policy: &str) -> String {
    let rule = format!("match = {{ exe = '*/steps', cmdline_regex = 'steps {name}( |$)' }}");
    format!("\n[[type]]\nname = '{name}'\n{rule}\n{policy}\n")
}

fn of_type(rows: &[Row], name: &str) -> Vec<Row> {
    rows.iter().filter(|row| row.text("type") == name).cloned().collect()
}

/// The distinct values of a field, in order.
fn distinct<'a>(rows: &'a [Row], key: &str) -> Vec<&'a str> {
    let values: std::collections::BTreeSet<&str> = rows.iter().map(|row| row.text(key)).collect();
    values.into_iter().collect()
}

/// Sampling on a busy machine is a random draw, so the margin is wide; it still tells half or double.
#[track_caller]
fn assert_cpu_ms(rows: &[Row], wanted: f64) {
    let found = rows.iter().map(|row| row.number("weight_ns")).sum::<u64>() as f64 / 1e6;
    assert!((0.6 * wanted..1.6 * wanted).contains(&found), "{found} ms, for {wanted} ms of CPU");
}

fn monotonic_ns() -> u64 {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a live `timespec`.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut now) };
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}
