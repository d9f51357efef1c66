//! Runs the unwinder's step over the live stack, for as long as the plan and the tables reach.

use core::ffi::c_void;
use core::mem::MaybeUninit;

use aya_ebpf::helpers::generated as sys;
use profiler_common::control::{MAX_MAPPINGS, Mapping, Plan};
use profiler_common::record::{MAX_USER_FRAMES, Sample};
use profiler_common::stack_end::StackEnd;
use profiler_common::unwind::table::{self, Page, Pool, RuleCache, Slot, all_ones_if_at_most};
use profiler_common::unwind::{self, Cursor, Memory, Rule, Step};

use crate::maps::{TABLE_PAGES, TABLE_SLOTS, at_most};
use crate::user;

type Frames = [u64; MAX_USER_FRAMES];

/// A walk's state is in a map, where the verifier does not follow its values from step to step.
#[repr(C)]
pub struct Walk {
    rules: RuleCache,
    pub cursor: Cursor,
    /// That of the frame before, which is usually this frame's too.
    mapping: Mapping,
    pub depth: u32,
    /// As in [`Sample::end`].
    pub end: u8,
    memory: LiveMemory,
}

struct Context<'a> {
    walk: &'a mut Walk,
    plan: &'a Plan,
    frames: &'a mut Frames,
}

impl Walk {
    #[inline(always)]
    pub fn start(&mut self, cursor: Cursor) {
        (self.cursor, self.mapping.end, self.depth, self.end) = (cursor, 0, 0, Sample::UNFINISHED);
        self.memory.window_len = 0;
    }

    #[inline(always)]
    pub fn run(&mut self, plan: &Plan, frames: &mut Frames) {
        self.end = StackEnd::DepthLimit as u8;
        let mut context = Context { walk: self, plan, frames };
        let (steps, callback) = (MAX_USER_FRAMES as u32, next_frame as *mut c_void);
        // SAFETY: the callback has the type that the helper calls, and gets the context it expects.
        unsafe { sys::bpf_loop(steps, callback, (&raw mut context).cast(), 0) };
    }

    #[inline(always)]
    fn rule_at(&mut self, address: u64, plan: &Plan) -> Option<Rule> {
        if !contains(&self.mapping, address) {
            self.mapping = *find_mapping(plan, address)?;
        }
        if self.mapping.position == Mapping::NO_TABLE {
            return Some(Rule::UNCOVERED);
        }
        let position = self.mapping.position + (address - self.mapping.start);
        match self.cursor.returns {
            0 => table::find_rule(&Tables, position),
            _ => self.rules.find_caller(&Tables, position),
        }
    }
}

/// Gives 1 to end the walk.
extern "C" fn next_frame(_: u32, context: &mut Context) -> i64 {
    let walk = &mut *context.walk;
    let (address, before) = (walk.cursor.address(), walk.cursor);
    walk.memory.lacked_code = false;
    let step = match walk.rule_at(address, context.plan) {
        Some(rule) => unwind::step(&mut walk.cursor, rule, &mut walk.memory),
        None => Step::Odd,
    };
    // Code that has yet to run, such as a coroutine's end, may have no page. The agent can read it.
    if step == Step::Odd || walk.memory.lacked_code {
        (walk.cursor, walk.end) = (before, Sample::UNFINISHED);
        return 1;
    }
    context.frames[walk.depth as usize % MAX_USER_FRAMES] = address;
    walk.depth += 1;
    if let Step::End(end) = step {
        walk.end = end as u8;
        return 1;
    }
    0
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
struct LiveMemory {
    /// The part of the stack that `window` holds, in bytes. One read serves several frames, since
    /// the call costs more than the bytes.
    window_start: u64,
    window_len: u64,
    lacked_code: bool,
    window: [u64; WINDOW_WORDS],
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
}
