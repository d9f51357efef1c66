//! Read by the Firefox Profiler's `profiler-cli`.

use std::process::Command;

use profiler_tests::process::{Running, stdout_of, wait_for};
use profiler_tests::recording::{Row, rows};
use profiler_tests::{tools, web};
use serde_json::{Value, json};

use crate::{Counts, Described, Recording, function_name, plain};

/// The reader's daemon, which holds a profile, and the command that asks it questions.
struct Session {
    _daemon: Running,
    command: Box<dyn Fn(&str) -> Command>,
}

impl Session {
    fn load(recording: &Recording, flags: &[&str]) -> Self {
        let installed = tools::installed("firefox-profiler-cli-0.10.0", |folder| {
            let mut npm = web::program("npm");
            npm.args(["install", "--ignore-scripts", "--no-audit", "--no-fund", "--prefix"]);
            stdout_of(npm.arg(folder).arg("@firefox-devtools/profiler-cli@0.10.0"));
        });
        let node = stdout_of(web::program("node").args(["-p", "process.execPath"]));
        let folder = recording.file("session");
        let command = move |arguments: &str| {
            let mut command = Command::new(node.trim());
            command.arg(installed.join("node_modules/.bin/profiler-cli"));
            command.args(arguments.split(' ')).args(["--session", "test"]);
            command
                .env("PROFILER_CLI_SESSION_DIR", &folder)
                .env("PROFILER_CLI_NO_SYMBOLICATE", "1");
            command
        };
        // `load` would give the daemon half a second to start, which a busy machine can miss.
        recording.export("firefox", flags);
        let mut daemon = Running::start(command("--daemon firefox").current_dir(&recording.folder));
        // A question that comes too early takes the session for a stale one, and removes it.
        wait_for("the profile to load", || {
            let log =
                std::fs::read_to_string(recording.file("session/test.log")).unwrap_or_default();
            assert!(daemon.0.try_wait().unwrap().is_none() && !log.contains("Failed"), "{log}");
            log.contains("Profile loaded successfully").then_some(())
        });
        Self { _daemon: daemon, command: Box::new(command) }
    }

    fn ask(&self, arguments: &str) -> Value {
        serde_json::from_str(&stdout_of((self.command)(arguments).arg("--json"))).unwrap()
    }

    fn threads(&self) -> Vec<Value> {
        self.ask("thread list")["threads"].as_array().unwrap().clone()
    }

    fn thread(&self, tid: &str) -> Value {
        self.threads().into_iter().find(|thread| plain(&thread["tid"]) == tid).unwrap()
    }

    fn ask_about(&self, thread: &Value, arguments: &str) -> Value {
        self.ask(&format!("thread {arguments} --thread {}", plain(&thread["threadHandle"])))
    }

    /// Leaf first, each with its samples.
    fn stacks(&self, thread: &Value) -> Vec<(Vec<String>, u64)> {
        let tree = self.ask_about(thread, "samples-top-down --max-lines 9999");
        let (mut pending, mut stacks) = (vec![(&tree["regularCallTree"], Vec::new())], Vec::new());
        while let Some((node, stack)) = pending.pop() {
            for child in node["children"].as_array().unwrap() {
                pending.push((child, [&[plain(&child["name"])], &stack[..]].concat()));
            }
            stacks.push((stack, node["selfSamples"].as_u64().unwrap()));
        }
        stacks.retain(|&(_, samples)| samples > 0);
        stacks
    }

    fn markers(&self, thread: &Value) -> Vec<Value> {
        self.ask_about(thread, "markers --list --limit 0")["flatMarkers"]
            .as_array()
            .unwrap()
            .clone()
    }
}

fn describe(stack: Vec<String>, thread: [&Value; 4]) -> Described {
    (stack, [thread.map(plain).join(" ")].into())
}

#[test]
fn the_firefox_profiler_finds_every_stack_and_marker_in_its_thread() {
    for recording in [Recording::made_up(), Recording::real()] {
        let (session, mut samples, mut markers) = (Session::load(&recording, &[]), vec![], vec![]);
        for thread in session.threads() {
            let place = ["processName", "pid", "name", "tid"].map(|key| &thread[key]);
            let stacks = session.stacks(&thread).into_iter();
            samples.extend(stacks.map(|(stack, count)| (describe(stack, place), count)));
            let own = session.markers(&thread).into_iter().filter(|it| it["category"] == "Marker");
            markers.extend(own.map(|it| (describe(vec![plain(&it["name"])], place), 1)));
        }

        let of_row = |row: &Row, stack| {
            // The format names a main thread after its process.
            let name = if row.0["pid"] == row.0["tid"] { "type" } else { "thread" };
            describe(stack, ["type", "pid", name, "tid"].map(|key| &row.0[key]))
        };
        let expected =
            recording.expected(|row| of_row(row, row.frames().iter().map(function_name).collect()));
        assert_eq!(Counts::from_iter(samples), expected);
        let rows = rows(&recording.path, &[]);
        let expected = rows.iter().filter(|row| row.text("kind") == "marker");
        let expected = expected.map(|row| (of_row(row, vec![row.text("name").into()]), 1));
        assert_eq!(markers.len(), 4);
        assert_eq!(Counts::from_iter(markers), expected.collect());
    }
}

#[test]
fn the_firefox_profiler_finds_phases_and_samples_at_their_times() {
    let recording = Recording::made_up();
    let session = Session::load(&recording, &["--until", "2026-01-01T00:00:10Z"]);
    let worker = session.thread("101");
    let interval = |it: &Value| json!([it["name"], it["start"], it["duration"]]);
    assert_eq!(
        json!(Vec::from_iter(session.markers(&worker).iter().map(interval))),
        json!([["load", 0, 300], ["serve", 300, 9700], ["paint", 998, 2], ["paint", 1192, 8]])
    );
    session.ask("zoom push 0.945,1.025");
    let leaves =
        session.stacks(&worker).into_iter().map(|(stack, count)| (stack[0].clone(), count));
    assert_eq!(Vec::from_iter(leaves), [("script".into(), 3), ("render".into(), 5)]);
}

#[test]
fn the_firefox_profiler_finds_waits_in_milliseconds() {
    let recording = Recording::made_up();
    let session = Session::load(&recording, &["--off-cpu"]);
    let stack = ["schedule", "recv", "flush", "start_thread"].map(String::from);
    assert_eq!(session.stacks(&session.thread("102")), [(stack.into(), 500)]);
}
