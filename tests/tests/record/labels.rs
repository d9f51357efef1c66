//! Samples carry the right phase, activity and type.

use std::fs;
use std::process::Command;

use profiler_proto::file::Reader;
use profiler_tests::process::stdout_of;
use profiler_tests::recording::{Row, count, report, share};

use crate::Scene;

#[test]
fn phases_get_their_shares_and_only_their_own_functions() {
    let scene = Scene::with_annotated();
    stdout_of(&mut scene.record("-F 1999 -- ./annotated phases"));
    let samples =
        |phase| report(&scene.recording(), &["--phase", phase])["samples"].as_f64().unwrap();
    let (load, serve) = (samples("load"), samples("serve"));
    assert!((load / (load + serve) - 0.25).abs() <= 0.03, "{load} and {serve}");

    let rows = scene.rows();
    assert!(share(&rows, |row| row.calls("load_data") || row.calls("serve_requests")) > 0.95);
    assert_eq!(count(&rows, |row| row.calls("load_data") && row.list("phases") != ["load"]), 0);
    assert_eq!(
        count(&rows, |row| row.calls("serve_requests") && row.list("phases") != ["load", "serve"]),
        0
    );
}

#[test]
fn activities_that_alternate_every_50_microseconds_are_told_apart() {
    let scene = Scene::with_annotated();
    stdout_of(&mut scene.record("-F 999 -- ./annotated activities"));
    let rows = scene.rows();
    for name in ["parse", "render"] {
        let inside = count(&rows, |row| row.calls(name));
        let right = count(&rows, |row| row.calls(name) && row.list("activities") == [name]);
        assert!(inside > 200 && right * 100 >= inside * 99, "{right} of {inside} in {name}");
    }
}

#[test]
fn a_busy_process_with_no_type_appears_nowhere() {
    let scene = Scene::with_steps();
    fs::copy(scene.path("steps"), scene.path("bystander")).unwrap();
    fs::write(
        scene.path("types.toml"),
        format!("[[type]]\nname = 'chosen'\nmatch.exe = {:?}", scene.path("steps")),
    )
    .unwrap();
    for targets in ["", "-a"] {
        // In a PID namespace, "every process" is only this test's.
        let script = format!(
            "./bystander pulse=60000 & \"$0\" record -F 999 --config types.toml {targets} -- \
             sh -c './bystander spin=400 & ./steps spin=400; wait'; exit"
        );
        let mut record = Command::new("unshare");
        record.current_dir(scene.path("")).args(["-pf", "--mount-proc", "sh", "-c", &script]);
        stdout_of(record.arg(profiler_tests::phaseprof_path()));

        let rows = scene.rows();
        assert!(count(&rows, |_| true) > 200);
        assert_eq!(count(&rows, |row| row.text("type") != "chosen"), 0);
        let mut file = Reader::open(scene.recording()).unwrap();
        while let Some(record) = file.next_record() {
            let batch = record.unwrap().decode().unwrap();
            assert!(
                !batch.strings.iter().any(|text| text.contains("bystander")),
                "{:?}",
                batch.strings
            );
            assert_eq!((batch.processes.len(), batch.samples_lost()), (1, 0));
        }
    }
}

#[test]
fn descendants_are_profiled_from_their_start_with_the_types_that_they_are_due() {
    let scene = Scene::with_annotated();
    let types = "[[type]]\nname = 'ruled'\nmatch.cmdline_regex = 'annotated (by-rule|declares)$'\n\
                 [[type]]\nname = 'child'\n[[type]]\nname = 'declared'\n";
    fs::write(scene.path("types.toml"), types).unwrap();
    // A batch that ended between its work and its declaration would keep the rule's type.
    let flags = "-F 999 --batch-interval 10m --type top --config types.toml";
    let output = stdout_of(&mut scene.record(&format!("{flags} --ordered -- ./annotated parent")));

    let rows = scene.rows();
    let roles = [
        "parent",
        "from-environment",
        "same-environment",
        "by-rule",
        "declares",
        "inherits",
        "forked",
    ];
    let types = ["top", "child", "child", "ruled", "declared", "declared", "declared"];
    assert_eq!(output.lines().count(), roles.len());
    for ((line, role), expected) in output.lines().zip(roles).zip(types) {
        let pid: u64 = line.strip_prefix(role).unwrap().trim().parse().unwrap();
        let own: Vec<&Row> =
            rows.iter().filter(|row| row.number("pid") == pid && row.calls("work")).collect();
        assert!(own.len() >= 150, "{role} has {} samples of 200", own.len());
        // A declaration applies back only within a process's first second, which a busy host can exceed.
        let times = || own.iter().map(|row| row.number("time_ns"));
        let is_slow =
            role == "declares" && times().max().unwrap() - times().min().unwrap() > 500_000_000;
        let is_right =
            |row: &&Row| row.text("type") == expected || (is_slow && row.text("type") == "ruled");
        assert!(own.iter().all(is_right), "{role} is not all {expected}");
    }
}

#[test]
fn the_default_type_is_the_programs_name_and_is_not_inherited() {
    let scene = Scene::with_steps();
    fs::copy(scene.path("steps"), scene.path("other")).unwrap();
    stdout_of(
        scene.record("-F 999 -- sh -c").arg("./steps spin=100 fork spin=100; ./other spin=200"),
    );
    let rows: Vec<_> = scene.rows().into_iter().filter(|row| row.calls("spin")).collect();
    for name in ["steps", "other"] {
        assert!((0.35..0.65).contains(&share(&rows, |row| row.text("type") == name)), "{name}");
    }
}
