//! The versions of Java and Node that are tested, and real programs that run on them.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::process::{stdout_of, stdout_of_prompt};
use crate::recording::Row;
use crate::servers::{free_port, words};
use crate::{phaseprof, tools, web, workload};

/// conda-forge's builds. CI runs the last of each.
pub const JAVAS: [&str; 3] = ["17", "21", "25"];
pub const NODES: [&str; 3] = ["20", "22", "24"];
/// If it is set, every version is tested.
pub const ALL_VARIABLE: &str = "PHASEPROF_ALL_VERSIONS";

pub fn versions(all: &'static [&'static str]) -> &'static [&'static str] {
    if std::env::var_os(ALL_VARIABLE).is_some() { all } else { &all[all.len() - 1..] }
}

pub fn jdk(version: &str) -> PathBuf {
    tools::conda(&format!("openjdk-{version}"), &[&format!("openjdk={version}")]).join("lib/jvm")
}

pub fn node(version: &str) -> PathBuf {
    tools::conda(&format!("nodejs-{version}"), &[&format!("nodejs={version}")]).join("bin/node")
}

/// `java`, with one program of `tests/workloads/jvm` built into `folder` and on its path.
pub fn java(version: &str, class: &str, folder: &Path) -> Command {
    let mut javac = Command::new(jdk(version).join("bin/javac"));
    javac.args([
        "-J-XX:TieredStopAtLevel=1",
        "-Xlint:cast,rawtypes,unchecked,deprecation,static,fallthrough,finally",
        "-Werror",
    ]);
    javac.args(["-encoding", "UTF-8", "-d"]).arg(folder);
    stdout_of(javac.arg(workload::source(&format!("jvm/{class}.java"))));
    let mut java = Command::new(jdk(version).join("bin/java"));
    java.args(["-XX:-UsePerfData", "-Dfile.encoding=UTF-8", "-Dstdout.encoding=UTF-8", "-cp"])
        .arg(folder);
    java
}

/// Its native frames are whole, and all of its generated code has names.
pub fn is_whole(row: &Row) -> bool {
    let has_name = |frame: &serde_json::Value| frame["kind"] != "jit" || frame["name"].is_string();
    row.text("stack_end") == "root"
        && row.0.get("runtime_gap").is_none()
        && row.frames().iter().all(has_name)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Program {
    /// `javac`, on its own sources.
    Javac,
    JavaServer,
    /// The TypeScript compiler, on the page's sources.
    Tsc,
    NodeServer,
}

impl Program {
    pub fn is_java(self) -> bool {
        matches!(self, Self::Javac | Self::JavaServer)
    }

    /// `flags` are for the runtime. A server runs for `seconds`, and comes with the command that loads it.
    pub fn commands(
        self,
        version: &str,
        flags: &[&str],
        seconds: u32,
        folder: &Path,
    ) -> (Command, Option<Command>) {
        let port = free_port().to_string();
        let mut command = match self {
            Self::JavaServer => java(version, "Server", folder),
            Self::Javac => Command::new(jdk(version).join("bin/java")),
            Self::Tsc | Self::NodeServer => Command::new(node(version)),
        };
        command.current_dir(folder).args(flags);
        match self {
            Self::Javac => {
                tools::apt(&["unzip"]);
                let mut unzip = Command::new("unzip");
                stdout_of(
                    unzip
                        .arg("-qo")
                        .arg(jdk(version).join("lib/src.zip"))
                        .args(["jdk.compiler/*", "-d"])
                        .arg(folder),
                );
                let sources =
                    stdout_of(Command::new("find").arg(folder).args(["-path", "*/com/sun/*.java"]));
                std::fs::write(folder.join("sources"), sources).expect("a list");
                command.args([
                    "-m",
                    "jdk.compiler/com.sun.tools.javac.Main",
                    "-nowarn",
                    "-d",
                    "classes",
                ]);
                command.args(["--patch-module", "jdk.compiler=jdk.compiler", "@sources"])
            }
            Self::Tsc => {
                web::install_packages();
                command.arg(web::folder().join("node_modules/typescript/lib/tsc.js"));
                command.args(["--noEmit", "--project"]).arg(web::folder())
            }
            Self::JavaServer => command.args(["shop.Server", &port, &seconds.to_string()]),
            Self::NodeServer => {
                command.arg(workload::source("node/server.js")).args([&port, &seconds.to_string()])
            }
        };
        let load = matches!(self, Self::JavaServer | Self::NodeServer).then(|| {
            tools::apt(&["wrk"]);
            let mut load = Command::new("sh");
            // It does not take the server's CPU as it wakes, which a profiler that goes by the clock would count.
            load.arg("-c").arg(format!("until chrt -b 0 wrk -t1 -c4 -d{seconds}s http://127.0.0.1:{port}/; do sleep 0.1; done >/dev/null 2>&1"));
            load
        });
        (command, load)
    }

    /// From its start, at 499 Hz, in an empty folder.
    pub fn record(self, version: &str, flags: &[&str], seconds: u32, folder: &Path) -> PathBuf {
        record(self.commands(version, flags, seconds, folder), folder)
    }
}

/// `load` runs beside `command`.
pub fn record((command, load): (Command, Option<Command>), folder: &Path) -> PathBuf {
    let _load = load.map(|mut load| crate::process::Running::start(&mut load));
    let mut record = phaseprof();
    stdout_of_prompt(
        record.current_dir(folder).args(["record", "-F", "499", "--"]).args(words(&command)),
    );
    folder.join("phaseprof.pb")
}

pub fn on_cpu(cpu: u32, command: &Command) -> Command {
    let mut pinned = Command::new("taskset");
    pinned.args(["-c", &cpu.to_string()]).args(words(command));
    pinned
}
