//! When a process is sampled.

use std::time::Duration;

use crate::config::Settings;
use crate::model::Trigger;

/// A stretch of a process's life in which it is sampled. One that never ends has `u64::MAX`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    pub trigger: Trigger,
    pub start_ns: u64,
    /// The first instant after the window.
    pub end_ns: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Schedule {
    fraction: f64,
    startup_ns: u64,
    afterwards: Afterwards,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Afterwards {
    Nothing,
    Always(Trigger),
    Periodic { every_ns: u64, duration_ns: u64 },
}

impl Schedule {
    pub const NEVER: Self = Self { fraction: 0.0, startup_ns: 0, afterwards: Afterwards::Nothing };
    pub const MANUAL: Self =
        Self { fraction: 1.0, startup_ns: 0, afterwards: Afterwards::Always(Trigger::Manual) };

    pub fn of(settings: &Settings) -> Self {
        let afterwards = match (settings.continuous, settings.periodic, settings.startup) {
            (Some(true), ..) | (None, None, None) => Afterwards::Always(Trigger::Continuous),
            (_, Some(periodic), _) => Afterwards::Periodic {
                every_ns: periodic.every.as_nanos() as u64,
                duration_ns: periodic.duration.as_nanos() as u64,
            },
            _ => Afterwards::Nothing,
        };
        let startup_ns = settings.startup.map_or(0, |startup| startup.as_nanos() as u64);
        Self { fraction: settings.fraction.unwrap_or(1.0), startup_ns, afterwards }
    }

    /// What keeps it from sampling every process all the time, in words.
    pub fn limits(&self) -> Vec<String> {
        let time = |ns| humantime::format_duration(Duration::from_nanos(ns));
        let startup =
            (self.startup_ns > 0).then(|| format!("in its first {}", time(self.startup_ns)));
        let when = match self.afterwards {
            Afterwards::Always(_) => None,
            Afterwards::Nothing => startup.or(Some("at no time, since `continuous` is off".into())),
            Afterwards::Periodic { every_ns, duration_ns } => {
                let startup = startup.map_or(String::new(), |startup| startup + ", and then ");
                Some(format!("{startup}for {} in every {}", time(duration_ns), time(every_ns)))
            }
        };
        let drawn =
            format!("if it is among the {}% that are drawn", (self.fraction * 100.0) as f32);
        when.into_iter().chain((self.fraction < 1.0).then_some(drawn)).collect()
    }

    pub fn window(&self, seed: u64, process_start_ns: u64, time_ns: u64) -> Option<Window> {
        // 53 bits are what an `f64` holds exactly.
        if self.fraction < 1.0
            && (draw(seed, 0) >> 11) as f64 >= self.fraction * (1u64 << 53) as f64
        {
            return None;
        }
        let started_ns = process_start_ns + self.startup_ns;
        let time_ns = time_ns.max(process_start_ns);
        if time_ns < started_ns {
            let trigger = Trigger::Startup;
            return Some(Window { trigger, start_ns: process_start_ns, end_ns: started_ns });
        }
        match self.afterwards {
            Afterwards::Nothing => None,
            Afterwards::Always(trigger) => {
                Some(Window { trigger, start_ns: started_ns, end_ns: u64::MAX })
            }
            Afterwards::Periodic { every_ns, duration_ns } => ((time_ns - started_ns) / every_ns..)
                .map(|period| {
                    let offset_ns = draw(seed, period + 1) % (every_ns - duration_ns + 1);
                    let start_ns = started_ns + period * every_ns + offset_ns;
                    Window { trigger: Trigger::Periodic, start_ns, end_ns: start_ns + duration_ns }
                })
                .find(|window| time_ns < window.end_ns),
        }
    }
}

/// The `index`th random number of a process.
fn draw(seed: u64, index: u64) -> u64 {
    let mixed = fastrand::Rng::with_seed(seed).u64(..);
    fastrand::Rng::with_seed(mixed ^ fastrand::Rng::with_seed(index).u64(..)).u64(..)
}
