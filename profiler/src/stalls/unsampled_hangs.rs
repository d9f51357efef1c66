//! Counts the hangs that the scheduler's programs saw, and of which the samples showed too little.

use rustc_hash::FxHashMap;

use crate::model::ImageId;

/// By then a hang that goes on has its profile, however late its samples were.
const PATIENCE_NS: u64 = 10_000_000_000;

/// An image, a thread, and the number of one of its outermost activities.
pub type ActivityId = (ImageId, u32, u16);

#[derive(Default)]
pub struct UnsampledHangs {
    /// When each was last heard of, and whether it was found among the samples.
    heard: FxHashMap<ActivityId, (u64, bool)>,
}

impl UnsampledHangs {
    pub fn seen_by_kernel(&mut self, activity: ActivityId, time_ns: u64) {
        self.heard.entry(activity).or_insert((time_ns, false));
    }

    pub fn found(&mut self, activity: ActivityId, time_ns: u64) {
        self.heard.insert(activity, (time_ns, true));
    }

    /// Gives how many will not be found now. One that `goes_on` is kept, since the kernel tells of a wait only at its end.
    pub fn expire(&mut self, now_ns: u64, goes_on: impl Fn(u32) -> bool) -> u64 {
        for (_, (heard_ns, _)) in
            self.heard.iter_mut().filter(|((_, tid, _), (_, is_found))| *is_found && goes_on(*tid))
        {
            *heard_ns = now_ns;
        }
        let old =
            self.heard.extract_if(|_, (heard_ns, _)| heard_ns.saturating_add(PATIENCE_NS) < now_ns);
        old.filter(|(_, (_, is_found))| !is_found).count() as u64
    }
}
