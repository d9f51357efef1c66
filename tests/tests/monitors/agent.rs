//! Monitors and policies in the agent.

use std::io::{BufRead as _, BufReader, Read as _, Write as _};
use std::net::TcpStream;
use std::process::{Command, Stdio};

use profiler_tests::agent::Agent;
use profiler_tests::host::Host;
use profiler_tests::phaseprof;
use profiler_tests::process::{Running, stdout_of, wait_for};
use profiler_tests::programs::{attached_for_monitors, loaded_ids};
use profiler_tests::recording::{report, rows};
use serde_json::Value;

use crate::{MS, assert_is_the_calls, group, json, list, number, program, scheduling};

const SERVER_AND_CLIENT: &str = "[[type]]\nname = 'server'\n[[type]]\nname = 'client'\n";

/// Returns once it has printed its first snapshot, and so holds its probes.
fn open_monitor(agent: &Agent, probes: &str) -> (Running, impl Iterator<Item = Value> + use<>) {
    let mut stats =
        agent.command(&format!("stats --format json --interval 200ms --probes {probes}"));
    let mut client = Running::start(stats.stdout(Stdio::piped()));
    let lines = BufReader::new(client.0.stdout.take().unwrap()).lines();
    let mut snapshots = lines.map(|line| json(&line.unwrap()));
    snapshots.next().expect("a snapshot");
    (client, snapshots)
}

#[test]
fn programs_are_attached_while_any_monitor_holds_their_probe() {
    let host = Host::boot();
    let agent = Agent::start(&host, SERVER_AND_CLIENT);
    let attached = || attached_for_monitors(agent.process.pid());
    assert!(attached().is_empty());

    let (first, _first_output) = open_monitor(&agent, "jank");
    let for_jank = attached();
    assert_eq!(Vec::from_iter(for_jank.values()), ["sched_switch"]);
    let (second, _second_output) = open_monitor(&agent, "jank,blocked");
    let (third, _third_output) = open_monitor(&agent, "ticks");
    let for_all = attached();
    assert!(for_all.len() == 5 && for_all.values().any(|name| name == "sched_waking"));
    let still_loaded =
        || Vec::from_iter(loaded_ids().into_iter().filter(|id| for_all.contains_key(id)));
    assert_eq!(still_loaded().len(), 5);

    first.signal(libc::SIGINT);
    second.signal(libc::SIGKILL);
    wait_for("the killed client's programs to go", || {
        (attached() == for_jank && still_loaded().iter().eq(for_jank.keys())).then_some(())
    });
    third.signal(libc::SIGTERM);
    wait_for("the last program to go", || {
        (attached().is_empty() && still_loaded().is_empty()).then_some(())
    });
}

/// Gives what the client printed.
fn make_calls(host: &Host) -> String {
    let mut calls = host.start(scheduling("calls unix").stdout(Stdio::piped()));
    let took = std::io::read_to_string(calls.0.stdout.take().unwrap()).unwrap();
    assert!(calls.0.wait().unwrap().success());
    took
}

#[test]
fn totals_outlive_processes_and_monitors() {
    let host = Host::boot();
    let agent = Agent::start(&host, SERVER_AND_CLIENT);
    let blocked_ns = |flags: &str| {
        let snapshot =
            json(&stdout_of(&mut agent.command(&format!("stats --format json -d 10ms{flags}"))));
        number(&group(&snapshot["groups"], "client")["blocked_ns"])
    };
    let mut all_took = String::new();
    for _ in 0..2 {
        let (client, snapshots) = open_monitor(&agent, "blocked");
        let took = make_calls(&host);
        all_took += &took;
        client.signal(libc::SIGINT);
        let last = snapshots.last().unwrap();
        assert_is_the_calls(number(&group(&last["groups"], "client")["blocked_ns"]), &took);
        assert_is_the_calls(blocked_ns(" --absolute"), &all_took);
    }
    assert_eq!(blocked_ns(""), 0);
}

fn scrape(agent: &Agent) -> String {
    let mut stream =
        TcpStream::connect(agent.status()["metrics_listen"].as_str().unwrap()).unwrap();
    stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    answer
}

#[test]
fn a_policys_probes_reach_batches_and_metrics_until_a_reload_ends_them() {
    let host = Host::boot();
    let plain = format!("metrics_listen = '127.0.0.1:0'\n{SERVER_AND_CLIENT}");
    let mut agent =
        Agent::start(&host, &format!("{plain}probes = ['jank', 'blocked', 'children']"));
    let took = make_calls(&host);
    agent.wait_for_batches(5);
    let metrics = scrape(&agent);
    for series in [
        r#"phaseprof_blocked_seconds_total{type="client"} "#,
        r#"phaseprof_wait_seconds_total{type="client",waker="server",wait_class="read"} "#,
    ] {
        let seconds = metrics.lines().find_map(|line| line.strip_prefix(series)).expect(&metrics);
        assert_is_the_calls((seconds.parse::<f64>().unwrap() * 1e9) as u64, &took);
    }
    assert!(metrics.contains(r#"phaseprof_long_activations_total{type="client",min_ms="64"} 0"#));
    assert!(!metrics.contains(r#"phaseprof_activations_total{type="server"}"#));

    agent.reload(&plain);
    wait_for("the programs to go", || {
        attached_for_monitors(agent.process.pid()).is_empty().then_some(())
    });
    agent.stop();
    let text = stdout_of(phaseprof().arg("report").arg(agent.spool()));
    let table = text.split_once("Exact counters").expect(&text).1;
    assert!(table.contains("blocked") && table.contains("client"), "{text}");
    let counters = &report(&agent.spool(), &[])["counters"];
    let client = group(counters, "client");
    assert_is_the_calls(number(&client["blocked_ns"]), &took);
    assert_is_the_calls(number(&group(&client["children"], "caller")["blocked_ns"]), &took);
}

#[test]
fn a_wait_that_never_ends_is_a_hang_even_outside_the_types_windows() {
    let host = Host::boot();
    let rule = "[[type]]\nname = 'app'\nmatch = { exe = '*/scheduling' }\n";
    let agent = Agent::start(&host, &format!("{rule}startup = '100ms'\nhang = '150ms'"));
    let _stalled = host.start(&mut scheduling("stall forever"));
    agent.wait_for_batches(8);
    let hang = wait_for("a hang profile", || {
        agent.wait_for_batches(1);
        rows(&agent.spool(), &["--trigger", "hang"])
            .into_iter()
            .find(|row| row.text("kind") == "off_cpu")
    });
    assert!(hang.calls("stalled_task") && hang.number("weight_ns") >= 5000 * MS, "{hang:?}");
    let others = rows(&agent.spool(), &[]);
    assert!(others.iter().all(|row| row.text("trigger") == "startup" || row.calls("stalled_task")));
}

/// The kernel remembers that a thread is not counted, and has to forget that.
#[test]
fn a_process_that_has_run_without_a_type_is_counted_once_it_gets_one() {
    let host = Host::boot();
    let rule = "[[type]]\nname = 'execed'\nmatch = { exe = '*/scheduling' }\n";
    let agent = Agent::start(&host, &format!("{rule}[[type]]\nname = 'tagged'"));
    let (_client, mut snapshots) = open_monitor(&agent, "ticks");
    let mut wait_for_ticks = |name: &str| {
        wait_for(name, || {
            let snapshot = snapshots.next().unwrap();
            let mut groups = list(&snapshot["groups"]).iter();
            groups.any(|it| it["name"] == name && number(&it["ticks"]) >= 40).then_some(())
        })
    };
    let pulsing = host.start(&mut host.steps("pulse=120000"));
    let mut shell = Command::new("sh");
    shell.args(["-c", "sleep 2; sleep 0.1; exec $0 bursts"]).arg(program());
    host.run(shell.stdout(Stdio::null()));
    wait_for_ticks("execed");
    stdout_of(&mut agent.command(&format!("tag {} tagged", host.pid_of(&pulsing))));
    wait_for_ticks("tagged");
}
