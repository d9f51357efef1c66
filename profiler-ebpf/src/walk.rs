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

#[repr(C)]
struct LiveMemory {
    words: [u64; 16],
    lacked_code: bool,
}

impl Memory for LiveMemory {
    #[inline(always)]
    fn word(&mut self, address: u64) -> Option<u64> {
        let mut word = MaybeUninit::<u64>::uninit();
        // SAFETY: the helper has written the word.
        user::read_into(&mut word, address).then(|| unsafe { word.assume_init() })
    }

    /// One read for both, since the call costs more than the bytes.
    #[inline(always)]
    fn words(&mut self, low: u64, high: u64) -> Option<(u64, u64)> {
        let last = at_most((high.wrapping_sub(low) / 8) as usize, 15);
        let words = self.words.as_mut_ptr();
        // SAFETY: `last` is within the array.
        unsafe {
            user::read_bytes(words.cast(), last * 8 + 8, low).then(|| (*words, *words.add(last)))
        }
    }

    #[inline(always)]
    fn code(&mut self, address: u64) -> Option<u64> {
        let code = self.word(address);
        self.lacked_code = code.is_none();
        code
    }
}
