//! What the guest's recordings must show. A check that fails panics.

mod host;
mod load;
mod programs;
mod runtimes;
mod service;
mod stacks;

use std::path::PathBuf;

use profiler_tests::architecture::Architecture;
use profiler_tests::recording::{Row, cpu_rows};
use serde_json::{Value, json};

pub use self::load::FEATURES;

type Check = (&'static str, fn(&Results));

/// A function of `init.sh`, and the checks of what it leaves.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Suite {
    /// The verifier takes every program
    Load,
    /// Each kernel program: stacks, annotations, uprobes, monitors and losses
    Programs,
    /// A host's settings: namespaces, cgroups, modules, CPUs and limits
    Host,
    /// The agent profiles nginx, and uploads to a collector
    Service,
    /// The hard cases of the tests of stacks. This and the rest are for arm64
    Stacks,
    /// Stacks beside gdb's
    Gdb,
    /// PostgreSQL, Python, Java and Node
    Servers,
    /// Java's and Node's frames beside their own backtraces
    Jits,
    /// The same for Ruby, PHP and Perl
    Scripts,
    /// An agent and a collector
    Fleet,
}

impl Suite {
    pub fn all(architecture: Architecture) -> Vec<Self> {
        use Suite::*;
        match architecture {
            Architecture::Amd64 => vec![Load, Programs, Host, Service],
            Architecture::Arm64 => {
                vec![Load, Programs, Host, Stacks, Gdb, Servers, Jits, Scripts, Fleet]
            }
        }
    }

    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    pub fn checks(self) -> &'static [Check] {
        match self {
            Self::Load => load::CHECKS,
            Self::Programs => programs::CHECKS,
            Self::Host => host::CHECKS,
            Self::Service => service::CHECKS,
            Self::Stacks => stacks::CHECKS,
            Self::Gdb => stacks::GDB_CHECKS,
            Self::Servers => runtimes::SERVER_CHECKS,
            Self::Jits => runtimes::JIT_CHECKS,
            Self::Scripts => runtimes::SCRIPT_CHECKS,
            Self::Fleet => runtimes::FLEET_CHECKS,
        }
    }
}

/// What one guest has sent.
pub struct Results<'a> {
    pub folder: PathBuf,
    pub release: &'a str,
    pub without: &'a [String],
}

impl Results<'_> {
    fn recording(&self, name: &str) -> PathBuf {
        self.folder.join(format!("{name}.pb"))
    }

    fn rows(&self, name: &str) -> Vec<Row> {
        cpu_rows(&self.recording(name))
    }

    fn rows_in(&self, name: &str, function: &str) -> Vec<Row> {
        self.rows(name).into_iter().filter(|row| row.calls(function)).collect()
    }

    pub fn text(&self, file: &str) -> String {
        std::fs::read_to_string(self.folder.join(file)).expect("a file from the guest")
    }

    fn json(&self, file: &str) -> Value {
        serde_json::from_str(&self.text(file)).expect("JSON")
    }
}

/// Rules on their cgroups have given a service and a container their types, and each has its attributes.
fn assert_cgroups(results: &Results, recording: &str) {
    let (rows, id) = (results.rows(recording), "c0ffee00".repeat(8));
    for (type_name, wanted) in [
        ("web", json!({"cgroup": "/system.slice/web.service", "unit": "web.service"})),
        ("boxed", json!({"cgroup": format!("/docker/{id}"), "container": id})),
    ] {
        let rows = rows
            .iter()
            .filter(|row| row.text("type") == type_name && row.text("thread") == "steps");
        let found: Vec<_> = rows.map(|row| &row.0["attributes"]).collect();
        assert!(
            !found.is_empty() && found.iter().all(|it| **it == wanted),
            "{type_name}: {found:?}"
        );
    }
}

fn assert_books_balance(report: &Value) {
    let figure = |name: &str| report[name].as_u64().expect("a number");
    assert_eq!(figure("samples_delivered") + figure("samples_lost"), figure("samples_taken"));
    assert!(report["lost"].get("unaccounted").is_none(), "{}", report["lost"]);
}
