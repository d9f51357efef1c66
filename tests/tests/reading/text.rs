//! The report that people read.

use profiler_proto::example::{BatchBuilder, service};
use profiler_proto::{Batch, CounterGroup};
use profiler_tests::process::stdout_of;
use profiler_tests::recording::report;
use serde_json::json;

use crate::Recording;

fn with_counters(mut batch: Batch) -> Batch {
    let name = batch.processes[1].r#type;
    let (user_ns, system_ns, durations) =
        (Some(1_200_000_000), Some(300_000_000), vec![9, 4, 1, 0]);
    batch.counters.push(CounterGroup {
        name,
        ticks: 1500,
        user_ns,
        system_ns,
        durations,
        ..Default::default()
    });
    batch
}

#[test]
fn the_report_is_as_the_manual_shows_it() {
    let recording = Recording::of([with_counters(service(0))]);
    let text = stdout_of(&mut recording.command("report"));
    assert!(
        include_str!("../../../docs/reading.md").contains(&format!("```\n{text}```")),
        "{text}"
    );
}

#[test]
fn the_start_up_table_counts_each_process_once() {
    let mut builder = BatchBuilder::new(0);
    for pid in 1..=20 {
        builder = builder.process(pid, "worker").sample("main;link", pid.into());
        builder = builder.phase("ready").sample("main;serve", 2);
    }
    let first = builder.build();
    // The same processes, ten seconds on.
    let second = Batch { start_ns: first.end_ns, end_ns: first.end_ns + 1, ..first.clone() };
    let report = report(&Recording::of([first, second]).path, &["--after", "ready"]);
    let [ready] = &report["phases"].as_array().unwrap()[..] else { panic!("{report}") };
    assert_eq!(json!([ready["phase"], ready["processes"]]), json!(["ready", 20]));
    assert_eq!(ready["reached_ns"]["p50"], 100_000_000);
    assert_eq!(ready["reached_ns"]["p95"], 190_000_000);
    assert_eq!(ready["cpu_ns"]["p50"], 40_000_000);
    assert_eq!(ready["functions"][0]["name"], "serve");
}

#[test]
fn recursion_counts_once_in_total_time() {
    let batch = BatchBuilder::new(0).process(1, "a").sample("main;f;f;f", 3).sample("main;f;g", 1);
    let function = &report(&Recording::of([batch.build()]).path, &[])["functions"][0];
    assert_eq!(json!([function["name"], function["self"], function["total"]]), json!(["f", 3, 4]));
}

#[test]
fn a_deep_stack_takes_one_line_unless_the_full_tree_is_asked_for() {
    let calls: Vec<String> = (0..500).map(|depth| format!("call_{depth}")).collect();
    let batch = BatchBuilder::new(0).process(1, "a").sample(&calls.join(";"), 5).build();
    let recording = Recording::of([batch]);
    let short = stdout_of(&mut recording.command("report"));
    let line = short.lines().last().unwrap();
    assert!(line.contains("call_0 › … › ") && line.ends_with("call_498 › call_499"), "{short}");
    assert!(line.chars().count() <= 100, "{short}");
    let full = stdout_of(&mut recording.command("report --tree"));
    assert_eq!(full.matches("└ call_").count(), 499);
}

#[test]
fn long_names_are_shortened_and_recursion_takes_one_line() {
    const SORT: &str = "lib::<impl lib::List<lib::Item>>::sort";
    let sorting = |batch: BatchBuilder, depth| {
        batch.sample(&format!("main{}", format!(";{SORT}").repeat(depth)), 10)
    };
    let batch = (1..=4).fold(BatchBuilder::new(0).process(1, "a"), sorting);
    let recording = Recording::of([batch.build()]);
    let text = stdout_of(&mut recording.command("report --by type"));
    for expected in ["  List::sort 100%", "lib::<impl List<…>>::sort", "100%  main › List::sort\n"]
    {
        assert!(text.contains(expected), "{text}");
    }
    assert_eq!(report(&recording.path, &[])["functions"][0]["name"], SORT);
}

#[test]
fn terminal_escapes_stay_text() {
    const NAME: &str = "\x1b[2J\x07\r\n\u{9b}31m\u{202e}";
    let builder = BatchBuilder::new(0).host(NAME).process(1, NAME).thread(2, NAME, NAME);
    let builder = builder.phase(NAME).activities(&[NAME]).sample_ending(NAME, NAME, 1);
    let batch = builder.marker(NAME, 5).wait(NAME, 9, NAME, NAME).lost(NAME, 1).build();
    let recording = Recording::of([batch]);
    for arguments in
        ["report --by thread,activity", "report --phase x", "export --format folded --by type"]
    {
        let output = recording.command(arguments).output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(text.contains(r"\x1b[2J\x07\x0d\x0a\u{9b}31m\u{202e}"), "{text}");
        assert!(!text.contains(|it: char| it.is_control() && it != '\n' || it == '\u{202e}'));
    }
}
