//! The rules that ship, on the real programs.

use profiler_tests::agent::Agent;
use profiler_tests::host::Host;
use profiler_tests::process::stdout_of;
use profiler_tests::recording::{Row, count, cpu_rows, share};
use profiler_tests::servers::{Chromium, Nginx, Postgres};

use crate::receiver::{Mood, Receiver};
use crate::{distinct, of_type};

const NETWORK_IO_ONLY: &str = "[defaults]\nenabled = false
    [[type]]\nname = 'network'\nenabled = true\nonly_threads = ['io']\nordered = true";

/// One of Chromium's tasks, as `/proc` showed it when the page was done.
struct Task {
    pid: u64,
    tid: u64,
    name: String,
    title: String,
    cpu_ms: f64,
}

/// What was uploaded while Chromium ran, and its threads.
fn browse(types: &str, flags: &[&str], requests: u32) -> (Vec<Row>, Vec<Task>) {
    let (host, receiver) = (Host::boot(), Receiver::start(Mood::Well));
    let chromium = Chromium::create(host.folder(), requests);
    let config = "frequency = 499\nbatch_interval = '10s'\nrule_sets = ['chromium']\n".to_owned()
        + types
        + &receiver.table("");
    let mut agent = Agent::start(&host, &config);
    let _browser = host.start(&mut chromium.command(flags));
    chromium.wait_until_done();
    let tasks = tasks(&host);
    agent.stop();
    (receiver.rows(host.folder()), tasks)
}

fn tasks(host: &Host) -> Vec<Task> {
    let numbered = |folder: std::path::PathBuf| {
        let entries = folder.read_dir().into_iter().flatten().flatten();
        entries.filter_map(|it| Some((it.file_name().to_str()?.parse().ok()?, it.path())))
    };
    let mut tasks = Vec::new();
    for (pid, process) in numbered(host.reach("/proc".as_ref())) {
        for (tid, task) in numbered(process.join("task")) {
            let read = |file| std::fs::read_to_string(task.join(file)).unwrap_or_default();
            let cpu_ns = read("schedstat").split(' ').next().and_then(|it| it.parse().ok());
            let (name, title) =
                (read("comm").trim().to_owned(), read("cmdline").replace('\0', " "));
            tasks.push(Task { pid, tid, name, title, cpu_ms: cpu_ns.unwrap_or(0.0) / 1e6 });
        }
    }
    tasks
}

#[test]
fn only_the_io_thread_of_chromiums_network_service_is_uploaded() {
    let (rows, tasks) = browse(NETWORK_IO_ONLY, &[], 2000);
    let is_wanted =
        |it: &&Task| it.title.contains("sub-type=network.") && it.name == "Chrome_ChildIOT";
    let thread = tasks.iter().find(is_wanted).expect("the network service's I/O thread");
    for row in &rows {
        assert_eq!((row.text("type"), row.text("thread_type")), ("network", "io"));
        assert_eq!((row.number("pid"), row.number("tid")), (thread.pid, thread.tid));
    }
    // All the CPU time that the thread has had since it was created.
    let sampled_ms = rows.iter().map(|row| row.number("weight_ns")).sum::<u64>() as f64 / 1e6;
    assert!(sampled_ms > 0.75 * thread.cpu_ms, "{sampled_ms} ms of {} ms", thread.cpu_ms);
    assert!(count(&rows, |_| true) > 50);
}

#[test]
fn a_network_service_inside_the_browser_is_not_labelled_network() {
    let browser_too = format!("{NETWORK_IO_ONLY}\n[[type]]\nname = 'browser'\nenabled = true");
    let (rows, _) = browse(&browser_too, &["--enable-features=NetworkServiceInProcess2"], 200);
    assert_eq!(distinct(&rows, "type"), ["browser"]);
}

#[test]
fn each_of_chromiums_processes_gets_its_own_type() {
    let (rows, tasks) = browse("", &[], 300);
    for (part, wanted) in [
        ("--type=renderer", "renderer"),
        ("--type=gpu-process", "gpu"),
        ("sub-type=network.", "network"),
        ("sub-type=storage.", "utility"),
        ("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1 --user-data-dir", "browser"),
    ] {
        let is_part = |it: &&Task| {
            it.title.contains(part) && it.title.contains("--type=") != (wanted == "browser")
        };
        let pids: Vec<u64> = tasks.iter().filter(is_part).map(|task| task.pid).collect();
        let own: Vec<Row> =
            rows.iter().filter(|row| pids.contains(&row.number("pid"))).cloned().collect();
        let typed = share(&own, |row| row.text("type") == wanted);
        assert!(typed > 0.7, "{typed} of {wanted}: {:?}", distinct(&own, "type"));
    }
    assert!(distinct(&of_type(&rows, "renderer"), "thread_type").contains(&"io"));
}

#[test]
fn backends_that_live_for_one_transaction_get_their_type() {
    let host = Host::boot();
    let postgres = Postgres::create(host.folder());
    let mut agent = Agent::start(&host, "frequency = 997\nrule_sets = ['postgresql']");
    let _server = host.start(&mut postgres.command());
    postgres.wait_until_ready();
    stdout_of(postgres.client("pgbench").arg("-iq"));
    stdout_of(postgres.client("pgbench").args(["-C", "-n", "-t", "300"]));
    stdout_of(postgres.client("psql").args(["-c", "checkpoint"]));
    agent.wait_until("the helpers' types", |status| {
        let types = ["postgres", "pg-checkpointer", "pg-walwriter", "pg-bgwriter", "pg-autovacuum"];
        types.iter().all(|name| status["types"][name]["processes"].as_u64() >= Some(1))
    });
    agent.stop();

    let rows = cpu_rows(&agent.spool());
    let serving: Vec<Row> = rows.iter().filter(|row| row.calls("PostgresMain")).cloned().collect();
    let typed = share(&serving, |row| row.text("type") == "pg-backend");
    assert!(typed > 0.98, "{typed}: {:?}", distinct(&serving, "type"));
    assert!(distinct(&serving, "process").len() > 150);
    assert!(count(&of_type(&rows, "pg-checkpointer"), |row| row.calls("CheckpointerMain")) > 0);
    assert_eq!(count(&of_type(&rows, "pg-backend"), |row| row.calls("CheckpointerMain")), 0);
}

#[test]
fn nginx_has_a_master_and_workers() {
    let host = Host::boot();
    let nginx = Nginx::create(host.folder());
    let mut agent = Agent::start(&host, "frequency = 499\nrule_sets = ['nginx']");
    let _server = host.start(&mut nginx.command());
    nginx.wait_until_ready();
    nginx.load(300);
    agent.wait_until("a master and two workers", |status| {
        let processes = |name: &str| &status["types"][name]["processes"];
        processes("nginx-master") == 1 && processes("nginx-worker") == 2
    });
    agent.stop();
    let mut rows = cpu_rows(&agent.spool());
    rows.retain(|row| row.calls("ngx_process_events_and_timers"));
    assert_eq!(distinct(&rows, "type"), ["nginx-worker"]);
    assert!(count(&rows, |_| true) > 30);
}
