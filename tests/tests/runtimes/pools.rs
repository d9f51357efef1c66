//! The rule sets for pools of workers, on the real programs.

use std::fs;
use std::process::{Command, Stdio};

use profiler_tests::agent::Agent;
use profiler_tests::host::Host;
use profiler_tests::jits::ALL_VARIABLE;
use profiler_tests::python::{self, DEBIAN};
use profiler_tests::servers::free_port;
use profiler_tests::tools;

/// A rule set, what starts its program, and the types that come of that, each with its processes.
type Pool = (&'static str, String, &'static [(&'static str, u64)]);

fn pools() -> Vec<Pool> {
    let gunicorn = python::with_packages(DEBIAN).with_file_name("gunicorn");
    let mut pools: Vec<Pool> = vec![(
        "gunicorn",
        format!("{gunicorn:?} -w 2 -b unix:web app:application"),
        &[("gunicorn-master", 1), ("gunicorn-worker", 2)],
    )];
    // These take long to install.
    if std::env::var_os(ALL_VARIABLE).is_some() {
        tools::apt(&["uwsgi-core", "python3-celery", "celery", "ruby-sidekiq", "redis-server"]);
        let port = free_port();
        let redis = format!(
            "redis-server --bind 127.0.0.1 --port {port} --save '' & sleep 1; export REDIS_URL=redis://127.0.0.1:{port};"
        );
        let uwsgi: &[_] = &[("uwsgi-master", 1), ("uwsgi-worker", 2)];
        pools.extend([
            ("uwsgi", "uwsgi --master --processes 2 --socket web".into(), uwsgi),
            ("uwsgi", "uwsgi --master --processes 2 --socket web --auto-procname".into(), uwsgi),
            (
                "celery",
                "C_FORCE_ROOT=1 /usr/bin/python3 /usr/bin/celery -b memory:// worker -c 2".into(),
                &[("celery-master", 1), ("celery-worker", 2)],
            ),
            ("sidekiq", format!("{redis} sidekiq -r ./jobs.rb"), &[("sidekiq", 1)]),
        ]);
    }
    pools
}

#[test]
fn masters_are_told_from_workers() {
    for (set, script, types) in pools() {
        let host = Host::boot();
        fs::write(host.folder().join("app.py"), "def application(*_): pass").unwrap();
        fs::write(host.folder().join("jobs.rb"), "").unwrap();
        let mut agent = Agent::start(&host, &format!("rule_sets = ['{set}']"));
        let mut shell = Command::new("sh");
        let _server = host.start(
            shell
                .args(["-c", &format!("cd {:?}; {script}; exit", host.folder())])
                .stdout(Stdio::null())
                .stderr(Stdio::null()),
        );
        agent.wait_until(set, |status| {
            types.iter().all(|(name, count)| status["types"][name]["processes"] == *count)
        });
        agent.stop();
    }
}
