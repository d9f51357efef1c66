//! Workers read OpenTelemetry's variables from each new program's environment.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use crate::context::Context;
use crate::model::{ImageId, Variables};
use crate::processes::Image;
use crate::workers::{Errands, Wake, Workers};

pub struct Environments {
    under_way: FxHashSet<ImageId>,
    errands: Errands<(ImageId, Option<Variables>)>,
}

impl Environments {
    pub fn new(workers: &Workers) -> Self {
        Self { under_way: FxHashSet::default(), errands: Errands::new(workers) }
    }

    pub fn ask(&mut self, cx: &Context, image: &Image) {
        let entry = cx.kernel.entry(image.pid);
        let runs = entry.is_some_and(|it| it.image == image.kernel_image && it.exited == 0);
        let is_target = !image.is_kernel_thread && !image.is_launcher;
        if runs && is_target && self.under_way.insert(image.id) {
            let (host, id, pid) = (cx.host.clone(), image.id, image.pid);
            self.errands.send(pid, Wake::No, move || (id, host.variables(pid)));
        }
    }

    pub fn is_under_way(&self, id: ImageId) -> bool {
        self.under_way.contains(&id)
    }

    pub fn next_answer(&mut self, cx: &Context) -> Option<(ImageId, Option<Arc<Variables>>)> {
        let (id, variables) = self.errands.next_answer()?;
        self.under_way.remove(&id);
        // After another exec, they may be the next program's.
        let is_own = cx.processes.get(id).is_some_and(|image| cx.is_current(image));
        Some((id, variables.filter(|_| is_own).map(Arc::new)))
    }
}
