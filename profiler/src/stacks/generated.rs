//! One process's JIT, as its workers have it: it steps over generated code and names it.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};

use profiler_common::allowance::PAGES;
use profiler_common::runtime::hotspot::LeafRegisters;
use profiler_common::runtime::{Gap, Table, jit};
use profiler_common::unwind::{Cursor, Memory, Step};

use super::Admitted;
use super::unwind::Copied;
use super::walked::Walked;
use crate::host::Host;
use crate::kernel::{RawSample, UserStack};
use crate::model::monotonic_ns;
use crate::processes::{AddressSpace, Range};
use crate::runtimes::jit::{Jit, Named, Native, Sampled, SetUp, Witnesses};
use crate::runtimes::{Pages, Runtime};

/// A runtime that is starting is looked at again after a tenth of the time since the first look.
const LOOK_PARTS: u64 = 10;
/// By then it has its tables, unless it will never have.
const START_NS: u64 = 2_000_000_000;

/// A process's jobs run one at a time, and the pipeline's thread only tries the lock.
pub struct Generated {
    host: Arc<dyn Host>,
    pid: u32,
    /// Its account with [`PAGES`], and when that last refused.
    paid_until_ns: AtomicU64,
    refused_ns: AtomicU64,
    attached: Mutex<Option<Attached>>,
}

struct Attached {
    jit: Box<dyn Jit>,
    set_up: Result<SetUp, String>,
    first_look_ns: u64,
    next_look_ns: u64,
}

/// For one job.
pub struct Reading<'a> {
    process: &'a Generated,
    attached: MutexGuard<'a, Option<Attached>>,
    memory: Pages<'a>,
    witnesses: Witnesses,
}

impl Generated {
    pub fn new(host: &Arc<dyn Host>, pid: u32) -> Self {
        let (paid_until_ns, refused_ns, attached) = Default::default();
        Self { host: host.clone(), pid, paid_until_ns, refused_ns, attached }
    }

    pub fn reading(&self) -> Reading<'_> {
        Reading {
            process: self,
            attached: self.attached.lock().unwrap(),
            memory: self.memory(),
            witnesses: Witnesses::default(),
        }
    }

    /// For the pipeline's thread: names a stack that the kernel has walked, if all of its code has been read
    /// before. Also says whether the process is likely to write a perf map.
    pub fn name_from_earlier(
        &self,
        sample: &Admitted,
        walked: &Walked,
        space: &AddressSpace,
    ) -> Option<(Named, bool)> {
        let mut attached = self.attached.try_lock().ok()?;
        let own = attached.as_mut()?;
        let expects_map = own.set_up.as_ref().ok().filter(|it| it.is_final)?.expects_map;
        let (mut memory, raw) = (Pages::default(), &sample.raw);
        let stack = Sampled {
            tid: raw.tid,
            time_ns: sample.time_ns,
            by_kernel: walked.kept_of_kernel(),
            native: &native_frames(raw, walked, space),
            seen: &walked.jit_frames(raw),
            witnesses: &Witnesses::default(),
            copy: None,
        };
        let named = own.jit.name(stack, &mut memory);
        own.jit.settle(!memory.was_needed());
        (!memory.was_needed()).then_some((named, expects_map))
    }

    fn memory(&self) -> Pages<'_> {
        Pages::new(|address, len| {
            let (now_ns, mut account) = (monotonic_ns(), self.paid_until_ns.load(Relaxed));
            // A question costs as much as several pages in its answer.
            let is_admitted = PAGES.admits(&mut account, now_ns, 1 + (len as u64 >> 14));
            self.paid_until_ns.store(account, Relaxed);
            self.refused_ns.fetch_max(if is_admitted { 0 } else { now_ns }, Relaxed);
            is_admitted.then(|| self.host.memory(self.pid, address, len))?
        })
    }
}

fn native_frames(raw: &RawSample, walked: &Walked, space: &AddressSpace) -> Vec<Native> {
    let mut last: Option<&Range> = None;
    let native = |(depth, &address): (usize, &u64)| {
        // A caller is usually in its callee's mapping.
        last =
            last.filter(|it| (it.start..it.end).contains(&address)).or_else(|| space.find(address));
        let (is_generated, stack_pointer) =
            (last.is_some_and(Range::is_generated), walked.stack_pointer(raw, depth));
        Native { address, is_generated, stack_pointer }
    };
    walked.addresses.iter().enumerate().map(native).collect()
}

impl Reading<'_> {
    /// Says whether it has a JIT now, and had none.
    pub fn attach(&mut self, runtime: &Runtime, space: &AddressSpace) -> bool {
        let new = || runtime.new_jit(space.code_start(runtime.file_id)?);
        let Some(jit) = (self.attached.is_none() && runtime.generates_code).then(new).flatten()
        else {
            return false;
        };
        let set_up = Ok(SetUp { table: runtime.table(), ..SetUp::default() });
        *self.attached =
            Some(Attached { jit, set_up, first_look_ns: monotonic_ns(), next_look_ns: 0 });
        true
    }

    /// Call it for each of the job's samples, before any is named.
    pub fn take_witnesses(&mut self, raw: &RawSample) {
        let witnesses = raw
            .runtime
            .iter()
            .flat_map(|it| it.jit_frames.iter().rev())
            .take_while(|it| it.kind == jit::WITNESS);
        self.witnesses.extend(witnesses.map(|it| ((raw.tid, it.identity), it.check)));
    }

    /// Call it before each sample. One that `has_generated` code shows that the runtime has started.
    pub fn look(&mut self, has_generated: bool) {
        self.memory.renew();
        let Some(own) =
            self.attached.as_mut().filter(|it| !it.set_up.as_ref().is_ok_and(|it| it.is_final))
        else {
            return;
        };
        let now_ns = monotonic_ns();
        let lacks_code = own.set_up.as_ref().is_ok_and(|it| it.table.addresses[0] == 0);
        let is_overdue = has_generated && lacks_code && now_ns < own.first_look_ns + START_NS;
        if now_ns >= own.next_look_ns || is_overdue {
            own.set_up = own.jit.look(&mut self.process.memory());
            own.next_look_ns = monotonic_ns() + (now_ns - own.first_look_ns) / LOOK_PARTS;
        }
    }

    /// For the kernel. `None` if there is no JIT.
    pub fn table(&self) -> Option<Table> {
        Some(self.attached.as_ref()?.set_up.as_ref().map(|it| it.table).unwrap_or_default())
    }

    pub fn expects_map(&self) -> bool {
        self.attached.as_ref().is_some_and(|it| it.set_up.as_ref().is_ok_and(|it| it.expects_map))
    }

    pub fn step(
        &mut self,
        cursor: &mut Cursor,
        leaf: LeafRegisters,
        stack: &mut dyn Memory,
    ) -> Option<(Step, jit::Frame)> {
        self.attached.as_mut()?.jit.step(cursor, leaf, stack, &mut self.memory)
    }

    pub fn thread_name(&mut self, state: u64) -> Option<String> {
        self.memory.renew();
        self.attached.as_mut()?.jit.thread_name(state, &mut self.memory)
    }

    /// `None` if there is no JIT.
    pub fn name(
        &mut self,
        Admitted { raw, time_ns, .. }: &Admitted,
        walked: &Walked,
        space: &AddressSpace,
    ) -> Option<Named> {
        let own = self.attached.as_mut()?;
        let native = native_frames(raw, walked, space);
        let nothing = |gap| Named { frames: Vec::new(), gap };
        if own.set_up.is_err() {
            return Some(nothing(if native.iter().any(|it| it.is_generated) {
                Gap::UnknownVersion
            } else {
                Gap::None
            }));
        }
        let (seen, start_ns) = (walked.jit_frames(raw), monotonic_ns());
        let mut copy = if let UserStack::Unfinished(copy) = &raw.user_stack {
            Some(Copied::new(copy))
        } else {
            None
        };
        for _ in 0..3 {
            let copy = copy
                .as_mut()
                .map(|it| (it.copy.registers.cursor().sp, it))
                .map(|(sp, it)| (it as &mut dyn Memory, sp));
            let mut named = own.jit.name(
                Sampled {
                    tid: raw.tid,
                    time_ns: *time_ns,
                    by_kernel: walked.kept_of_kernel(),
                    native: &native,
                    seen: &seen,
                    witnesses: &self.witnesses,
                    copy,
                },
                &mut self.memory,
            );
            let is_steady = self.memory.is_steady();
            own.jit.settle(is_steady);
            if is_steady {
                if named.gap != Gap::None && self.process.refused_ns.load(Relaxed) >= start_ns {
                    named.gap = Gap::CodeLimited;
                }
                return Some(named);
            }
        }
        Some(nothing(Gap::CodeUnreadable))
    }
}
