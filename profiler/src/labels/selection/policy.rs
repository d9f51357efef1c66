//! How one type is profiled.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use super::Defaults;
use super::schedule::{Schedule, Window};
use crate::config::{PhaseProbe, Probe, Settings, ThreadRule};
use crate::model::{Attributes, Trigger};

static MAIN: LazyLock<Arc<str>> = LazyLock::new(|| "main".into());
static OTHER: LazyLock<Arc<str>> = LazyLock::new(|| "other".into());

#[derive(Debug)]
pub struct Policy {
    /// A type that is off still keeps later rules from matching.
    pub enabled: bool,
    pub frequency: u32,
    pub ordered: bool,
    pub phases: Vec<PhaseProbe>,
    pub probes: Vec<Probe>,
    pub hang: Option<Duration>,
    pub off_cpu: bool,
    pub memory: bool,
    pub heap: bool,
    pub attributes: Attributes,
    pub(super) inherit: bool,
    threads: Vec<ThreadRule>,
    only_threads: Option<Vec<String>>,
    schedule: Schedule,
}

impl Policy {
    pub(super) fn new(settings: Settings, defaults: Defaults) -> Self {
        let enabled = settings.enabled.unwrap_or(true);
        let schedule = match (enabled, defaults.manual) {
            (false, _) => Schedule::NEVER,
            (true, true) => Schedule::MANUAL,
            (true, false) => Schedule::of(&settings),
        };
        Self {
            enabled,
            frequency: settings.frequency.unwrap_or(defaults.frequency),
            ordered: defaults.ordered || settings.ordered.unwrap_or(false),
            phases: if enabled { settings.phases } else { Vec::new() },
            probes: settings.probes.filter(|_| enabled).unwrap_or_default(),
            hang: settings.hang.filter(|_| enabled),
            off_cpu: enabled && (defaults.off_cpu || settings.off_cpu.unwrap_or(false)),
            memory: enabled && (defaults.memory || settings.memory.unwrap_or(false)),
            heap: enabled && (defaults.heap || settings.heap.unwrap_or(false)),
            attributes: settings.attributes.into(),
            inherit: settings.inherit.unwrap_or(true),
            threads: settings.threads,
            only_threads: settings.only_threads,
            schedule,
        }
    }

    pub fn thread_type(
        &self,
        declared: Option<&str>,
        comm: &str,
        runtime_thread: Option<&str>,
        is_main: bool,
    ) -> Arc<str> {
        if let Some(declared) = declared.filter(|name| !name.is_empty()) {
            return declared.into();
        }
        match self.threads.iter().find(|rule| rule.matches(comm, runtime_thread)) {
            Some(rule) => rule.name.clone(),
            None if is_main => MAIN.clone(),
            None => OTHER.clone(),
        }
    }

    pub fn samples_thread(&self, thread_type: &str) -> bool {
        self.only_threads.as_ref().is_none_or(|only| only.iter().any(|name| name == thread_type))
    }

    /// What keeps it from sampling everything all the time, in words.
    pub(super) fn limits(&self) -> Vec<String> {
        let threads = self.only_threads.iter().map(|only| format!("on threads of type {only:?}"));
        threads.chain(self.schedule.limits()).collect()
    }

    /// Whether it takes a runtime's name for a thread to know if that thread is profiled.
    pub fn needs_runtime(&self) -> bool {
        self.only_threads.is_some() && self.has_runtime_thread_rules()
    }

    pub fn has_runtime_thread_rules(&self) -> bool {
        self.threads.iter().any(|rule| rule.runtime_thread.is_some())
    }

    /// A runtime's name for a thread is learnt from its samples.
    pub fn mutes_threads(&self) -> bool {
        self.only_threads.is_some() && !self.needs_runtime()
    }

    /// The window that holds `time_ns`, or else the next one; `None` if there will never be one.
    /// `seed` stands for the process: it decides whether the process is taken, and its offsets.
    pub fn window(&self, seed: u64, process_start_ns: u64, time_ns: u64) -> Option<Window> {
        let window = self.schedule.window(seed, process_start_ns, time_ns);
        if self.hang.is_none()
            || window.is_some_and(|it| it.start_ns <= time_ns.max(process_start_ns))
        {
            return window;
        }
        // A hang can come at any time. Samples of this window are kept only as parts of one.
        let end_ns = window.map_or(u64::MAX, |next| next.start_ns);
        Some(Window { trigger: Trigger::Hang, start_ns: process_start_ns, end_ns })
    }
}
