//! Who held the lock, which hangs are counted, and what a filter says when it cannot work.

use std::fs;
use std::process::Stdio;

use profiler_tests::recording::{report, rows, write};
use profiler_tests::{phaseprof, shop};

use crate::programs::{self, record};
use crate::slow::first_row;

#[track_caller]
pub fn assert_holder(text: &str, waiter: &str, holder: &str, lock: &str) {
    let (own, its) = first_row(text, "Who held the lock").split_once(" ← ").unwrap();
    assert!(own.ends_with(waiter) && its.contains(holder) && its.ends_with(lock), "{text}");
}

#[test]
fn a_wait_for_the_gil_names_the_function_that_had_it() {
    let recorded = record("--off-cpu", &programs::python("gil"));
    assert_holder(&recorded.read("report --during request"), "gil", "crunch", "gil");
}

#[test]
fn every_hang_among_thousands_of_short_waits_is_profiled_or_counted() {
    let config = tempfile::NamedTempFile::new().unwrap();
    fs::write(&config, "[[type]]\nname = 'shop'\nhang = '110ms'\n").unwrap();
    let recorded =
        record(&format!("--type shop --config {}", config.path().display()), &programs::c("hangs"));
    let hangs = rows(&recorded.path(), &["--trigger", "hang"]);
    let profiled = std::collections::BTreeSet::from_iter(
        hangs.iter().filter_map(|row| row.0["trace_id"].as_str()),
    );
    let lost = &report(&recorded.path(), &[])["lost"];
    let counted: u64 =
        ["hang_rate", "hang_unsampled"].iter().filter_map(|it| lost[it].as_u64()).sum();
    // On a busy machine, a short request can take that long too.
    assert!((16..20).contains(&(profiled.len() as u64 + counted)), "{profiled:?} and {lost}");
}

#[test]
fn a_filter_that_cannot_work_says_what_to_do() {
    let folder = tempfile::tempdir().unwrap();
    let file = write(folder.path().join("requests.pb"), [shop::requests()]).display().to_string();
    for (words, input, code, advice) in [
        ("--slower-than 100ms", &*file, 2, "name their marker with `during`"),
        ("--during request --slower-than 100", &file, 2, "a time such as 100ms"),
        ("--during request --slower-than p99", "-", 2, "save it to a file"),
        ("--trace request-7", &file, 2, "32 hex digits"),
        ("--value tenant=acme", &file, 2, "a whole number"),
        ("--during request --slower-than 2s", &file, 0, "intervals: request (up to 500 ms)"),
        ("--value tenant=7", &file, 0, "values: tenant=0, tenant=1"),
    ] {
        let output = phaseprof()
            .args(["report", input])
            .args(words.split(' '))
            .stdin(Stdio::null())
            .output()
            .unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.code() == Some(code) && message.contains(advice),
            "{words}: {message}"
        );
    }
}
