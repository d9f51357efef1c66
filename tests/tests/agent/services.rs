//! Every service by name, and attributes from the configuration and the environment.

use std::fs;
use std::process::Command;

use profiler_tests::agent::Agent;
use profiler_tests::cgroups::Cgroups;
use profiler_tests::collector::{Collector, Store};
use profiler_tests::host::Host;
use profiler_tests::process::stdout_of;
use profiler_tests::recording::{Row, cpu_rows, report};
use profiler_tests::{phaseprof, tools};
use serde_json::{Value, json};

use crate::policies::Paused;
use crate::{assert_cpu_ms, assert_has, distinct, of_type, steps_type};

const SERVICES: &str = "frequency = 499\nrule_sets = ['services']\n";

fn spinning(mut rows: Vec<Row>) -> Vec<Row> {
    rows.retain(|row| row.calls("spin"));
    rows
}

fn named(host: &Host, name: &str, words: &str) -> Command {
    let mut command = host.steps(words);
    command.env("OTEL_SERVICE_NAME", name);
    command
}

#[test]
fn each_service_has_its_best_name_from_its_first_sample() {
    tools::apt(&["python3"]);
    let (cgroups, store) = (Cgroups::create(), Store::sqlite());
    let (host, collector) = (Host::boot(), Collector::start(&store.location(), &[]));
    let start = |mut command: Command| Paused::start(&host, &mut command);
    let mut early = start(named(&host, "early", "wait spin=200 wait"));
    let types = steps_type("ruled", "") + "[[type]]\nname = 'quiet'\nenabled = false\n";
    let config = format!("{SERVICES}{types}[[upload]]\nurl = '{}'", collector.url());
    let mut agent = Agent::start(&host, &config);
    early.resume();
    let script = host.folder().join("my report.py");
    let child = "subprocess.run([sys.argv[1], 'spin=200'])";
    fs::write(&script, format!("import subprocess, sys\n{child}\nprint(flush=True)\ninput()"))
        .unwrap();
    let mut python = Command::new("/usr/bin/python3");
    python.arg("-u").arg(script).arg(host.folder().join("steps"));
    let running = [
        cgroups.within("shop.service", &named(&host, "cart", "fork spin=200 wait")),
        cgroups.within("web@blue.service", &host.steps("spin=200 wait")),
        cgroups.within("session.scope", &python),
        named(&host, "unused", "ruled spin=200 wait"),
        named(&host, "quiet", "spin=200 wait"),
    ]
    .map(start);
    let explanation =
        stdout_of(&mut agent.command(&format!("explain {}", host.pid_of(&running[1].0))));
    assert_has(&explanation, r#"services: "web" wins, by its systemd service"#);
    assert_eq!(agent.status()["types"]["cart"]["processes"], 2);
    agent.stop();

    let url = collector.url();
    let rows = cpu_rows(url.as_ref());
    assert!(distinct(&rows, "type").contains(&"my report.py"));
    // Python's child does not inherit its name.
    let rows = spinning(rows);
    assert_eq!(distinct(&rows, "type"), ["cart", "early", "ruled", "steps", "web"]);
    for name in distinct(&rows, "type") {
        assert_cpu_ms(&of_type(&rows, name), 200.0);
    }
    let by_unit = report(url.as_ref(), &["--by=unit", "--type=cart", "--type=web"]);
    let groups = by_unit["groups"].as_array().unwrap();
    let mut units: Vec<_> =
        groups.iter().map(|it| it["labels"]["unit"].as_str().unwrap()).collect();
    units.sort_unstable();
    assert_eq!(units, ["shop.service", "web@blue.service"]);
    let mut folded = phaseprof();
    folded.args(["export", &url, "--format=folded", "--by=cgroup,pod", "--type=cart"]);
    assert_has(&stdout_of(&mut folded), &format!("{}/shop.service;(none);", cgroups.path));
}

#[test]
fn a_reload_turns_services_on_for_processes_that_run_already() {
    let host = Host::boot();
    let mut agent = Agent::start(&host, "frequency = 499");
    let mut shop = Paused::start(&host, &mut named(&host, "shop", "spin=300 wait spin=200 wait"));
    // The first samples are sealed or dropped by then.
    agent.wait_for_batches(4);
    assert_eq!(agent.status()["types"], json!({}));
    agent.reload(SERVICES);
    agent.wait_until("its name", |status| status["types"]["shop"]["processes"] == 1);
    shop.resume();
    agent.stop();
    let rows = spinning(cpu_rows(&agent.spool()));
    assert_eq!(distinct(&rows, "type"), ["shop"]);
    assert_cpu_ms(&rows, 200.0);
}

/// Without those that the test's own cgroup may give.
fn attributes(rows: &[Row]) -> Vec<Value> {
    let mut all: Vec<Value> = rows.iter().map(|row| row.0["attributes"].clone()).collect();
    for attributes in all.iter_mut().filter_map(Value::as_object_mut) {
        attributes.retain(|key, _| !["cgroup", "unit", "container"].contains(&key.as_str()));
    }
    all.dedup();
    all
}

#[test]
fn attributes_rank_by_their_source_and_the_environments_must_be_asked_for() {
    let config = "frequency = 499\nattributes = { env = 'prod', tier = 'any' }".to_owned()
        + &steps_type("app", "attributes = { tier = 'web', build = 1 }");
    let variable = ("OTEL_RESOURCE_ATTRIBUTES", "env=mine,service.version=1%2C4,malformed");
    let host = Host::boot();
    let mut agent = Agent::start(&host, &format!("environment_attributes = true\n{config}"));
    let _app = Paused::start(&host, host.steps("app spin=200 wait").envs([variable]));
    agent.stop();
    let wanted = json!({ "env": "prod", "tier": "web", "build": "1", "service.version": "1,4" });
    assert_eq!(attributes(&cpu_rows(&agent.spool())), [wanted]);
    assert_eq!(report(&agent.spool(), &[])["lost"]["bad_environment_attribute"], 1);

    let (file, output) = (host.folder().join("record.toml"), host.folder().join("out.pb"));
    fs::write(&file, config).unwrap();
    let mut record = phaseprof();
    record.args(["record", "--attribute=build=a=2", "--config"]).arg(file).arg("-o").arg(&output);
    stdout_of(
        record
            .arg("--")
            .arg(host.folder().join("steps"))
            .args(["app", "spin=200"])
            .envs([variable]),
    );
    let wanted = json!({ "env": "prod", "tier": "web", "build": "a=2" });
    assert_eq!(attributes(&cpu_rows(&output)), [wanted]);

    let refused = phaseprof().args(["record", "--attribute=build", "--", "true"]).output().unwrap();
    assert_has(&String::from_utf8_lossy(&refused.stderr), "give KEY=VALUE");
}
