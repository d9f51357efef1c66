//! Status, metrics, budgets, reloads and locks.

use std::fs;
use std::io::Write as _;
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt as _;
use std::os::unix::net::UnixDatagram;
use std::process::Command;

use profiler_tests::agent::Agent;
use profiler_tests::host::Host;
use profiler_tests::process::stdout_of;
use profiler_tests::recording::{count, cpu_rows};
use profiler_tests::{phaseprof, phaseprof_path, tools};

use crate::policies::Paused;
use crate::receiver::{Mood, Receiver};
use crate::{assert_cpu_ms, assert_has, of_type, steps_type};

/// Prints each sample as Prometheus's own library reads it.
const READ_METRICS: &str = "
import sys
from prometheus_client.openmetrics.parser import text_string_to_metric_families as read
for family in read(open(sys.argv[1]).read()):
    for sample in family.samples:
        print(sample.name, *sample.labels.values(), int(sample.value))";

#[test]
fn status_and_metrics_give_the_figures_of_the_batches() {
    let (host, receiver) = (Host::boot(), Receiver::start(Mood::Down));
    let config = "metrics_listen = 0".to_owned() + &receiver.table("") + &steps_type("app", "");
    let mut agent = Agent::start(&host, &config);
    let _app = Paused::start(&host, &mut host.steps("app spin=500 wait"));
    agent.wait_for_batches(4);
    let status = agent.wait_until("its cost", |status| status["memory_bytes"].as_u64() > Some(0));
    let text = stdout_of(&mut agent.command("status"));
    for part in ["failing: Connection refused", "% of a CPU", "WHOLE", "spool ", "lost "] {
        assert_has(&text, part);
    }
    let address = status["metrics_listen"].as_str().unwrap();
    assert!(address.starts_with("127.0.0.1:"));
    let mut scrape = TcpStream::connect(address).unwrap();
    scrape.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
    let answer = std::io::read_to_string(scrape).unwrap();
    agent.stop();

    let rows = cpu_rows(&agent.spool());
    let (samples, whole) =
        (count(&rows, |_| true), count(&rows, |it| it.text("stack_end") == "root"));
    let app = &status["types"]["app"];
    assert_eq!([&app["samples"], &app["whole"], &app["processes"]], [samples, whole, 1]);
    let file = host.folder().join("metrics");
    fs::write(&file, answer.split_once("\r\n\r\n").unwrap().1).unwrap();
    let python = tools::pip("prometheus-client", &["prometheus-client"]).join("bin/python");
    let metrics = stdout_of(Command::new(python).args(["-c", READ_METRICS]).arg(file));
    assert_has(&metrics, &format!("phaseprof_samples_total app {samples}\n"));
    assert_has(&metrics, "phaseprof_processes app 1\n");
    assert_has(&metrics, "/v1/batches 1\n");
}

#[test]
fn over_budget_the_rate_falls_and_the_totals_stay_true() {
    let host = Host::boot();
    let config = |budgets: &str| budgets.to_owned() + &steps_type("app", "frequency = 4999");
    let mut agent = Agent::start(&host, &config("cpu_budget = '0.0001%'"));
    agent.wait_until("the lowest rate", |status| status["rate_scale"] == 1.0 / 64.0);
    assert_has(&stdout_of(&mut agent.command("status")), "rates are lowered to 1/64");
    host.run(&mut host.steps("app spin=1500"));
    agent.stop();
    assert_has(&agent.log(), "over `cpu_budget`");
    let rows = cpu_rows(&agent.spool());
    assert_cpu_ms(&rows, 1500.0);
    assert!(count(&rows, |_| true) < 300);

    let agent = Agent::start(&host, &config("memory_budget = '1MiB'"));
    agent.wait_until("a lower rate", |status| status["rate_scale"].as_f64() < Some(1.0));
    assert_has(&agent.log(), "over `memory_budget`");
}

#[test]
fn a_reload_leaves_no_gap_and_a_bad_file_changes_nothing() {
    let (host, receiver) = (Host::boot(), Receiver::start(Mood::Well));
    let first = "frequency = 499".to_owned() + &receiver.table("") + &steps_type("kept", "");
    let second = first.clone() + &steps_type("added", "");
    let mut agent = Agent::start(&host, &first);
    let mut added = Paused::start(&host, &mut host.steps("added wait spin=300 wait"));
    let mut kept = host.start(&mut host.steps("kept spin=1500"));
    for reloads in 1..=10 {
        agent.reload(if reloads % 2 == 0 { &second } else { &first });
        agent.wait_until("the reload", |status| status["reloads"] == reloads);
    }
    agent.reload("frequncy = 9");
    let status = agent.wait_until("the refusal", |status| status["config_error"].is_string());
    assert_has(status["config_error"].as_str().unwrap(), "did you mean `frequency`?");
    assert_has(&agent.log(), "agent.toml, line 7:");
    added.resume();
    kept.0.wait().unwrap();
    agent.stop();

    let (rows, batches) = (receiver.rows(host.folder()), receiver.batches());
    assert_cpu_ms(&of_type(&rows, "kept"), 1500.0);
    assert_cpu_ms(&of_type(&rows, "added"), 300.0);
    assert!(batches.windows(2).all(|pair| pair[0].end_ns == pair[1].start_ns));
}

#[test]
fn weights_follow_a_new_rate_even_one_below_the_batches() {
    let host = Host::boot();
    let config = |hertz| format!("batch_interval = '100ms'\nfrequency = {hertz}");
    let mut agent = Agent::start(&host, &(config(999) + &steps_type("app", "")));
    agent.reload(&(config(7) + &steps_type("slow", "")));
    agent.wait_until("the reload", |status| status["reloads"] == 1);
    let _slow = host.start(&mut host.steps("slow spin=3600000"));
    agent.wait_until("samples", |status| status["types"]["slow"]["samples"].as_u64() >= Some(2));
    agent.stop();
    for row in of_type(&cpu_rows(&agent.spool()), "slow") {
        let each_ms = row.number("weight_ns") / row.number("count") / 1_000_000;
        assert!((138..=147).contains(&each_ms), "{each_ms} ms at 7 Hz");
    }
}

#[test]
fn the_socket_and_the_spool_are_for_root_and_for_one_agent() {
    let host = Host::boot();
    let systemd = UnixDatagram::bind(host.folder().join("notify")).unwrap();
    let mut program = phaseprof();
    program.env("NOTIFY_SOCKET", host.folder().join("notify"));
    let agent = Agent::start_as(&host, "", program);
    let mut message = [0; 7];
    systemd.set_read_timeout(Some(std::time::Duration::from_secs(60))).unwrap();
    systemd.recv(&mut message).unwrap();
    assert_eq!(&message, b"READY=1");

    let mode = |path: std::path::PathBuf| path.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!([mode(agent.socket()), mode(agent.spool())], [0o600, 0o700]);
    let copy = host.folder().join("phaseprof");
    fs::copy(phaseprof_path(), &copy).unwrap();
    for (socket_mode, advice) in [(0o600, "is for root"), (0o666, "answers only root")] {
        fs::set_permissions(agent.socket(), fs::Permissions::from_mode(socket_mode)).unwrap();
        let mut status = Command::new("setpriv");
        status.args(["--reuid=nobody", "--regid=nogroup", "--clear-groups"]).arg(&copy);
        let refusal = status.args(["status", "--socket"]).arg(agent.socket()).output().unwrap();
        assert_has(&String::from_utf8_lossy(&refusal.stderr), advice);
    }

    let config = host.folder().join("agent.toml");
    let second = phaseprof().args(["agent", "--config"]).arg(config).output().unwrap();
    assert_eq!(second.status.code(), Some(1));
    assert_has(&String::from_utf8_lossy(&second.stderr), "another agent is using it");
    agent.status();
}

#[test]
fn check_reads_the_file_and_touches_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let check = |text: &str| {
        let path = folder.path().join("agent.toml");
        fs::write(&path, text).unwrap();
        let output = phaseprof().args(["agent", "--check", "--config"]).arg(path).output().unwrap();
        (
            output.status.code(),
            String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned(),
        )
    };
    let good = "spool_dir = 'spool'\nrule_sets = ['nginx']\n";
    assert_eq!(check(good).0, Some(0));
    assert_eq!(check(good), check(&format!("\u{feff}{}", good.replace('\n', "\r\n"))));
    assert!(!folder.path().join("spool").exists());
    let link = folder.path().join("link");
    std::os::unix::fs::symlink("agent.toml", &link).unwrap();
    let (code, message) = check(&format!("[[type]]\nname = 'a'\nmatch = {{ exe = {link:?} }}"));
    assert_eq!(code, Some(0));
    assert_has(&message, "agent.toml:1: rules see paths with links resolved");
    let (code, message) = check("[[upload]]\nurl = 'http://127.0.0.1:1'\ntoken_file = 'none'");
    assert_eq!(code, Some(2));
    assert_has(&message, "cannot read the token file");
}
