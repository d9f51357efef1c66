//! What the agent has been busy with, so that a lower rate is chosen only where it would cost less.

/// Something that the agent does many times.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Work {
    /// Of a selected thread.
    Sample,
    /// A walk over such a sample's copy of its stack.
    Walk,
    /// Of a young process that has no type, which the timer samples all the same.
    ProvisionalSample,
    /// A fork, exec, exit, rename or message.
    Event,
    Mapping,
    Marker,
    /// Something that was over its process's share.
    Dropped,
}

/// Estimated nanoseconds of CPU time. Only the ratio of the two is used, so they can be rough.
#[derive(Clone, Copy, Debug, Default)]
pub struct Effort {
    on_samples: u64,
    on_the_rest: u64,
}

impl std::ops::AddAssign for Effort {
    fn add_assign(&mut self, more: Self) {
        self.on_samples = self.on_samples.saturating_add(more.on_samples);
        self.on_the_rest = self.on_the_rest.saturating_add(more.on_the_rest);
    }
}

impl Effort {
    /// Waking and sealing take about this part of a CPU, and count as sampling.
    const STEADY_SHARE: f64 = 0.0005;

    pub fn add(&mut self, work: Work, count: u64) {
        let (total, each_ns) = match work {
            Work::Sample => (&mut self.on_samples, 10_000),
            Work::Walk => (&mut self.on_samples, 100_000),
            Work::ProvisionalSample => (&mut self.on_the_rest, 100_000),
            Work::Event => (&mut self.on_the_rest, 10_000),
            Work::Mapping => (&mut self.on_the_rest, 2_000),
            Work::Marker => (&mut self.on_the_rest, 500),
            Work::Dropped => (&mut self.on_the_rest, 200),
        };
        *total = total.saturating_add(count.saturating_mul(each_ns));
    }

    /// The part of this effort, spent over `elapsed`, that went into the samples of selected threads.
    pub fn sampling_share(self, elapsed: std::time::Duration) -> f64 {
        let on_samples =
            1.0 + self.on_samples as f64 + Self::STEADY_SHARE * elapsed.as_nanos() as f64;
        on_samples / (on_samples + self.on_the_rest as f64)
    }
}
