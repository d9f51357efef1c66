//! Stock servers, recorded from their start.

use std::collections::BTreeSet;
use std::process::Command;

use profiler_tests::process::{Running, stdout_of};
use profiler_tests::recording::{Row, count, cpu_rows};
use profiler_tests::servers::{Nginx, Postgres};

use crate::{record, type_table};

fn start(mut record: Command, server: &Command) -> Running {
    Running::start(record.arg(server.get_program()).args(server.get_args()))
}

fn stop(mut recording: Running) {
    recording.signal(libc::SIGINT);
    assert!(recording.0.wait().unwrap().success());
}

/// The different lists of phases in the rows of a type that are in a function.
fn lists<'a>(rows: &'a [Row], name: &str, function: &str, key: &str) -> Vec<Vec<&'a str>> {
    let wanted = rows.iter().filter(|row| row.text("type") == name && row.calls(function));
    wanted.map(|row| row.list(key)).collect::<BTreeSet<_>>().into_iter().collect()
}

#[test]
fn postgresql_and_its_short_lived_backends_get_phases() {
    let folder = tempfile::tempdir().unwrap();
    let postgres = Postgres::create(folder.path());
    let config = [
        // A backend takes this title only after it has entered the function.
        type_table(
            "backend",
            r"cmdline_regex = '^postgres: .*\[local\]'",
            &[("in", "BackendMain")],
        ),
        type_table("helper", "cmdline_regex = '^postgres: '", &[]),
        type_table(
            "postmaster",
            "exe = '*/postgres'",
            &[("starting", "PostmasterMain"), ("serving", "ServerLoop")],
        ),
    ];
    let (record, output) = record(folder.path(), &config.concat());
    let recording = start(record, &postgres.command());
    postgres.wait_until_ready();
    for _ in 0..20 {
        let query = ["-XAtc", "select sum(n) from generate_series(1, 50000) n"];
        assert_eq!(stdout_of(postgres.client("psql").args(query)), "1250025000\n");
    }
    stop(recording);

    let rows = cpu_rows(&output);
    assert_eq!(
        lists(&rows, "postmaster", "CreateSharedMemoryAndSemaphores", "phases"),
        [["starting"]]
    );
    assert_eq!(lists(&rows, "backend", "exec_simple_query", "phases"), [["in"]]);
    let parents = lists(&rows, "backend", "exec_simple_query", "parent_phases");
    assert_eq!(parents, [["starting", "serving"]]);
    assert!(count(&rows, |row| row.calls("exec_simple_query")) > 20);
}

#[test]
fn nginx_and_its_workers_get_phases() {
    let folder = tempfile::tempdir().unwrap();
    let nginx = Nginx::create(folder.path());
    let is_worker = "exe = '*/nginx', cmdline_regex = '^nginx: worker'";
    let config = [
        type_table("worker", is_worker, &[("working", "ngx_worker_process_cycle")]),
        type_table("master", "exe = '*/nginx'", &[("configuring", "ngx_init_cycle")]),
    ];
    let (record, output) = record(folder.path(), &config.concat());
    let recording = start(record, &nginx.command());
    nginx.wait_until_ready();
    nginx.load(100);
    stop(recording);

    let rows = cpu_rows(&output);
    assert_eq!(lists(&rows, "worker", "deflate", "phases"), [["working"]]);
    assert_eq!(lists(&rows, "worker", "deflate", "parent_phases"), [["configuring"]]);
}
