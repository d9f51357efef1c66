//! Which processes are sampled, and how.

use std::fs;
use std::io::{Read as _, Write as _};
use std::process::{Command, Stdio};

use profiler_tests::agent::Agent;
use profiler_tests::cgroups::Cgroups;
use profiler_tests::host::Host;
use profiler_tests::process::{Running, stdout_of};
use profiler_tests::recording::{count, cpu_rows};
use profiler_tests::{phaseprof, servers};

use crate::{assert_cpu_ms, assert_has, distinct, of_type, steps_type};

/// A run of `steps` that stops at each `wait`.
pub struct Paused(pub Running);

impl Paused {
    pub fn start(host: &Host, command: &mut Command) -> Self {
        let mut process = host.start(command.stdin(Stdio::piped()).stdout(Stdio::piped()));
        process.0.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        Self(process)
    }

    /// Lets it run to its next `wait`.
    pub fn resume(&mut self) {
        self.0.0.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
        self.0.0.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    }
}

#[test]
fn each_type_has_its_own_rate_threads_and_order() {
    let host = Host::boot();
    let threads = "only_threads = ['io']\nthread = [{ name = 'io', match = { comm = 'io-*' } }]";
    let config = "frequency = 499".to_owned()
        + &steps_type("fast", "frequency = 997\nordered = true")
        + &steps_type("slow", "")
        + &steps_type("off", "enabled = false")
        + &steps_type("threads", threads);
    let mut agent = Agent::start(&host, &config);
    for name in ["fast", "slow", "off", "unlisted"] {
        host.run(&mut host.steps(&format!("{name} spin=400")));
    }
    host.run(&mut host.steps("threads spin=200 thread=io-1 thread=disk"));
    agent.stop();

    let rows = cpu_rows(&agent.spool());
    assert_eq!(distinct(&rows, "type"), ["fast", "slow", "threads"]);
    assert_eq!(distinct(&rows, "trigger"), ["continuous"]);
    for (name, hertz, cpu_ms) in
        [("fast", 997.0, 400.0), ("slow", 499.0, 400.0), ("threads", 499.0, 300.0)]
    {
        let rows = of_type(&rows, name);
        assert_cpu_ms(&rows, cpu_ms);
        let weight: u64 = rows.iter().map(|row| row.number("weight_ns")).sum();
        let rate = count(&rows, |_| true) as f64 * 1e9 / weight as f64;
        assert!((rate / hertz - 1.0).abs() < 0.15, "{name} was sampled at {rate} Hz");
        assert!(rows.iter().all(|row| row.0["time_ns"].is_u64() == (name == "fast")));
    }
    assert_eq!(distinct(&of_type(&rows, "threads"), "thread_type"), ["io"]);
}

#[test]
fn windows_and_fractions_bound_what_is_taken() {
    let host = Host::boot();
    let config = "frequency = 997\n[defaults]\nordered = true".to_owned()
        + &steps_type("starting", "startup = '1s'")
        + &steps_type("periodic", "periodic = { every = '1s', duration = '250ms' }")
        + &steps_type("some", "fraction = 0.5");
    let mut agent = Agent::start(&host, &config);
    let mut starting = host.start(&mut host.steps("starting pulse=3000"));
    host.run(&mut host.steps("periodic pulse=5000"));
    starting.0.wait().unwrap();
    (0..40).for_each(|_| host.run(&mut host.steps("some spin=20")));
    agent.stop();

    let rows = cpu_rows(&agent.spool());
    let times_ms = |name| {
        let rows = of_type(&rows, name);
        let mut times: Vec<u64> =
            rows.iter().map(|row| row.number("time_ns") / 1_000_000).collect();
        times.sort();
        times
    };
    let starting = times_ms("starting");
    assert!((300..=1000).contains(&(starting[starting.len() - 1] - starting[0])), "{starting:?}");
    assert_eq!(distinct(&of_type(&rows, "starting"), "trigger"), ["startup"]);

    // How many windows it takes to cover the samples: six at most were opened, of twenty that fit.
    let mut windows = times_ms("periodic");
    windows.dedup_by(|time, start| *time <= *start + 250);
    assert!((3..=6).contains(&windows.len()), "{windows:?}");
    assert_eq!(distinct(&of_type(&rows, "periodic"), "trigger"), ["periodic"]);

    let taken = distinct(&of_type(&rows, "some"), "process").len();
    assert!((6..=34).contains(&taken), "{taken} of 40");
}

#[test]
fn a_type_comes_from_any_rule_the_environment_or_the_parent() {
    let host = Host::boot();
    let mut early = Paused::start(&host, &mut host.steps("early wait spin=300 wait"));
    let config = "frequency = 499".to_owned()
        + &steps_type("early", "")
        + &steps_type("forked", "")
        + "[[type]]\nname = 'by-name'\nmatch = { comm = 'alias' }
           [[type]]\nname = 'by-user'\nmatch = { exe = '*/steps', user = 'nobody' }
           [[type]]\nname = 'by-environment'
           [[type]]\nname = 'heir'\nmatch = { comm = 'timeout' }
           [[type]]\nname = 'childless'\nmatch = { comm = 'flock' }\ninherit = false";
    let mut agent = Agent::start(&host, &config);
    early.resume();
    host.run(&mut host.steps("forked fork spin=300"));
    let alias = host.folder().join("alias");
    std::os::unix::fs::symlink("steps", &alias).unwrap();
    host.run(Command::new(alias).arg("spin=300"));
    let steps = servers::words(&host.steps("spin=300"));
    host.run(Command::new("setpriv").arg("--reuid=nobody").args(&steps));
    for name in ["by-environment", "invented"] {
        host.run(host.steps("spin=300").env("PHASEPROF_TYPE", name));
    }
    host.run(Command::new("timeout").arg("1h").args(&steps));
    host.run(Command::new("flock").arg(host.folder().join("lock")).args(&steps));
    agent.stop();

    let mut rows = cpu_rows(&agent.spool());
    rows.retain(|row| row.calls("spin"));
    let types = ["by-environment", "by-name", "by-user", "early", "forked", "heir"];
    assert_eq!(distinct(&rows, "type"), types);
    types.iter().for_each(|name| assert_cpu_ms(&of_type(&rows, name), 300.0));
}

#[test]
fn a_tag_beats_the_rules_until_it_is_taken_away() {
    let host = Host::boot();
    let config = "frequency = 499".to_owned() + &steps_type("other", "") + &steps_type("app", "");
    let mut app = Paused::start(&host, &mut host.steps("app wait spin=600 wait spin=300 wait"));
    let mut agent = Agent::start(&host, &(config + "[[type]]\nname = 'debug'"));
    let pid = host.pid_of(&app.0);
    // In a process's first second, a change of type would apply back.
    agent.wait_for_batches(3);

    let explanation = host.stdout_of(&mut agent.command(&format!("explain {pid}")));
    assert_has(&explanation, "cmdline_regex does not match 'steps other( |$)'");
    assert_has(&explanation, "matches, and wins");
    stdout_of(&mut agent.command(&format!("tag {pid} debug")));
    assert_has(
        &host.stdout_of(&mut agent.command(&format!("explain {pid}"))),
        "tag: \"debug\" wins",
    );
    app.resume();
    agent.wait_for_batches(2);
    stdout_of(&mut agent.command(&format!("untag {pid}")));
    app.resume();

    for (words, advice) in
        [(format!("tag {pid} debgu"), "debug"), ("tag 99999 debug".into(), "99999")]
    {
        let refusal = agent.command(&words).output().unwrap();
        assert!(!refusal.status.success());
        assert_has(&String::from_utf8_lossy(&refusal.stderr), advice);
    }
    agent.stop();
    let rows = cpu_rows(&agent.spool());
    assert_cpu_ms(&of_type(&rows, "debug"), 600.0);
    assert_cpu_ms(&of_type(&rows, "app"), 300.0);

    let file = host.folder().join("other.toml");
    let policy = "startup = '5s'\nperiodic = { every = '1m', duration = '2s' }\nfraction = 0.1";
    fs::write(&file, steps_type("app", policy)).unwrap();
    let mut without_agent = phaseprof();
    without_agent.args(["explain", &pid.to_string(), "--config"]).arg(file);
    let explanation = host.stdout_of(&mut without_agent);
    for part in ["Type \"app\"", "in its first 5s, and then for 2s in every 1m", "the 10% that"] {
        assert_has(&explanation, part);
    }
}

#[test]
fn a_rule_sees_the_cgroup_and_samples_carry_it() {
    let (cgroups, unit, container) = (Cgroups::create(), "boxed.service", "0a".repeat(32));
    let below = format!("{unit}/{container}");
    let host = Host::boot();
    let config = format!("[[type]]\nname = 'boxed'\nmatch = {{ cgroup = '*/{unit}/*' }}");
    let mut agent = Agent::start(&host, &("frequency = 499\n".to_owned() + &config));
    host.run(&mut cgroups.within(&below, &host.steps("spin=300")));
    host.run(&mut host.steps("spin=300"));
    agent.stop();

    let rows = cpu_rows(&agent.spool());
    assert_cpu_ms(&rows, 300.0);
    let path = format!("{}/{below}", cgroups.path);
    let wanted = serde_json::json!({ "cgroup": path, "unit": unit, "container": container });
    rows.iter().for_each(|row| assert_eq!(row.0["attributes"], wanted));
}
