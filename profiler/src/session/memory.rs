//! Starts the profiles of memory, and gives their levels a moment that the kernel's counts agree with.

use anyhow::{Context as _, Result};

use super::Sampler;
use crate::kernel::{
    AllocatorProbes, Blocks, Programs, Source, follow_pages, stop_following_pages,
};
use crate::labels::selection::Selector;
use crate::memory::Heaps;
use crate::pipeline::Pipeline;

/// Whether some type has a profile of its pages, and of its heap.
pub(super) fn wishes(selector: &Selector) -> (bool, bool) {
    (selector.policies().any(|it| it.memory), selector.policies().any(|it| it.heap))
}

/// The programs must have been loaded with room for memory.
pub(super) fn start(
    pipeline: &mut Pipeline,
    programs: &mut Programs,
    heap_budget: f64,
) -> Result<()> {
    let (pages, heap) = wishes(&pipeline.labels.types.selector);
    if heap {
        let probes = AllocatorProbes::load(programs).context("profiles of heaps need uprobes")?;
        pipeline.memory.heaps = Some(Heaps::new(&pipeline.cx.workers, probes, heap_budget));
    }
    pipeline.memory.blocks = (pages || heap).then(|| Blocks::take(programs)).transpose()?;
    set_pages(pipeline, programs, pages)
}

/// The programs cost every process on the host, so they are attached only while some type wants them.
pub(super) fn set_pages(
    pipeline: &mut Pipeline,
    programs: &mut Programs,
    is_wanted: bool,
) -> Result<()> {
    if pipeline.memory.follows_pages == is_wanted {
        return Ok(());
    }
    stop_following_pages(programs)?;
    pipeline.memory.forget_pages(&pipeline.cx);
    if is_wanted && let Err(error) = follow_pages(programs) {
        stop_following_pages(programs)?;
        return Err(error.context("cannot follow pages"));
    }
    pipeline.memory.follows_pages = is_wanted;
    Ok(())
}

impl Sampler {
    /// Call it just before a cut.
    pub(super) fn count_memory(&mut self) {
        if self.pipeline.memory.blocks.is_none() {
            return;
        }
        let Pipeline { cx, labels, memory, .. } = &mut self.pipeline;
        memory.count_ahead(cx, labels);
        Source::let_settle();
        self.round();
        let Pipeline { cx, labels, memory, stacks, .. } = &mut self.pipeline;
        memory.count_all(cx, labels, stacks.oldest_ns().unwrap_or(cx.now_ns));
    }
}
