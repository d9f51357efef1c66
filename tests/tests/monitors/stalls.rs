//! Off-CPU profiles and hang profiles.

use std::fs;

use profiler_tests::phaseprof;
use profiler_tests::process::stdout_of;
use profiler_tests::recording::{Row, count, report, rows};
use tempfile::NamedTempFile;

use crate::{MS, assert_is_the_calls, assert_near, group, list, number, program};

/// `policy` is that of the type `app`, which the workload gets unless it declares another.
fn record(flags: &str, policy: &str, words: &str) -> NamedTempFile {
    record_and_listen(flags, policy, words).0
}

/// Gives what the workload printed too.
fn record_and_listen(flags: &str, policy: &str, words: &str) -> (NamedTempFile, String) {
    let (config, recording) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
    let types = "[[type]]\nname = 'client'\n[[type]]\nname = 'server'\n[[type]]\nname = 'app'\n";
    fs::write(&config, format!("{types}{policy}")).unwrap();
    let mut record = phaseprof();
    record.args(["record", "--type", "app", "--config"]).arg(config.path());
    record.arg("-o").arg(recording.path()).args(flags.split_whitespace());
    (recording, stdout_of(record.arg("--").arg(program()).args(words.split(' '))))
}

fn waits_in(recording: &NamedTempFile, function: &str) -> Vec<Row> {
    let rows = rows(recording.path(), &[]).into_iter();
    rows.filter(|row| row.text("kind") == "off_cpu" && row.calls(function)).collect()
}

fn weight_ns(rows: &[Row]) -> u64 {
    rows.iter().map(|row| row.number("weight_ns")).sum()
}

#[test]
fn a_wait_has_its_stack_phase_activity_and_waker() {
    let (recording, took) = record_and_listen("--off-cpu", "", "calls unix");
    let mut waits = waits_in(&recording, "call_server");
    waits.retain(|wait| wait.text("wait_class") == "read");
    assert_is_the_calls(weight_ns(&waits), &took);
    for wait in &waits {
        assert_eq!(
            [wait.text("type"), wait.text("waker"), wait.text("stack_end")],
            ["client", "server", "root"]
        );
        assert_eq!([wait.list("phases"), wait.list("activities")], [["calling"], ["request"]]);
        assert_eq!(wait.functions()[0], "__schedule");
    }
}

#[test]
fn thinned_waits_add_up_to_the_exact_counters_and_keep_the_rare_ones() {
    let recording = record("--off-cpu", "probes = ['blocked']", "naps");
    let (brief, long) = (waits_in(&recording, "wait_briefly"), waits_in(&recording, "wait_long"));
    let counters = &report(recording.path(), &[])["counters"];
    let sleeps =
        list(&group(counters, "app")["waits"]).iter().filter(|it| it.to_string().contains("sleep"));
    let exact_ns: u64 = sleeps.map(|wait| number(&wait["time_ns"])).sum();
    assert!(count(&brief, |_| true) < 20_000, "they were not thinned");
    assert_near(weight_ns(&brief), exact_ns - 300 * MS, 25);
    assert!(!long.is_empty());
}

#[test]
fn a_wait_that_outlasts_the_recording_counts_so_far() {
    let waits = waits_in(&record("--off-cpu -d 2s", "", "stall forever"), "stalled_task");
    assert!(weight_ns(&waits) > 100 * MS && waits[0].text("waker") == "[unknown]", "{waits:?}");
}

#[test]
fn a_stall_among_short_tasks_gives_one_hang_profile_that_names_it() {
    for variant in ["spin", "wait", "plain", "busy", "nested"] {
        let kind = if variant == "wait" { "off_cpu" } else { "cpu" };
        let recording = record("", "hang = '150ms'", &format!("stall {variant}"));
        let mut hang = rows(recording.path(), &["--trigger", "hang"]);
        // At its very ends, the stretch can catch the thread on its way in or out.
        assert!(count(&hang, |row| !row.calls("stalled_task")) <= 2, "{variant}: {hang:?}");
        hang.retain(|row| row.calls("stalled_task") && row.text("kind") == kind);
        assert_near(weight_ns(&hang), 300 * MS, 20);
        assert!(hang.is_sorted_by_key(|row| row.number("time_ns")));

        let others = rows(recording.path(), &[]);
        assert!(
            others.iter().all(|row| row.text("trigger") == "manual" && row.text("kind") == "cpu")
        );
    }
}

#[test]
fn a_stall_under_the_threshold_is_no_hang() {
    let recording = record("", "hang = '5s'", "stall wait");
    assert!(rows(recording.path(), &["--trigger", "hang"]).is_empty());
}

#[test]
fn waits_for_work_that_mostly_get_no_look_still_add_up() {
    let exact_ns = weight_ns(&waits_in(&record("--off-cpu", "", "naps"), "wait_briefly"));
    let mut waits = waits_in(&record("--ordered", "off_cpu = true", "naps"), "wait_briefly");
    assert!(count(&waits, |_| true) < 1000, "they were not thinned");
    // They are few, and of another run. One that the machine held up would outweigh the rest.
    waits.sort_by_key(|row| row.number("weight_ns"));
    waits.truncate(waits.len() - 2);
    assert!((exact_ns / 8..exact_ns * 8).contains(&weight_ns(&waits)), "{exact_ns}: {waits:?}");
}
