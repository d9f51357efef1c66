//! The configuration file, read and checked. `docs/configuration.md` is its reference.

mod attributes;
mod file;
mod kubernetes;
mod mistake;
mod rule_sets;
#[cfg(test)]
mod tests;
mod types;
mod upload;
mod values;

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

pub use kubernetes::Kubernetes;
pub use types::{Conditions, PhaseProbe, Probe, Settings, ThreadRule, TypeEntry, expand_captures};
pub use upload::{Protocol, Upload};
pub use values::{Glob, MAX_NAME_BYTES, parse_size, percent};

use crate::model::Attributes;
use crate::usage::Usage;

pub const DEFAULT_FREQUENCY: u32 = 99;
pub const DEFAULT_HEAP_BUDGET: f64 = 0.1;
pub const BATCH_INTERVALS: std::ops::RangeInclusive<Duration> =
    Duration::from_millis(100)..=Duration::from_secs(600);
pub const DEFAULT_PATH: &str = "/etc/phaseprof/agent.toml";
pub const DEFAULT_CONTROL_SOCKET: &str = "/run/phaseprof/control";
pub const DEFAULT_METRICS_ADDRESS: SocketAddr =
    SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 4243);

#[derive(Clone, Debug)]
pub struct Config {
    pub frequency: u32,
    pub batch_interval: Duration,
    /// The name that batches carry, where it is not the host's own.
    pub host: Option<String>,
    pub spool_dir: PathBuf,
    /// In bytes.
    pub spool_limit: u64,
    /// In bytes.
    pub snapshot_memory: u64,
    pub snapshot_age: Duration,
    pub control_socket: PathBuf,
    /// Where Prometheus can scrape.
    pub metrics_listen: Option<SocketAddr>,
    pub budget: Budget,
    /// The share of one CPU that a process may lose to probes on its allocator.
    pub heap_budget: f64,
    /// Whether interpreters' own frames are read.
    pub runtimes: bool,
    pub uploads: Vec<Upload>,
    /// The file's own, then those of its rule sets.
    pub types: Vec<TypeEntry>,
    /// The rule set `services` is on.
    pub names_services: bool,
    pub attributes: Attributes,
    pub environment_attributes: bool,
    pub kubernetes: Option<Kubernetes>,
    pub defaults: Settings,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Budget {
    /// As a share of one CPU.
    pub cpu: f64,
    /// Resident bytes.
    pub memory: u64,
}

impl Config {
    pub fn load(path: &Path) -> Result<Self, Usage> {
        let bytes = std::fs::read(path).map_err(|error| {
            Usage(format!("cannot read the configuration {}: {error}", path.display()))
        })?;
        Self::parse(&file::decode(&bytes, path)?, path)
    }

    /// `path` names the file in messages, and relative paths count from its folder.
    pub fn parse(text: &str, path: &Path) -> Result<Self, Usage> {
        file::parse(text, path).map_err(|mistake| Usage(mistake.render(text, path)))
    }

    /// Sorted, and each once. Some may hold captures.
    pub fn type_names(&self) -> Vec<Arc<str>> {
        let names: BTreeSet<_> = self.types.iter().map(|entry| entry.name.clone()).collect();
        names.into_iter().collect()
    }

    /// Entries that share a name are one type. Each key comes from the first entry that sets it, and
    /// else from `[defaults]`.
    pub fn settings_of(&self, name: &str) -> Settings {
        let entries = self.types.iter().filter(|entry| &*entry.name == name);
        let layers = entries.map(|entry| &entry.settings).chain([&self.defaults]);
        layers.fold(Settings::default(), Settings::or)
    }
}
