//! The time for which a thread could have run, and had no CPU.
//!
//! When a thread leaves its CPU, that is the time since it was woken or preempted, less what it has run.

use profiler_common::record::{Header, kind};
use profiler_common::scheduler::{Queued, Thread};

use super::thinning::{self, QUEUED};
use crate::maps::{self, Urgency};

/// A shorter wait is taken with a chance that is its share of this, and weighs this much.
const CERTAIN_NS: u64 = 250_000;
const IN_EPOCH: u32 = 128;

#[inline(always)]
pub fn report(thread: &Thread, now: u64) {
    let (since_ns, ran_ns) = (thread.runnable_since_ns, thread.runtime_ns - thread.left_runtime_ns);
    let length_ns = now.saturating_sub(since_ns + ran_ns);
    if since_ns == 0 || length_ns <= u64::from(thinning::random()) % CERTAIN_NS {
        return;
    }
    let weight_ns = length_ns.max(CERTAIN_NS) * u64::from(thinning::draw(QUEUED, IN_EPOCH, now));
    if weight_ns != 0 {
        let header =
            Header { kind: kind::QUEUED, pid: thread.pid, time_ns: now, image: thread.image };
        let record = Queued { header, since_ns, length_ns, weight_ns, tid: thread.tid, padding: 0 };
        maps::send_event(&record, size_of::<Queued>(), Urgency::NextRound);
    }
}
