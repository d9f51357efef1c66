//! A worker's part of making stacks: all that has to wait for the target.

use std::sync::{Arc, OnceLock};

use profiler_common::runtime::Table;

use super::Admitted;
use super::code::{CodeAtTime, Opener};
use super::generated::Generated;
use super::interpreters::{hinted_runtime, runtime_at};
use super::unwind::RuleCache;
use super::walked::Walked;
use crate::kernel::UserStack;
use crate::names::JitProcess;
use crate::processes::AddressSpace;
use crate::runtimes::jit::Named;
use crate::runtimes::{Recognizer, Runtime};

/// For some samples of one process.
pub struct Job {
    pub opener: Opener,
    pub rules: Arc<RuleCache>,
    pub perf_map: Arc<OnceLock<Arc<JitProcess>>>,
    pub generated: Arc<Generated>,
    /// `None` if the runtime is known, or none is wanted.
    pub recognizer: Option<Arc<Recognizer>>,
    pub runtime: Option<Arc<Runtime>>,
}

pub struct Walk {
    pub sample: Admitted,
    pub space: AddressSpace,
    pub walked: Walked<'static>,
    pub named: Option<Named>,
}

pub struct Walks {
    pub walks: Vec<Walk>,
    pub runtime: Option<Arc<Runtime>>,
    /// These two are of the process's JIT, if it has one.
    pub table: Option<Table>,
    pub expects_map: bool,
}

impl Job {
    pub fn run(self, samples: Vec<(Admitted, Option<AddressSpace>)>) -> Walks {
        let Self { opener, rules, perf_map, generated, recognizer, mut runtime } = self;
        let (mut generated, mut walks) = (generated.reading(), Vec::with_capacity(samples.len()));
        samples.iter().for_each(|(sample, _)| generated.take_witnesses(&sample.raw));
        // A JIT's objects move and die, so the newest samples are the likeliest to lead to them. Those
        // that are quick to do come first.
        let mut samples = Vec::from_iter(samples.into_iter().enumerate().rev());
        samples.sort_by_key(|(_, (sample, _))| {
            matches!(sample.raw.user_stack, UserStack::Unfinished(_))
        });
        for (turn, (sample, space)) in samples {
            let (space, time_ns) = (space.unwrap_or_default(), sample.time_ns);
            let beside_loop =
                sample.raw.runtime.as_ref().map(|it| it.head.generated).unwrap_or_default();
            let walked = loop {
                let code = CodeAtTime {
                    opener: &opener,
                    space: &space,
                    time_ns,
                    generated: &mut generated,
                    beside_loop,
                };
                let walked = Walked::to_the_end(&sample.raw, code, &rules);
                let has_generated = opener.prepare(&space, &walked.addresses, &perf_map);
                if let (None, Some(recognizer)) = (&runtime, &recognizer) {
                    // Without its runtime, a walk may not get past generated code.
                    let hinted =
                        || has_generated.then(|| hinted_runtime(&space, &opener, recognizer))?;
                    runtime = runtime_at(&walked.addresses, &space, recognizer).or_else(hinted);
                }
                let is_new = runtime.as_ref().is_some_and(|it| generated.attach(it, &space));
                generated.look(has_generated);
                if !is_new {
                    break walked;
                }
            };
            let named = generated.name(&sample, &walked, &space);
            walks.push((turn, Walk { sample, space, walked, named }));
        }
        walks.sort_by_key(|(turn, _)| *turn);
        let walks = walks.into_iter().map(|(_, walk)| walk).collect();
        Walks { walks, runtime, table: generated.table(), expects_map: generated.expects_map() }
    }
}
