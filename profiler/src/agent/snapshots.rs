//! Takes snapshots for the control socket's clients.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::control::{Reply, snapshot};
use crate::model::monotonic_ns;
use crate::session::{CUT_DELAY_NS, Handle};

/// Each can keep a whole history alive for as long as its reader takes.
const MAX_AT_ONCE: usize = 2;

/// Every snapshot that is being written holds a reference.
#[derive(Default)]
pub struct Snapshots(Arc<()>);

impl Snapshots {
    /// The cut is the time of the request, so all that happened before it is in.
    pub fn send(&self, sampler: &Handle, last: Duration, reply: &mut Reply) -> Result<()> {
        let turn = self.0.clone();
        ensure!(
            Arc::strong_count(&turn) - 1 <= MAX_AT_ONCE,
            "the agent is writing {MAX_AT_ONCE} snapshots already: try again when one is done"
        );
        let cut_ns = monotonic_ns();
        std::thread::sleep(Duration::from_nanos(CUT_DELAY_NS));
        snapshot::send(&sampler.with(move |sampler| sampler.snapshot(last, cut_ns))?, reply)
    }
}
