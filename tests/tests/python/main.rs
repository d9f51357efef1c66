//! Python's own frames, on the versions that `profiler_tests::python::versions` gives.

mod chains;
mod hostile;
mod reading;
mod starts;
mod tasks;
mod threads;

use profiler_tests::recorded::Recorded;
use profiler_tests::{python, workspace};

#[test]
fn the_committed_layouts_are_those_of_the_headers() {
    let table = workspace().join("profiler/src/runtimes/python/layouts.rs");
    let table = std::fs::read_to_string(table).unwrap();
    for version in python::versions() {
        assert!(table.contains(&python::layout(&version)), "{version}: run `cargo xtask layouts`");
    }
}
