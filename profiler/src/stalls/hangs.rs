//! Finds, in each thread's samples, the stretches in which it got no further for too long.
//!
//! ```text
//! activities  [a][a][a]  [─────────── a ───────────][a]      [a]
//! thread      ━━━━━━━━━  ━━━━━━─────── wait ───━━━━━━━━      ━━━━━━━━━━━━━━━━━━━━━━━━━
//! stretches    ·  ·  ·   └─────── one activity ────┘ ·        · └─ one activation ───┘
//! ```
//!
//! To begin an activity is to get further, so a busy loop of short tasks is no hang. An activity
//! that stays open around such a loop is one, unless a stall in it has been reported.

use std::sync::Arc;

use profiler_common::region::NO_NAME;
use profiler_common::region::state::ThreadState;
use rustc_hash::FxHashMap;

use super::unsampled_hangs::UnsampledHangs;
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
    Activity { begins: u16 },
    Activation { activation: u64, begins: u16 },
}

struct Stretch {
    within: Within,
    start_ns: u64,
    /// Empty once it has been reported.
    samples: Vec<Sample>,
}

#[derive(Default)]
struct Thread {
    threshold_ns: u64,
    /// Of its last sample, and so of its stretches.
    end_ns: u64,
    /// Since its last begin of any activity, and since that of its outermost one.
    stretches: [Option<Stretch>; 2],
}

#[derive(Default)]
pub struct Hangs {
    threads: FxHashMap<(ImageId, u32), Thread>,
    /// For each type, the time at which it could have a whole burst again.
    rested_ns: FxHashMap<Arc<str>, u64>,
    /// The samples of the hangs that have been found, with the trigger `hang`.
    pub found: Vec<Sample>,
    /// How many hangs were over the rate.
    pub suppressed: u64,
    pub unsampled: UnsampledHangs,
}

pub fn has_activity(sample: &Sample) -> bool {
    matches!(&sample.annotated, Annotated::Read(state) if state.thread.open_activities > 0)
}

/// For each of [`Thread::stretches`].
fn within(sample: &Sample, activation: u64) -> [Option<Within>; 2] {
    let state = match &sample.annotated {
        Annotated::Read(state) => state.thread,
        _ => ThreadState::default(),
    };
    let begins = state.begins;
    if !has_activity(sample) {
        return [(activation != 0).then_some(Within::Activation { activation, begins }), None];
    }
    let outer = Within::Activity { begins: state.outer_begins };
    [Some(Within::Activity { begins }), (state.open.activities[0] != NO_NAME).then_some(outer)]
}

impl Hangs {
    /// Takes a thread's samples in order of time. A wait weighs its own length, and is in no
    /// activation.
    pub fn see(&mut self, sample: &Sample, activation: u64, threshold_ns: u64) {
        let key = (sample.subject.process.image, sample.subject.tid);
        let mut thread = self.threads.remove(&key).unwrap_or_default();
        let within = within(sample, activation);
        self.report(&mut thread, |at, stretch, _| Some(stretch.within) != within[at]);

        thread.threshold_ns = threshold_ns;
        thread.end_ns =
            sample.time_ns + if sample.kind.wait().is_some() { sample.weight_ns } else { 0 };
        for (stretch, within) in thread.stretches.iter_mut().zip(within) {
            match stretch {
                Some(Stretch { within: known, samples, .. }) if Some(*known) == within => {
                    if (1..MAX_SAMPLES).contains(&samples.len()) {
                        samples.push(sample.clone());
                    }
                }
                _ => {
                    let start_ns = sample.time_ns;
                    let begin =
                        |within| Stretch { within, start_ns, samples: vec![sample.clone()] };
                    *stretch = within.map(begin);
                }
            }
        }
        self.report(&mut thread, |_, _, length_ns| length_ns >= REPORTED_AFTER_NS);
        self.threads.insert(key, thread);
    }

    /// Ends the stretches of threads that have gone quiet, but not in a wait that is followed.
    pub fn expire(&mut self, now_ns: u64, is_waiting: impl Fn(u32) -> bool) {
        self.end_where(|(_, tid), end_ns| end_ns + QUIET_NS < now_ns && !is_waiting(tid));
        self.rested_ns.retain(|_, rested_ns| *rested_ns > now_ns);
    }

    /// `is_over` gets the image, the thread and the time of its last sample.
    pub fn end_where(&mut self, is_over: impl Fn((ImageId, u32), u64) -> bool) {
        let over = self.threads.extract_if(|key, thread| is_over(*key, thread.end_ns));
        let over: Vec<_> = over.map(|(_, thread)| thread).collect();
        over.into_iter().for_each(|mut thread| self.report(&mut thread, |_, _, _| true));
    }

    /// `is_due` gets a stretch with its index and its length.
    fn report(&mut self, thread: &mut Thread, is_due: impl Fn(usize, &Stretch, u64) -> bool) {
        let hang = thread.stretches.iter_mut().enumerate().find_map(|(at, stretch)| {
            let stretch = stretch.as_mut().filter(|stretch| !stretch.samples.is_empty())?;
            let length_ns = thread.end_ns.saturating_sub(stretch.start_ns);
            (length_ns > thread.threshold_ns && is_due(at, stretch, length_ns))
                .then(|| std::mem::take(&mut stretch.samples))
        });
        let Some(samples) = hang else { return };
        // A stall explains why the activity around it was long.
        if let [_, Some(outer)] = &mut thread.stretches {
            outer.samples = Vec::new();
        }
        let subject = &samples[0].subject;
        if let Annotated::Read(state) = &samples[0].annotated {
            self.unsampled.found(
                (subject.process.image, subject.tid, state.thread.outer_begins),
                thread.end_ns,
            );
        }
        let rested_ns = self.rested_ns.entry(subject.process.process_type.clone()).or_default();
        let after_ns = thread.end_ns.max(*rested_ns) + SPACING_NS;
        if after_ns > thread.end_ns + BURST * SPACING_NS {
            self.suppressed += 1;
            return;
        }
        *rested_ns = after_ns;
        let subject =
            Arc::new(Subject { trigger: Trigger::Hang, ordered: true, ..(**subject).clone() });
        self.found.extend(samples.into_iter().map(|it| Sample { subject: subject.clone(), ..it }));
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
            configured_attributes: Default::default(),
            environment_attributes: Default::default(),
        };
        let subject = Arc::new(Subject {
            process: Arc::new(process),
            tid: 1,
            inner_tid: 1,
            thread_name: String::new(),
            runtime_thread: None,
            thread_type: "main".into(),
            trigger: Trigger::Continuous,
            ordered: false,
            off_cpu: false,
        });
        for time_ms in times.step_by(10) {
            let sample = Sample {
                subject: subject.clone(),
                time_ns: time_ms * MS,
                weight_ns: 10 * MS,
                stack: Arc::new(Stack::empty(StackEnd::Root)),
                unwound_in_kernel: false,
                annotated: Annotated::NoRegion,
                request: None,
                kind: crate::model::SampleKind::Cpu,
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
