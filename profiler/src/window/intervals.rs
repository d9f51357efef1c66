//! Which intervals each sample lies in, and how long each interval's thread waited for a CPU.

use profiler_proto::rough_ns;
use rustc_hash::FxHashMap;

use super::backward::MAX_COVERING;
use super::entries::{HeldSample, Interval, Role};
use super::sealed::Content;
use super::timeline::entries;
use crate::model::{Aside, Detail, ImageId, Subject, TASK_PREFIX};

/// Of one window.
#[derive(Default)]
pub struct Intervals<'a> {
    /// In order of their starts.
    by_thread: FxHashMap<(ImageId, u32), Vec<&'a Interval>>,
    /// The lengths of tasks' intervals, by their names and starts.
    of_tasks: FxHashMap<(ImageId, &'a str, u64), u64>,
    /// By thread, in order of time.
    queued: FxHashMap<u32, Vec<Queued>>,
}

struct Queued {
    start_ns: u64,
    length_ns: u64,
    weight_ns: u64,
    /// The weight of all before it.
    before_ns: u64,
}

impl<'a> Intervals<'a> {
    pub fn of(content: &'a Content) -> Self {
        let mut all = Self::default();
        for marker in entries(&content.markers)
            .filter(|it| it.duration_ns > 0 && it.track.role == Role::Marker)
        {
            let (image, name) = (marker.track.subject.process.image, &*marker.track.name);
            if name.starts_with(TASK_PREFIX) {
                all.of_tasks.insert((image, name, marker.start_ns()), marker.duration_ns);
            } else {
                all.by_thread.entry((image, marker.track.subject.tid)).or_default().push(marker);
            }
        }
        all.by_thread.values_mut().for_each(|intervals| intervals.sort_by_key(|it| it.start_ns()));
        for held in entries(&content.asides) {
            if let Aside {
                tid,
                time_ns: start_ns,
                detail: Detail::Queued { length_ns, weight_ns },
            } = held.aside
            {
                let queued = all.queued.entry(tid).or_default();
                let before_ns =
                    queued.last().map_or(0, |it| it.before_ns.saturating_add(it.weight_ns));
                queued.push(Queued { start_ns, length_ns, weight_ns, before_ns });
            }
        }
        all
    }

    pub fn of_thread(&self, subject: &Subject) -> Cursor<'_> {
        let ahead = self
            .by_thread
            .get(&(subject.process.image, subject.tid))
            .map_or(&[][..], Vec::as_slice);
        Cursor { all: self, ahead, has_any: !ahead.is_empty(), open: Vec::new(), left_off: 0 }
    }

    /// `None` where that is not known. A task's interval is not its thread's.
    pub fn queued_ns(&self, marker: &Interval) -> Option<u64> {
        let track = &marker.track;
        let is_known = track.subject.off_cpu
            && track.role == Role::Marker
            && !track.name.starts_with(TASK_PREFIX);
        let queued = self.queued.get(&track.subject.tid).map_or(&[][..], Vec::as_slice);
        let until = |time_ns: u64| {
            let begun = &queued[..queued.partition_point(|it| it.start_ns < time_ns)];
            begun.last().map_or(0, |it| {
                let share =
                    (time_ns.saturating_sub(it.start_ns) as f64 / it.length_ns as f64).min(1.0);
                it.before_ns.saturating_add((it.weight_ns as f64 * share) as u64)
            })
        };
        (is_known && marker.duration_ns > 0)
            .then(|| until(marker.end_ns).saturating_sub(until(marker.start_ns())))
    }
}

/// Goes over one thread's intervals, in order of time.
pub struct Cursor<'a> {
    all: &'a Intervals<'a>,
    ahead: &'a [&'a Interval],
    /// The thread marks its work, so outside its intervals it has none.
    pub has_any: bool,
    /// Of two with one name, neither is both longer and later to end.
    open: Vec<&'a Interval>,
    pub left_off: u64,
}

impl<'a> Cursor<'a> {
    /// For each name, the rough length of the longest. Samples must come in order of time.
    pub fn around(&mut self, sample: &'a HeldSample) -> Vec<(&'a str, u64)> {
        let time_ns = sample.time_ns;
        self.open.retain(|interval| interval.end_ns >= time_ns);
        let (begun, ahead) =
            self.ahead.split_at(self.ahead.partition_point(|it| it.start_ns() <= time_ns));
        self.ahead = ahead;
        begun.iter().filter(|it| it.end_ns >= time_ns).for_each(|interval| self.enter(interval));

        let values = sample.activities.open().into_iter().flat_map(|open| &open.values);
        let of_task = values.filter_map(|(name, start_ns)| {
            let key = (sample.subject.process.image, &**name, *start_ns as u64);
            Some((name.strip_prefix(TASK_PREFIX)?, *self.all.of_tasks.get(&key)?))
        });
        let of_thread = self.open.iter().map(|it| (&*it.track.name, it.duration_ns));
        let mut within =
            Vec::from_iter(of_thread.chain(of_task).map(|(name, ns)| (name, rough_ns(ns))));
        within.sort_unstable_by_key(|&(name, ns)| (name, std::cmp::Reverse(ns)));
        within.dedup_by_key(|&mut (name, _)| name);
        within
    }

    fn enter(&mut self, new: &'a Interval) {
        let outdoes = |one: &Interval, other: &Interval| {
            one.track.name == other.track.name
                && one.duration_ns >= other.duration_ns
                && one.end_ns >= other.end_ns
        };
        if self.open.iter().any(|old| outdoes(old, new)) {
            return;
        }
        self.open.retain(|old| !outdoes(new, old));
        if self.open.len() < MAX_COVERING {
            self.open.push(new);
        } else {
            self.left_off += 1;
        }
    }
}
