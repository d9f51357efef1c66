//! Finds, in each thread's samples, the stretches in which it got no further for too long.
//!
//! ```text
//! activities  [a][a][a]  [─────────── a ───────────][a]      [a]
//! thread      ━━━━━━━━━  ━━━━━━─────── wait ───━━━━━━━━      ━━━━━━━━━━━━━━━━━━━━━━━━━
//! stretches    ·  ·  ·   └─────── one activity ────┘ ·        · └─ one activation ───┘
//! ```
//!
//! To begin an activity is to get further, so a busy loop of short tasks is no hang.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::model::{Annotated, ImageId, Sample, Subject, Trigger};

const SECOND: u64 = 1_000_000_000;
/// A hang that goes on is reported once it has lasted this long, or its threshold if that is more.
pub const REPORTED_AFTER_NS: u64 = 5 * SECOND;
/// A thread with no sample for this long has gone to sleep. Samples can come a second late.
const QUIET_NS: u64 = 2 * SECOND;
const MAX_SAMPLES: usize = 4096;
/// Each type gets this many profiles at once, and then one for each [`SPACING_NS`].
const BURST: u64 = 5;
const SPACING_NS: u64 = 12 * SECOND;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Within {
    Activity { begins: u32 },
    Activation { activation: u64, begins: u32 },
}

struct Stretch {
    within: Within,
    threshold_ns: u64,
    start_ns: u64,
    end_ns: u64,
    /// Empty once it has been reported.
    samples: Vec<Sample>,
}

#[derive(Default)]
pub struct Hangs {
    stretches: FxHashMap<(ImageId, u32), Stretch>,
    /// For each type, the time at which it could have a whole burst again.
    rested_ns: FxHashMap<Arc<str>, u64>,
    /// The samples of the hangs that have been found, with the trigger `hang`.
    pub found: Vec<Sample>,
    /// How many hangs were over the rate.
    pub suppressed: u64,
}

pub fn has_activity(sample: &Sample) -> bool {
    matches!(&sample.annotated, Annotated::Read(state) if state.thread.open_activities > 0)
}

fn within(sample: &Sample, activation: u64) -> Option<Within> {
    let begins =
        if let Annotated::Read(state) = &sample.annotated { state.thread.begins } else { 0 };
    if has_activity(sample) {
        return Some(Within::Activity { begins });
    }
    (activation != 0).then_some(Within::Activation { activation, begins })
}

impl Hangs {
    /// Takes a thread's samples in order of time. A wait weighs its own length, and is in no
    /// activation.
    pub fn see(&mut self, sample: &Sample, activation: u64, threshold_ns: u64) {
        let key = (sample.subject.process.image, sample.subject.tid);
        let within = within(sample, activation);
        let mut stretch = match self.stretches.remove(&key) {
            Some(stretch) if Some(stretch.within) == within => stretch,
            earlier => {
                earlier.into_iter().for_each(|mut stretch| self.report(&mut stretch));
                let Some(within) = within else { return };
                let (start_ns, end_ns) = (sample.time_ns, 0);
                Stretch { within, threshold_ns, start_ns, end_ns, samples: Vec::new() }
            }
        };
        let is_reported = stretch.end_ns != 0 && stretch.samples.is_empty();
        if !is_reported && stretch.samples.len() < MAX_SAMPLES {
            stretch.samples.push(sample.clone());
        }
        stretch.end_ns = sample.time_ns + if sample.wait.is_some() { sample.weight_ns } else { 0 };
        if stretch.length_ns() >= REPORTED_AFTER_NS {
            self.report(&mut stretch);
        }
        self.stretches.insert(key, stretch);
    }

    /// Ends the stretches of threads that have gone quiet, but not in a wait that is followed.
    pub fn expire(&mut self, now_ns: u64, is_waiting: impl Fn(u32) -> bool) {
        self.end_where(|(_, tid), end_ns| end_ns + QUIET_NS < now_ns && !is_waiting(tid));
        self.rested_ns.retain(|_, rested_ns| *rested_ns > now_ns);
    }

    /// `is_over` gets the image, the thread and the time of its last sample.
    pub fn end_where(&mut self, is_over: impl Fn((ImageId, u32), u64) -> bool) {
        let over = self.stretches.extract_if(|key, stretch| is_over(*key, stretch.end_ns));
        let over: Vec<_> = over.map(|(_, stretch)| stretch).collect();
        over.into_iter().for_each(|mut stretch| self.report(&mut stretch));
    }

    fn report(&mut self, stretch: &mut Stretch) {
        if stretch.length_ns() <= stretch.threshold_ns {
            return;
        }
        let samples = std::mem::take(&mut stretch.samples);
        let Some(Sample { subject, .. }) = samples.first() else { return };
        let rested_ns = self.rested_ns.entry(subject.process.process_type.clone()).or_default();
        let after_ns = stretch.end_ns.max(*rested_ns) + SPACING_NS;
        if after_ns > stretch.end_ns + BURST * SPACING_NS {
            self.suppressed += 1;
            return;
        }
        *rested_ns = after_ns;
        let subject =
            Arc::new(Subject { trigger: Trigger::Hang, ordered: true, ..(**subject).clone() });
        self.found.extend(samples.into_iter().map(|it| Sample { subject: subject.clone(), ..it }));
    }
}

impl Stretch {
    fn length_ns(&self) -> u64 {
        self.end_ns.saturating_sub(self.start_ns)
    }
}

#[cfg(test)]
mod tests {
    use profiler_common::stack_end::StackEnd;

    use super::*;
    use crate::model::{ProcessLabel, Stack};

    const MS: u64 = 1_000_000;

    /// A sample every 10 ms of `times`, all in one activation.
    fn spin(hangs: &mut Hangs, times: std::ops::Range<u64>, activation: u64) {
        let (id, name, executable, attributes) = Default::default();
        let (image, process_type) = (ImageId(1), "app".into());
        let process = ProcessLabel {
            image,
            pid: 1,
            id,
            process_type,
            name,
            executable,
            start_ns: 0,
            attributes,
        };
        let subject = Arc::new(Subject {
            process: Arc::new(process),
            tid: 1,
            inner_tid: 1,
            thread_name: String::new(),
            thread_type: "main".into(),
            trigger: Trigger::Continuous,
            ordered: false,
        });
        for time_ms in times.step_by(10) {
            let sample = Sample {
                subject: subject.clone(),
                time_ns: time_ms * MS,
                weight_ns: 10 * MS,
                stack: Arc::new(Stack { frames: Box::default(), end: StackEnd::Root }),
                unwound_in_kernel: false,
                annotated: Annotated::NoRegion,
                wait: None,
            };
            hangs.see(&sample, activation, 100 * MS);
        }
    }

    #[test]
    fn reports_a_long_stretch_from_its_beginning_and_no_short_one() {
        let mut hangs = Hangs::default();
        spin(&mut hangs, 10..100, 1);
        spin(&mut hangs, 100..400, 2);
        spin(&mut hangs, 400..450, 3);
        hangs.expire(9000 * MS, |_| false);
        let times: Vec<_> = hangs.found.iter().map(|sample| sample.time_ns / MS).collect();
        assert_eq!(times, Vec::from_iter((100..400).step_by(10)));
    }

    #[test]
    fn reports_an_endless_hang_once_while_it_lasts() {
        let mut hangs = Hangs::default();
        spin(&mut hangs, 10..20_000, 1);
        assert_eq!(hangs.found.len(), 501);
        hangs.end_where(|_, _| true);
        assert_eq!(hangs.found.len(), 501);
    }

    #[test]
    fn limits_the_rate_and_counts_the_rest() {
        let mut hangs = Hangs::default();
        (1..=20).for_each(|second| spin(&mut hangs, second * 1000..second * 1000 + 200, second));
        hangs.end_where(|_, _| true);
        assert_eq!((hangs.found.len(), hangs.suppressed), (6 * 20, 14));
    }
}
