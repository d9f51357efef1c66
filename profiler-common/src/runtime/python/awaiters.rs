//! Goes on from a thread's frames to those of the asyncio tasks that await the running one.
//!
//! No header has the layout of a task, and a future leads to its waiter only through a callback. So
//! each link is guessed from the few shapes that asyncio gives it, and counts only if it leads back.

use super::{At, REFERENCE_FLAGS, Walk, flag};
use crate::runtime::{Frame, Heap, Step, mark};

/// In a code object's flags.
const COROUTINE: u64 = 0x80;
const MOST_TASKS: u64 = 8;
const MOST_COROUTINES: usize = 32;
const MOST_CALLBACKS: u64 = 3;
/// Each turn tries one shape of a callback: the waiter's own, then one of these, and so on.
const CELLS: u64 = 8;
const GROUP_ATTRIBUTES: u64 = 12;
const PARTIAL: u64 = CELLS + 1;
const TURNS: u64 = PARTIAL + 1 + GROUP_ATTRIBUTES;

mod stage {
    pub const OFF: u64 = 0;
    pub const IN_THREAD: u64 = 1;
    pub const FIND_TASK: u64 = 2;
    pub const FIND_WAITER: u64 = 3;
    /// From a task's coroutine to the innermost one that that awaits.
    pub const DESCEND: u64 = 4;
    pub const GIVE: u64 = 5;
}

#[repr(C)]
#[derive(Default)]
pub struct Awaiters {
    stage: u64,
    thread: u64,
    /// The address and the number of the last frame, if that is a coroutine's.
    last: [u64; 2],
    /// The same for the outermost coroutine; and the frame that runs it.
    root: [u64; 2],
    runner: u64,
    task: u64,
    /// Where a task has its coroutine. Just before that, it has the future that it waits for.
    coroutine_at: u64,
    coroutine_type: u64,
    coroutine: u64,
    tasks: u64,
    turn: u64,
    depth: u64,
    frames: [u64; MOST_COROUTINES],
    task_words: [u64; 24],
}

impl Awaiters {
    #[inline(always)]
    pub fn start(&mut self, thread_state: u64, is_wanted: bool) {
        self.stage = if is_wanted { stage::IN_THREAD } else { stage::OFF };
        (self.thread, self.last[0], self.runner, self.tasks, self.turn) =
            (thread_state, 0, 0, 0, 0);
    }

    #[inline(always)]
    pub fn has_begun(&self) -> bool {
        self.stage > stage::IN_THREAD
    }
}

impl Walk {
    /// Call it with each of the thread's functions, once its code has been read.
    #[inline(always)]
    pub(super) fn watch_for_task(&mut self, frame: u64) {
        if self.awaiters.stage != stage::IN_THREAD {
            return;
        }
        let (is_coroutine, it) = (self.in_code(At::CodeFlags) & COROUTINE != 0, &mut self.awaiters);
        if is_coroutine {
            it.last = [frame, self.steps - 1];
        } else if it.last[0] != 0 {
            (it.root, it.runner, it.last[0]) = (it.last, frame, 0);
        }
    }

    /// For a walk that has no next frame. This may give it one.
    #[inline(always)]
    pub(super) fn step_to_awaiter(&mut self, out: &mut Frame, heap: &mut impl Heap) -> Step {
        let it = &mut self.awaiters;
        match it.stage {
            stage::IN_THREAD if it.runner != 0 => it.stage = stage::FIND_TASK,
            stage::FIND_TASK => return self.find_task(out, heap),
            stage::FIND_WAITER => return self.find_waiter(heap),
            stage::DESCEND => self.descend(heap),
            stage::GIVE if it.depth != 0 => {
                it.depth -= 1;
                self.next = it.frames[it.depth as usize % MOST_COROUTINES];
            }
            stage::GIVE if it.tasks < MOST_TASKS => (it.stage, it.turn) = (stage::FIND_WAITER, 0),
            _ => return Step::End,
        }
        Step::Again
    }

    /// The word of this number after an object's header.
    #[inline(never)]
    fn field(&self, object: u64, number: u64, heap: &mut impl Heap) -> u64 {
        let place = object.wrapping_add(self.at(At::ObjectType) + 8 + number * 8);
        if object == 0 { 0 } else { heap.word(place) }
    }

    #[inline(always)]
    fn item(&self, tuple: u64, index: u64, heap: &mut impl Heap) -> u64 {
        self.word(tuple.wrapping_add(index * 8), At::TupleItems, heap)
    }

    /// The loop runs a task in `Handle._run`, through the handle's second slot. From 3.14, the thread
    /// knows its task too, whatever the loop.
    #[inline(always)]
    fn find_task(&mut self, out: &mut Frame, heap: &mut impl Heap) -> Step {
        let Awaiters { root: [frame, number], runner, turn, thread, .. } = self.awaiters;
        let task = match turn {
            0 | 1 => {
                let handle = self.word(runner, At::FrameLocals, heap) & !REFERENCE_FLAGS;
                self.field(self.field(handle, 1, heap), turn, heap)
            }
            2 if self.has(At::ThreadTask) => self.word(thread, At::ThreadTask, heap),
            _ => return Step::End,
        };
        let coroutine = match self.has(At::FrameGenerator) {
            true => self.word(frame, At::FrameGenerator, heap),
            false => frame.wrapping_sub(self.at(At::GeneratorFrame)),
        };
        let coroutine_type = self.word(coroutine, At::ObjectType, heap);
        let it = &mut self.awaiters;
        it.turn += 1;
        if coroutine_type == 0 || !heap.read(&mut it.task_words, task, usize::MAX) {
            return Step::Again;
        }
        let Some(at) = it.task_words.iter().position(|word| *word == coroutine) else {
            return Step::Again;
        };
        (it.task, it.coroutine_at, it.coroutine_type) = (task, at as u64 * 8, coroutine_type);
        (it.stage, it.turn) = (stage::FIND_WAITER, 0);
        *out = Frame { identity: 0, position: number as i32, mark: mark::AWAITED };
        Step::Frame
    }

    #[inline(always)]
    fn find_waiter(&mut self, heap: &mut impl Heap) -> Step {
        let Awaiters { task, turn, .. } = self.awaiters;
        let (number, shape) = (turn / TURNS, turn % TURNS);
        if number >= MOST_CALLBACKS {
            return Step::End;
        }
        let callback = self.callback(task, number, heap);
        let waiter = self.waiter_by(callback, shape, heap);
        self.awaiters.turn += if callback == 0 { TURNS } else { 1 };
        if waiter != 0 {
            let it = &mut self.awaiters;
            (it.task, it.tasks, it.depth, it.stage) = (waiter, it.tasks + 1, 0, stage::DESCEND);
            it.coroutine = heap.word(waiter.wrapping_add(it.coroutine_at));
        }
        Step::Again
    }

    /// 0 unless the callback has that shape.
    #[inline(always)]
    fn waiter_by(&self, callback: u64, shape: u64, heap: &mut impl Heap) -> u64 {
        let task = self.awaiters.task;
        let future = match shape {
            0 => return self.woken_by(callback, task, heap),
            // `gather`, `wait` and `shield` keep a future of their own in a closure.
            1..=CELLS => {
                let cells = self.word(callback, At::FunctionClosure, heap);
                self.field(self.item(cells, shape - 1, heap), 0, heap)
            }
            // Before 3.12, `wait_for` keeps it as a partial function's argument.
            PARTIAL => self.item(self.field(callback, 1, heap), 0, heap),
            _ => {
                return self.parent_in_group(
                    self.field(callback, 1, heap),
                    shape - PARTIAL - 1,
                    heap,
                );
            }
        };
        // A closure may hold the waiter too, and whoever waits for that is not the next in line.
        if self.is_task(future, heap) {
            return 0;
        }
        match self.woken_by(self.callback(future, 0, heap), future, heap) {
            // `shield` adds a callback of its own first.
            0 => self.woken_by(self.callback(future, 1, heap), future, heap),
            waiter => waiter,
        }
    }

    #[inline(always)]
    fn is_task(&self, object: u64, heap: &mut impl Heap) -> bool {
        self.word(object, At::ObjectType, heap)
            == self.word(self.awaiters.task, At::ObjectType, heap)
    }

    /// A future has its first callback in itself, and the others in a list of pairs.
    #[inline(always)]
    fn callback(&self, future: u64, number: u64, heap: &mut impl Heap) -> u64 {
        if number == 0 {
            return self.field(future, 1, heap);
        }
        let list = self.field(future, 3, heap);
        if self.field(list, 0, heap) < number {
            return 0;
        }
        let place = self.field(list, 1, heap).wrapping_add(number * 8 - 8);
        self.item(heap.word(place), 0, heap)
    }

    /// The task that a callback wakes, if that is waiting for `future`. Versions differ in its place.
    #[inline(always)]
    fn woken_by(&self, callback: u64, future: u64, heap: &mut impl Heap) -> u64 {
        let waits_at = self.awaiters.coroutine_at.wrapping_sub(8);
        for number in 0..2 {
            let task = self.field(callback, number, heap);
            if task != 0 && heap.word(task.wrapping_add(waits_at)) == future {
                return task;
            }
        }
        0
    }

    /// A `TaskGroup` has one attribute that is a task.
    #[inline(always)]
    fn parent_in_group(&self, group: u64, index: u64, heap: &mut impl Heap) -> u64 {
        let class = self.word(group, At::ObjectType, heap);
        let values = if self.word(class, At::TypeFlags, heap) & flag::MANAGED_DICT == 0 {
            return 0;
        } else if self.has(At::InlineValues) {
            group.wrapping_add(self.at(At::InlineValues))
        } else if self.has(At::ValuesBefore) {
            // 3.12 stores one less.
            heap.word(group.wrapping_sub(self.at(At::ValuesBefore))).wrapping_add(1) & !1
        } else {
            return 0;
        };
        let (value, task) = (heap.word(values.wrapping_add(index * 8)), self.awaiters.task);
        // A group has the task's loop just before its parent. 3.14 sorts attributes, so two lie between.
        let (place, its_loop) = (values.wrapping_add(index * 8), self.field(task, 0, heap));
        let follows_loop = heap.word(place.wrapping_sub(8)) == its_loop
            || heap.word(place.wrapping_sub(24)) == its_loop;
        if follows_loop && self.is_task(value, heap) && value != task { value } else { 0 }
    }

    /// A coroutine has what it awaits on top of its stack.
    #[inline(always)]
    fn descend(&mut self, heap: &mut impl Heap) {
        let Awaiters { coroutine, coroutine_type, depth, .. } = self.awaiters;
        if depth == MOST_COROUTINES as u64
            || self.word(coroutine, At::ObjectType, heap) != coroutine_type
        {
            self.awaiters.stage = stage::GIVE;
            return;
        }
        let frame = match self.has(At::FrameGenerator) {
            true => self.word(coroutine, At::GeneratorFrame, heap),
            false => coroutine.wrapping_add(self.at(At::GeneratorFrame)),
        };
        let top = if self.has(At::FrameTop) {
            self.word(frame, At::FrameTop, heap)
        } else {
            let bottom = match self.has(At::FrameStack) {
                true => self.word(frame, At::FrameStack, heap),
                false => frame.wrapping_add(self.at(At::FrameLocals)),
            };
            bottom.wrapping_add(u64::from(self.word(frame, At::FrameDepth, heap) as u32) * 8)
        };
        let it = &mut self.awaiters;
        (it.frames[depth as usize % MOST_COROUTINES], it.depth) = (frame, depth + 1);
        it.coroutine = heap.word(top.wrapping_sub(8)) & !REFERENCE_FLAGS;
    }
}
