//! Runs the unwinder's step over the live stack, for as long as the plan and the tables reach.

use core::mem::MaybeUninit;

use profiler_common::control::{MAX_MAPPINGS, Mapping, Plan};
use profiler_common::record::{MAX_USER_FRAMES, Sample};
use profiler_common::runtime::Generated;
use profiler_common::stack_end::StackEnd;
use profiler_common::unwind::go::GoThread;
use profiler_common::unwind::table::{self, Page, Pool, RuleCache, Slot, all_ones_if_at_most};
use profiler_common::unwind::{self, Cursor, Memory, Rule, Step};

use crate::go::read_go_thread;
use crate::maps::{self, PLANS, TABLE_PAGES, TABLE_SLOTS, at_most};
use crate::repeat::{DONE, GO_ON, repeat_on};
use crate::{arch, user};

/// Beside [`GO_ON`] and [`DONE`]: the frame is for [`Walk::leave_generated`].
pub const IN_GENERATED: u32 = 3;

pub type Frames = [u64; MAX_USER_FRAMES];

/// A walk's state is in a map, where the verifier does not follow its values from step to step.
#[repr(C)]
pub struct Walk {
    rules: RuleCache,
    pub cursor: Cursor,
    /// That of the frame before, which is usually this frame's too.
    mapping: Mapping,
    plan: PlanKey,
    pub depth: u32,
    /// As in [`Sample::end`].
    pub end: u8,
    /// The process's generated code has no frame pointers, so the agent must walk what is left of it.
    pub leaves_generated: bool,
    pub generated: Generated,
    pub memory: LiveMemory,
    /// For each frame: its code has a table, so it is a file's and was not generated.
    pub has_table: [bool; MAX_USER_FRAMES],
    /// The low half of each frame's, by which a runtime's frames find their place.
    pub stack_pointers: [u32; MAX_USER_FRAMES],
}

/// Names the plan by which a stack is walked.
#[repr(C)]
struct PlanKey {
    image: u64,
    generation: u64,
    pid: u32,
}

impl Walk {
    #[inline(always)]
    pub fn start(&mut self, cursor: Cursor, room: u32) {
        self.memory.room = room;
        (self.cursor, self.mapping.end, self.depth, self.end) = (cursor, 0, 0, Sample::UNFINISHED);
        (self.memory.window_len, self.leaves_generated) = (0, false);
        self.generated = Generated::default();
    }

    /// Call it before the first [`Self::next_frame`], which may be called [`MAX_USER_FRAMES`] times.
    #[inline(always)]
    pub fn follow(&mut self, pid: u32, image: u64, generation: u64) {
        (self.plan.pid, self.plan.image, self.plan.generation) = (pid, image, generation);
        self.end = StackEnd::DepthLimit as u8;
    }

    #[inline(always)]
    pub fn next_frame(&mut self, frames: &mut Frames) -> u32 {
        let Some(rule) = self.rule_at(self.cursor.address()) else { return self.leave_to_agent() };
        let has_own_way = self.generated.stand_in != 0 || self.generated.callers.len != 0;
        if has_own_way && self.mapping.position == Mapping::NO_TABLE {
            return IN_GENERATED;
        }
        self.step_by(rule, frames)
    }

    /// For code that an interpreter may have generated.
    #[inline(always)]
    pub fn leave_generated(&mut self, frames: &mut Frames) -> u32 {
        let (address, sp) = (self.cursor.address(), self.cursor.sp);
        let is_call = |ip: u64| unwind::ends_with_indirect_call(user::word(ip.wrapping_sub(8)));
        if self.generated.leave(&mut self.cursor, is_call, &mut self.memory) {
            return self.add_frame(frames, address, sp, Step::Caller);
        }
        if !self.generated.stand_in(&mut self.cursor) {
            return self.step_by(Rule::UNCOVERED, frames);
        }
        let Some(rule) = self.rule_at(self.cursor.ip) else { return self.leave_to_agent() };
        self.step_by(rule, frames)
    }

    #[inline(always)]
    fn leave_to_agent(&mut self) -> u32 {
        self.end = Sample::UNFINISHED;
        DONE
    }

    #[inline(always)]
    fn step_by(&mut self, rule: Rule, frames: &mut Frames) -> u32 {
        let (address, before) = (self.cursor.address(), self.cursor);
        self.memory.lacked_code = false;
        let step = unwind::step(&mut self.cursor, rule, &mut self.memory);
        // Code that has yet to run, such as a coroutine's end, may have no page. The agent can read it.
        if step == Step::Odd || self.memory.lacked_code {
            self.cursor = before;
            return self.leave_to_agent();
        }
        let address = if step == Step::Interrupted { before.ip } else { address };
        self.add_frame(frames, address, before.sp, step)
    }

    /// For the frame that `step` has just left.
    #[inline(always)]
    pub fn add_frame(&mut self, frames: &mut Frames, address: u64, sp: u64, step: Step) -> u32 {
        frames[self.depth as usize % MAX_USER_FRAMES] = address;
        self.stack_pointers[self.depth as usize % MAX_USER_FRAMES] = sp as u32;
        self.has_table[self.depth as usize % MAX_USER_FRAMES] =
            self.mapping.position != Mapping::NO_TABLE;
        self.depth += 1;
        if let Step::End(end) = step {
            self.end = end as u8;
            return DONE;
        }
        GO_ON
    }

    /// As [`read_go_thread`] last left it.
    #[inline(always)]
    pub fn go_thread(&mut self) -> &mut GoThread {
        &mut self.memory.go
    }

    #[inline(always)]
    fn enter_mapping(&mut self, address: u64) -> Option<()> {
        let plan = &*maps::entry(PLANS.get_ptr_mut(self.plan.pid))?;
        self.mapping = *find_mapping(plan, address)?;
        // A plan that the agent replaces is freed at once, and its memory may be another's now.
        core::hint::black_box(&self.mapping);
        // SAFETY: a reference is valid to read.
        let now = unsafe { [&plan.image, &plan.generation].map(|it| core::ptr::read_volatile(it)) };
        (now[0] == self.plan.image && now[1] == self.plan.generation).then_some(())
    }

    #[inline(always)]
    fn rule_at(&mut self, address: u64) -> Option<Rule> {
        if !contains(&self.mapping, address) {
            self.enter_mapping(address)?;
        }
        if self.mapping.position == Mapping::NO_TABLE {
            return (!self.leaves_generated).then_some(Rule::UNCOVERED);
        }
        let position = self.mapping.position + (address - self.mapping.start);
        match self.cursor.returns {
            0 => table::find_rule(&Tables, position),
            _ => self.rules.find_caller(&Tables, position),
        }
    }
}

#[inline(always)]
fn contains(mapping: &Mapping, address: u64) -> bool {
    mapping.start <= address && address < mapping.end
}

#[inline(always)]
fn find_mapping(plan: &Plan, address: u64) -> Option<&Mapping> {
    let (mut first, mut count) = (0, usize::from(plan.mapping_count));
    for _ in 0..MAX_MAPPINGS.ilog2() {
        if count <= 1 {
            break;
        }
        let half = count / 2;
        first +=
            half & all_ones_if_at_most(plan.mappings[(first + half) % MAX_MAPPINGS].start, address);
        count -= half;
    }
    Some(&plan.mappings[first % MAX_MAPPINGS]).filter(|mapping| contains(mapping, address))
}

struct Tables;

impl Pool for Tables {
    #[inline(always)]
    fn slot(&self, index: u32) -> Option<Slot> {
        TABLE_SLOTS.get(index).copied()
    }

    #[inline(always)]
    fn page(&self, index: u32) -> Option<&Page> {
        TABLE_PAGES.get(index)
    }
}

const WINDOW_WORDS: usize = 32;

#[repr(C)]
pub struct LiveMemory {
    room: u32,
    /// The part of the stack that `window` holds, in bytes. One read serves several frames, since
    /// the call costs more than the bytes.
    window_start: u64,
    window_len: u64,
    lacked_code: bool,
    window: [u64; WINDOW_WORDS],
    go: GoThread,
}

impl Memory for LiveMemory {
    #[inline(always)]
    fn word(&mut self, address: u64) -> Option<u64> {
        let mut word = MaybeUninit::<u64>::uninit();
        // SAFETY: the helper has written the word.
        user::read_into(&mut word, address).then(|| unsafe { word.assume_init() })
    }

    #[inline(always)]
    fn words(&mut self, low: u64, high: u64) -> Option<(u64, u64)> {
        let apart = high.wrapping_sub(low).min(120);
        let mut at = low.wrapping_sub(self.window_start);
        if at >= self.window_len || at + apart + 8 > self.window_len || !at.is_multiple_of(8) {
            // The next page may not exist, and a read fails as a whole.
            let len = (user::PAGE as u64 - low % user::PAGE as u64).max(apart + 8);
            let len = at_most(len as usize, WINDOW_WORDS * 8);
            // SAFETY: `len` is at most the window's size.
            if !unsafe { user::read_bytes(self.window.as_mut_ptr().cast(), len, low) } {
                self.window_len = 0;
                return None;
            }
            (self.window_start, self.window_len, at) = (low, len as u64, 0);
        }
        let word = |at: u64| self.window[at as usize / 8 % WINDOW_WORDS];
        Some((word(at), word(at + apart)))
    }

    #[inline(always)]
    fn code(&mut self, address: u64) -> Option<u64> {
        let code = self.word(address);
        self.lacked_code = code.is_none();
        code
    }

    #[inline(always)]
    fn unsigned(&self, address: u64) -> u64 {
        arch::unsigned(address)
    }

    #[inline(always)]
    fn go_thread(&mut self) -> Option<&GoThread> {
        let room = self.room;
        repeat_on(self, 1, || read_go_thread(room));
        Some(&self.go).filter(|thread| thread.is_go())
    }
}
