//! `phaseprof stats`, with a profiler of its own.

use profiler_tests::phaseprof;
use profiler_tests::process::{Running, stdout_of};
use serde_json::Value;

use crate::{MS, assert_is_the_calls, assert_near, group, json, list, number, program, scheduling};

/// What the workload printed, and the groups.
fn stats(flags: &str, words: &str) -> (String, Value) {
    let mut stats = phaseprof();
    stats.args(["stats", "--format", "json"]).args(flags.split_whitespace());
    let output = stdout_of(stats.arg("--").arg(program()).args(words.split(' ')));
    let (printed, last) = output.trim_end().rsplit_once('\n').unwrap_or(("", &output));
    (printed.to_owned(), json(last)["groups"].take())
}

fn cpu_ns(group: &Value) -> u64 {
    number(&group["user_ns"]) + number(&group["system_ns"])
}

/// Gives how often the program was preempted.
fn check_bursts() -> u64 {
    let (printed, groups) = stats("--probes jank", "bursts");
    let group = group(&groups, "scheduling");
    // The program's own start is one more activation, or a few if it has to read its file.
    for (count, expected) in list(&group["durations"]).iter().zip([50, 50, 10, 10, 10]) {
        assert!((expected..=expected + 2).contains(&number(count)), "{group}");
    }
    assert_eq!(group["durations"][5], 0, "{group}");
    assert!((52..70).contains(&number(&group["ticks"])), "{group}");
    assert!(group.get("blocked_ns").is_none() && group.get("children").is_none());
    let (used_us, preemptions) = printed.split_once(' ').unwrap();
    assert_near(cpu_ns(group), used_us.parse::<u64>().unwrap() * 1000, 2);
    preemptions.parse().unwrap()
}

#[test]
fn counts_bursts_by_length_and_cpu_time_as_getrusage_does() {
    check_bursts();
}

#[test]
fn being_preempted_ends_no_activation() {
    let _hog = Running::start(&mut scheduling("hog"));
    assert!(check_bursts() >= 10);
}

#[test]
fn calls_to_a_server_are_blocked_time_that_names_it() {
    for (variant, class) in [("unix", "read"), ("tcp", "read"), ("poll-in-activity", "poll")] {
        let (took, groups) = stats("", &format!("calls {variant}"));
        let client = group(&groups, "client");
        assert_is_the_calls(number(&client["blocked_ns"]), &took);
        let wait = &client["waits"][0];
        assert!(wait["waker"] == "server" && wait["wait_class"] == class, "{variant}: {client}");
        // A Unix socket wakes its reader also when the peer takes the request.
        assert!((20..=40).contains(&number(&wait["count"])), "{variant}: {client}");
    }
}

#[test]
fn idling_in_a_poll_and_sleeping_are_waits_but_not_blocked_time() {
    let (took, groups) = stats("", "calls poll");
    for (name, waker, class) in [("client", "server", "poll"), ("server", "[unknown]", "sleep")] {
        let mut waits = list(&group(&groups, name)["waits"]).iter();
        let wait = waits.find(|wait| wait["wait_class"] == class).unwrap();
        assert!(wait["waker"] == waker && wait["blocked_ns"] == 0, "{wait}");
        assert_is_the_calls(number(&wait["time_ns"]), &took);
    }
    assert!(number(&group(&groups, "client")["blocked_ns"]) < 10 * MS, "{groups}");
}

/// The timer's interrupts, hard and soft, all land on the hog or on some other process.
#[test]
fn a_process_that_an_interrupt_lands_on_is_not_the_waker() {
    let _hog = Running::start(&mut scheduling("hog"));
    let (_, groups) = stats("", "timeouts");
    let waits = list(&group(&groups, "scheduling")["waits"]);
    for class in ["sleep", "read"] {
        let by_nobody =
            waits.iter().filter(|wait| wait["wait_class"] == class && wait["waker"] == "[unknown]");
        // A few of the 20 can end before the thread has left its CPU.
        assert!(by_nobody.map(|wait| number(&wait["count"])).sum::<u64>() >= 15, "{groups}");
    }
    assert!(
        waits.iter().all(|it| it["wait_class"] != "sleep" || it["waker"] == "[unknown]"),
        "{groups}"
    );
}

#[test]
fn groups_by_thread_type_process_and_cgroup_with_their_parts() {
    let (took, groups) = stats("--by thread --probes blocked,children", "calls unix");
    assert_is_the_calls(number(&group(&groups, "caller")["children"][0]["blocked_ns"]), &took);
    assert!(number(&group(&groups, "main")["ticks"]) >= 20);

    let (_, groups) = stats("--by process --probes children", "calls unix");
    assert_eq!(list(&groups).len(), 2, "{groups}");
    assert!(list(&groups).iter().all(|it| it["children"][0]["ticks"] == it["ticks"]), "{groups}");

    let (_, groups) = stats("--by cgroup --probes jank,children", "calls unix");
    let [cgroup] = list(&groups) else { panic!("{groups}") };
    assert_eq!(list(&cgroup["children"]).len(), 2, "{groups}");
    assert_eq!(list(&cgroup["children"]).iter().map(cpu_ns).sum::<u64>(), cpu_ns(cgroup));
}

#[test]
fn running_totals_only_grow_while_processes_come_and_go() {
    let mut stats = phaseprof();
    stats.args([
        "stats",
        "--format",
        "json",
        "--interval",
        "50ms",
        "--type",
        "job",
        "--",
        "sh",
        "-c",
    ]);
    let output = stdout_of(stats.arg("for i in $(seq 60); do sleep 0.02; done"));
    let totals =
        output.lines().map(json).map(|it| it["groups"][0].clone()).filter(Value::is_object);
    let totals: Vec<_> = totals.map(|job| (number(&job["ticks"]), cpu_ns(&job))).collect();
    assert!(totals.len() > 3 && totals.is_sorted_by(|a, b| a.0 <= b.0 && a.1 <= b.1), "{totals:?}");
    // Each `sleep` runs before and after its sleep, and has long exited by the last total.
    assert!(totals.last().unwrap().0 >= 120, "{totals:?}");
}

#[test]
fn a_frozen_target_delays_nothing_and_a_spinning_one_is_seen() {
    let (frozen, hog) =
        (Running::start(&mut scheduling("idle")), Running::start(&mut scheduling("hog")));
    frozen.signal(libc::SIGSTOP);
    let mut stats = phaseprof();
    stats.args([
        "stats",
        "--format",
        "json",
        "-d",
        "1s",
        "-p",
        &format!("{},{}", frozen.pid(), hog.pid()),
    ]);
    let snapshot = json(&stdout_of(&mut stats));
    let (elapsed_ns, group) =
        (number(&snapshot["elapsed_ns"]), group(&snapshot["groups"], "scheduling"));
    assert!((1000 * MS..5000 * MS).contains(&elapsed_ns), "{snapshot}");
    assert!((4 * MS..elapsed_ns + 200 * MS).contains(&cpu_ns(group)), "{snapshot}");
    assert!(number(&group["ticks"]) >= 1 && number(&group["durations"][1]) >= 1, "{snapshot}");
}

#[test]
fn a_wrong_probe_is_refused_with_the_valid_ones() {
    for (flags, advice) in [
        ("--probes cpu", "choose from ticks, jank, blocked, children"),
        (
            "--probes jank --show blocked",
            "does not hold the probe `blocked`: choose from ticks, jank",
        ),
    ] {
        let output =
            phaseprof().arg("stats").args(flags.split(' ')).args(["--", "true"]).output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(2) && message.contains(advice), "{message}");
    }
}

#[test]
fn prints_text_and_exits_as_the_command_does() {
    let output = phaseprof()
        .args(["stats", "--type", "job", "--", "sh", "-c", "sleep 0.1; exit 3"])
        .output()
        .unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    assert_eq!(output.status.code(), Some(3));
    assert!(
        text.lines().any(|line| line.split_whitespace().take(3).eq(["job", "job", "child"])),
        "{text}"
    );
}
