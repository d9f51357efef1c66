use profiler_tests::callers::{
    Call, check_callers, plain_java, plain_node, plain_perl, plain_php, plain_ruby,
};
use profiler_tests::jits::is_whole;
use profiler_tests::recorded::Recorded;
use profiler_tests::recording::{Row, count, report, share};

use super::{Check, Results};

const JAVA_LEAF: &str = "shop.Chains.work";

pub const SERVER_CHECKS: &[Check] = &[
    ("PostgreSQL is whole", |results| is_nearly_whole(results, "postgresql", "PostgresMain")),
    ("Python is whole", |results| is_nearly_whole(results, "python", "JSONEncoder.encode")),
    ("Java is whole", |results| is_nearly_whole(results, "java", "shop.Server.listOrders")),
    ("Node is whole", |results| is_nearly_whole(results, "node", "listOrders")),
];
pub const JIT_CHECKS: &[Check] = &[
    ("Java 17's own callers", |results| agrees(results, "java17", JAVA_LEAF, plain_java)),
    ("Java 21's own callers", |results| agrees(results, "java21", JAVA_LEAF, plain_java)),
    ("Java 25's own callers", |results| agrees(results, "java25", JAVA_LEAF, plain_java)),
    ("Node's own callers", |results| agrees(results, "node20", "work", plain_node)),
];
pub const SCRIPT_CHECKS: &[Check] = &[
    ("Ruby's own callers", |results| {
        agrees(results, "ruby", "Object#work", |it| plain_ruby(it, false))
    }),
    ("PHP's own callers", |results| agrees(results, "php", "Shop\\work", plain_php)),
    ("Perl's own callers", |results| agrees(results, "perl", "main::work", plain_perl)),
];
pub const FLEET_CHECKS: &[Check] = &[("the guest's collector has its agent's stacks", |results| {
    let text = results.text("fleet.jsonl");
    let rows =
        Vec::from_iter(text.lines().map(|line| Row(serde_json::from_str(line).expect("JSON"))));
    assert!(count(&rows, |row| row.calls("spin") && is_whole(row)) > 100);
})];

/// Of the last two fifths of its samples, since an emulated profiler takes seconds to get to know a program.
fn is_nearly_whole(results: &Results, name: &str, function: &str) {
    let mut rows = results.rows(name);
    // Debian starts PostgreSQL's tools through a Perl whose version is not read.
    rows.retain(|row| row.text("stack_end") != "no_user_stack" && row.text("type") != "perl");
    rows.sort_by_key(|row| row.number("time_ns"));
    rows.drain(..rows.len() * 3 / 5);
    let (whole, at_work) = (share(&rows, is_whole), count(&rows, |row| row.calls(function)));
    println!(
        "      {}: {name} is {:.1}% whole, of {} samples",
        results.release,
        whole * 100.0,
        count(&rows, |_| true)
    );
    let report = report(&results.recording(name), &[]);
    let in_kernel = report["unwound_in_kernel"].as_f64().zip(report["samples"].as_f64());
    assert!(
        in_kernel.is_some_and(|(some, all)| some > all / 5.0),
        "{in_kernel:?} walked in the kernel"
    );
    assert!(whole >= 0.99 && at_work > 20, "{at_work} samples in {function}");
}

fn agrees(results: &Results, name: &str, leaf: &str, plain: fn(Vec<Call>) -> Vec<Call>) {
    let recorded =
        Recorded::from_file(&results.recording(name), results.text(&format!("{name}.txt")));
    assert!(check_callers(name, &recorded, leaf, plain).len() > 100, "{name}");
}
