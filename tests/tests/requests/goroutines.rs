//! `record --tasks` sees a goroutine's creator, and its waits.

use profiler_tests::recording::{Row, report};

use crate::programs::{self, record};
use crate::under;
use crate::waits::assert_holder;

const MS: u64 = 1_000_000;

#[test]
fn a_goroutine_has_its_creator_and_its_waits_have_their_holders() {
    let recorded = record("--tasks", &programs::go("waits"));
    assert_holder(
        &recorded.read("report --during request --slower-than 100ms"),
        "main.price",
        "main.refreshPrices",
        "mutex",
    );
    let refreshes = under(&recorded.rows, "refreshPrices");
    assert!(
        !refreshes.is_empty()
            && refreshes.iter().all(|row| row.functions().last() == Some(&"main.waits"))
    );

    // The program says how long each function waited in all.
    assert_eq!(recorded.output.lines().count(), 4);
    for line in recorded.output.lines() {
        let [function, class, true_ns] = Vec::from_iter(line.split(' '))[..] else {
            panic!("{line}")
        };
        let is_its = |row: &&Row| row.0["wait_class"] == class && row.calls(function);
        let waited_ns: u64 =
            recorded.rows.iter().filter(is_its).map(|row| row.number("weight_ns")).sum();
        let true_ns: u64 = true_ns.parse().unwrap();
        assert!(
            true_ns > 100 * MS && waited_ns.abs_diff(true_ns) < true_ns / 3,
            "{line}: {waited_ns}"
        );
    }
    let books = report(&recorded.path(), &[]);
    assert_eq!(books["samples_taken"], books["samples_delivered"], "{}", books["lost"]);
}
