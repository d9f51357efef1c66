//! The frames are those that Python itself sees, and pystack, and stand in their true places.

use profiler_tests::python::{self, is_whole, script};
use profiler_tests::recording::{Row, count, cpu_rows, share};
use profiler_tests::tools;
use serde_json::Value;

use crate::Recorded;

/// The native frames between the Python frame of this depth and the next.
fn called_through(row: &Row, depth: usize) -> String {
    let gaps = row.frames().split(|frame| frame["runtime"] == "python");
    gaps.skip(depth + 1)
        .take(1)
        .flatten()
        .map(|it| format!("{} {} ", it["name"], it["module"]))
        .collect()
}

#[test]
fn every_kind_of_call_has_the_callers_that_python_sees() {
    for version in python::versions() {
        let has_greenlets = python::has_greenlets(&version);
        let recorded = Recorded::of(
            "--ordered",
            &[&python::with_packages(&version), &script("chains.py"), &has_greenlets.to_string()],
        );
        assert_eq!(recorded.told().count(), 12 + usize::from(has_greenlets));
        for (told, rows) in recorded.told().skip(1) {
            let (case, callers) =
                (told["case"].as_str().unwrap(), told["callers"].as_array().unwrap());
            let (whole, broken): (Vec<_>, Vec<_>) = rows.into_iter().partition(is_whole);
            let why = broken.first().map(|row| (row.text("stack_end"), &row.0["runtime_gap"]));
            assert!(
                whole.len() > 75 && broken.len() < 4,
                "{version} {case}: {} and {} {why:?}",
                whole.len(),
                broken.len()
            );
            for row in &whole {
                let frames = python::frames(row);
                assert!(
                    frames[0][0] == "spin" && (19..=23).contains(&frames[0][2].as_u64().unwrap()),
                    "{frames:?}"
                );
                assert_eq!(frames[1..], callers[..], "{version} {case}");
                let (depth, native) = match case {
                    "numpy" => (1, "_multiarray_umath"),
                    "callback" if version != python::DEBIAN => (1, "sort"),
                    "callback" => (1, "python3.11"),
                    "greenlet" => (2, "_greenlet"),
                    _ => continue,
                };
                assert!(
                    called_through(row, depth).contains(native),
                    "{version} {case}: {:?}",
                    row.functions()
                );
            }
        }
    }
}

#[test]
fn stopped_processes_have_the_stacks_that_pystack_finds() {
    let pystack = tools::pip("pystack", &["pystack"]).join("bin/python");
    for version in python::versions() {
        let recorded = Recorded::of(
            "--ordered --off-cpu",
            &[&pystack, &script("stops.py"), &python::bare(&version), &"25"],
        );
        let mut equal = 0;
        for (told, rows) in recorded.told() {
            let Some(stop) = rows.iter().find(|row| row.0["wait_class"] == "stopped") else {
                continue;
            };
            if is_whole(stop) {
                let unqualified = |frame: &Value| {
                    let name = frame[0].as_str().unwrap().rsplit('.').next().unwrap().to_owned();
                    (name, frame[1].clone(), frame[2].clone())
                };
                let mut theirs =
                    Vec::from_iter(told["frames"].as_array().unwrap().iter().map(unqualified));
                let ours = Vec::from_iter(python::frames(stop).iter().map(unqualified));
                // pystack has no line, or a wrong one, for a function that has yet to begin.
                let line = std::mem::replace(&mut theirs[0].2, ours[0].2.clone());
                assert_eq!(ours, theirs, "{version}");
                equal += u32::from(line == ours[0].2);
            }
        }
        assert!(equal >= 20, "{version}: only {equal} of 25 stops are whole and equal");
    }
}

#[test]
fn a_function_in_the_place_of_a_freed_one_has_its_own_name() {
    for version in python::versions() {
        let recorded =
            Recorded::of("--ordered", &[&python::bare(&version), &script("replaced.py")]);
        let starts = Vec::from_iter(
            recorded.output.lines().map(|it| it.split_once(' ').unwrap().0.parse::<u64>().unwrap()),
        );
        let mut checked = 0;
        for row in &recorded.rows {
            let Some(leaf) = python::frames(row)
                .into_iter()
                .find(|it| it[0].as_str().is_some_and(|it| it.starts_with("f0")))
            else {
                continue;
            };
            let number = starts.partition_point(|start| *start <= row.number("time_ns")) - 1;
            assert!(
                leaf[0] == format!("f{number:04}") && leaf[1] == format!("/m{number:04}.py"),
                "{version} {number}: {leaf}"
            );
            assert!(leaf[2] == 2 + number % 5 || leaf[2] == 1, "{version} {number}: {leaf}");
            checked += 1;
        }
        assert!(checked > 150, "{version}: {checked}");
    }
}

#[test]
fn real_programs_are_whole() {
    let is_wide = std::env::var_os(python::VERSIONS_VARIABLE).is_some();
    let versions = python::versions();
    for (turn, (service, function)) in python::SERVICES.into_iter().enumerate() {
        for version in if is_wide { &versions[..] } else { &versions[turn % 3..][..1] } {
            let folder = tempfile::tempdir().unwrap();
            let mut rows = cpu_rows(&python::record_service(version, service, 2, folder.path()));
            rows.retain(|row| row.text("stack_end") != "no_user_stack");
            // The first samples of a recording come before the agent has read the interpreter's file.
            let early = count(&rows, |row| row.0["runtime_gap"] == "not_yet_known");
            rows.retain(|row| row.0["runtime_gap"] != "not_yet_known");
            let at_work =
                count(&rows, |row| row.functions().iter().any(|it| it.ends_with(function)));
            let whole = share(&rows, is_whole);
            assert!(
                whole >= 0.99 && early < 150 && at_work > 50,
                "{version} {service}: {whole}, {early}, {at_work}"
            );
        }
    }
}
