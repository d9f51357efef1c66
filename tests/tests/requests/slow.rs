//! One request in fifty is slow, and one command on an agent's batches names the cause.

use std::process::Command;

use profiler_tests::agent::Agent;
use profiler_tests::host::Host;
use profiler_tests::phaseprof;
use profiler_tests::process::stdout_of;
use profiler_tests::recording::{report, rows};

use crate::programs;
use crate::waits::assert_holder;

const MS: u64 = 1_000_000;

struct Served {
    agent: Agent,
    _host: Host,
}

impl Served {
    fn by(mut service: Command, policy: &str) -> Self {
        let host = Host::boot();
        let mut agent = Agent::start(
            &host,
            &format!("batch_interval = '30s'\n[[type]]\nname = 'shop'\noff_cpu = true\n{policy}"),
        );
        host.run(service.env("PHASEPROF_TYPE", "shop"));
        agent.stop();
        Self { agent, _host: host }
    }

    fn read(&self, words: &str) -> String {
        stdout_of(phaseprof().args(words.split(' ')).arg(self.agent.spool()))
    }
}

/// The first row of the table that has this title.
#[track_caller]
pub fn first_row<'a>(text: &'a str, title: &str) -> &'a str {
    text.lines()
        .skip_while(|line| !line.starts_with(title))
        .nth(2)
        .unwrap_or_else(|| panic!("no {title} in {text}"))
}

#[test]
fn in_c_a_function_a_lock_and_a_peer_are_named_and_the_time_adds_up() {
    let served = Served::by(programs::c("slow"), "frequency = 999");
    let [render, price, fetch] = ["render", "price", "fetch"]
        .map(|it| served.read(&format!("report --during {it} --slower-than 100ms")));
    assert!(first_row(&render, "Call tree").contains("rebuild_template"), "{render}");
    assert_holder(&price, "price", "refresh_prices", "mutex");
    assert!(first_row(&fetch, "Waiting in").contains("‹ fetch ‹"), "{fetch}");

    let spool = served.agent.spool();
    for marker in ["render", "price", "fetch"] {
        let time = &report(&spool, &["--during", marker, "--slower-than", "100ms"])["wall_time"];
        let waits = time["waits"].as_array().unwrap().iter().map(|wait| &wait["weight_ns"]);
        let parts: u64 = waits
            .chain([&time["running_ns"], &time["queued_ns"]])
            .map(|ns| ns.as_u64().unwrap())
            .sum();
        let total = time["total_ns"].as_u64().unwrap();
        assert!(total >= 300 * MS && parts.abs_diff(total) < total / 8, "{marker}: {time}");
    }
    let slowest = rows(&spool, &["--during", "fetch", "--slower-than", "p99"]);
    let wait = slowest.iter().find(|row| row.text("kind") == "off_cpu").unwrap();
    assert_eq!((wait.text("waker"), &wait.0["values"]["tenant"]), ("shop", &7.into()));
    assert!(wait.0["waker_frames"].to_string().contains("answer_slowly"), "{wait:?}");

    for filter in [format!("--trace ab{:030x}", 57), "--value tenant=7".into()] {
        assert_holder(
            &served.read(&format!("report {filter}")),
            "price",
            "refresh_prices",
            "mutex",
        );
    }
    let diff = served.read("diff --during render --slower-than 100ms");
    assert!(diff.contains("rebuild_template") && diff.contains("the slow ones"), "{diff}");

    let [usual, with_idle] =
        ["report --top 99", "report --top 99 --idle"].map(|it| served.read(it));
    assert!(!usual.contains("poll ‹ wait_for_work") && usual.contains("Idle for "), "{usual}");
    assert!(with_idle.contains("poll ‹ wait_for_work"), "{with_idle}");
}

#[test]
fn in_python_the_job_that_held_the_lock_is_named() {
    let text =
        Served::by(programs::python("slow"), "").read("report --during request --slower-than p99");
    assert_holder(&text, "price", "refresh_prices", "mutex");
}

#[test]
fn in_java_the_job_that_held_the_monitor_is_named() {
    let text =
        Served::by(programs::java("slow"), "").read("report --during request --slower-than p99");
    assert_holder(&text, "Service.price", "Service.refreshPrices", "monitor");
}

#[test]
fn in_go_the_slow_function_is_named() {
    let text =
        Served::by(programs::go("slow"), "").read("report --during request --slower-than 100ms");
    assert!(text.contains("main.rebuildTemplate") && !text.contains("main.neither"), "{text}");
}
