//! Taking a configuration into use: all of it, or none.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;

use super::{Agent, lock};
use crate::config::Config;
use crate::delivery::Receiver;
use crate::labels::selection::Selector;
use crate::usage::Usage;

/// A configuration whose tokens and certificates have been read too.
pub struct Checked {
    pub(super) config: Config,
    pub(super) receivers: Vec<Receiver>,
}

impl Checked {
    pub fn load(path: &Path) -> Result<Self> {
        let config = Config::load(path)?;
        let receivers = config.uploads.iter().cloned().map(Receiver::new).collect::<Result<_>>()?;
        let cluster = config.kubernetes.iter().try_for_each(crate::kubernetes::check);
        cluster.map_err(|error| Usage(format!("{error:#}")))?;
        warn_of_links(&config);
        Ok(Self { config, receivers })
    }

    pub fn summary(&self) -> String {
        summary(&self.config)
    }
}

impl Agent {
    pub(super) fn reload(&self) {
        let outcome = Checked::load(&self.config_path).and_then(|checked| self.apply(checked));
        let mut state = lock(&self.state);
        match outcome {
            Ok(config) => {
                log::info!("reloaded: {}", summary(&config));
                warn_of_fixed_keys(&state.config, &config);
                (state.config, state.config_error) = (Arc::new(config), None);
                state.reloads += 1;
            }
            Err(error) => {
                log::warn!("the old configuration stays: {error:#}");
                state.config_error = Some(format!("{error:#}"));
            }
        }
    }

    fn apply(&self, Checked { config, receivers }: Checked) -> Result<Config> {
        let (selector, interval) = (Selector::for_agent(&config), config.batch_interval);
        self.sampler.with(move |sampler| {
            sampler.set_selector(selector).map(|()| sampler.set_batch_interval(interval))
        })??;
        self.watchdog.set_batch_interval(interval);
        self.delivery.configure(receivers, config.spool_limit)?;
        Ok(config)
    }
}

pub(super) fn summary(config: &Config) -> String {
    let mut types = config.type_names();
    types.retain(|name| config.settings_of(name).enabled != Some(false));
    if config.names_services && config.defaults.enabled != Some(false) {
        types.insert(0, "every service".into());
    }
    let profiling = match types.is_empty() {
        true => "profiling nothing, since no [[type]] is on".to_owned(),
        false => format!("profiling {}", types.join(", ")),
    };
    match config.uploads.len() {
        0 => format!("{profiling}; with no [[upload]], batches stay in the spool"),
        1 => format!("{profiling}, for 1 receiver"),
        count => format!("{profiling}, for {count} receivers"),
    }
}

/// It is no mistake for sure: in a container, the same path may be the program itself.
fn warn_of_links(config: &Config) {
    for entry in &config.types {
        if let Some(exe) = entry.conditions.as_ref().and_then(|it| Some(it.exe.as_ref()?.as_str()))
            && exe.starts_with('/')
            && let Ok(resolved) = Path::new(exe).canonicalize()
            && resolved != Path::new(exe)
        {
            let place = &entry.place;
            log::warn!("{place}: rules see paths with links resolved; write `exe = {resolved:?}`");
        }
    }
}

fn warn_of_fixed_keys(old: &Config, new: &Config) {
    let keys = [
        ("host", old.host != new.host),
        ("runtimes", old.runtimes != new.runtimes),
        ("heap_budget", old.heap_budget != new.heap_budget),
        ("spool_dir", old.spool_dir != new.spool_dir),
        ("snapshot_memory", old.snapshot_memory != new.snapshot_memory),
        ("snapshot_age", old.snapshot_age != new.snapshot_age),
        ("control_socket", old.control_socket != new.control_socket),
        ("metrics_listen", old.metrics_listen != new.metrics_listen),
        ("[kubernetes]", old.kubernetes != new.kubernetes),
    ];
    for (key, _) in keys.into_iter().filter(|(_, has_changed)| *has_changed) {
        log::warn!("the new `{key}` applies only after a restart");
    }
}
