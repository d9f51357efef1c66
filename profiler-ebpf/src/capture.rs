//! Builds a sample's record, part by part.

use core::ffi::c_void;

use aya_ebpf::helpers::generated as sys;
use profiler_common::control::{Plan, Process};
use profiler_common::record::{
    Header, LONG_COPIES, MAX_COPY, MAX_KERNEL_FRAMES, MAX_SECOND_COPY, MAX_USER_FRAMES, Sample,
    StackCopy, annotated,
};
use profiler_common::region::state::State;
use profiler_common::request::{Label, MAX_LABELS, source};
use profiler_common::settings::{Field, unwind_mode};
use profiler_common::stack_end::StackEnd;
use profiler_common::unwind::{Cursor, OVERHANG, RED_ZONE, SavedRegisters};

use crate::copier::Copier;
use crate::go::read_go_thread;
use crate::maps::{self, Urgency, at_most, setting};
use crate::registers::UserRegisters;
use crate::repeat::{DONE, repeat, repeat_on};
use crate::runtime::{self, Pass, Section, jit};
use crate::task::Task;
use crate::user::PAGE;
use crate::walk::{Frames, IN_GENERATED, Walk};
use crate::{region, request, sample};

const LABELS_END: usize = size_of::<State>() + MAX_LABELS * size_of::<Label>();
const KERNEL_END: usize = LABELS_END + MAX_KERNEL_FRAMES * 8;
const USER_END: usize = KERNEL_END + MAX_USER_FRAMES * 8;
const RUNTIME_END: usize = USER_END + size_of::<Section>();
const LONGEST_COPY: usize = RED_ZONE as usize + LONG_COPIES.0 + LONG_COPIES.1;
/// A copy also has the room that the parts before it have not used.
const COPY_END: usize = RUNTIME_END + size_of::<runtime::Description>();
const _: () = assert!(size_of::<StackCopy>() <= size_of::<runtime::Description>());
const FRAMES_A_ROUND: usize = 32;
/// Beside [`crate::repeat::GO_ON`] and [`DONE`]: the frame needs the step of that runtime.
const IN_HOTSPOT: u32 = 2;
/// An address further above the stack pointer than this is not taken for its stack's top.
const DEEPEST_STACK: u64 = 8 << 20;

/// `sample` and the first `used` bytes of `tail` are the record.
#[repr(C)]
pub struct Capture {
    pub walk: Walk,
    pub runtime: Pass,
    pub request: request::Pass,
    /// Its index, by which global functions find it.
    room: u32,
    /// Only for a room whose program can be preempted.
    pub is_taken: u32,
    used: usize,
    /// The address of the innermost user frame.
    leaf: u64,
    pub copier: Copier,
    pub sample: Sample,
    /// The verifier takes any piece of a copy for a whole page, wherever it starts.
    tail: [u8; COPY_END + PAGE],
}

impl Capture {
    #[inline(always)]
    pub fn len(&self) -> usize {
        size_of::<Sample>() + at_most(self.used, COPY_END)
    }

    /// The end of the record so far, which lies no further than `limit` into the tail.
    #[inline(always)]
    fn end<T>(&mut self, limit: usize) -> *mut T {
        self.tail.as_mut_ptr().wrapping_add(at_most(self.used, limit)).cast()
    }

    #[inline(always)]
    pub fn has_room_for(&self, len: usize) -> bool {
        self.used + len <= COPY_END
    }

    /// Gives the place of `len` more bytes of a copy.
    #[inline(always)]
    pub fn extend(&mut self, len: usize) -> *mut u8 {
        let place = self.end(COPY_END);
        self.used += len;
        place
    }

    /// Only until the section has been added to the record.
    #[inline(always)]
    pub fn runtime_parts(&mut self) -> (&mut Pass, &mut Section) {
        // SAFETY: the tail has room for a section after the user's frames, and any bits are one.
        let section = unsafe { &mut *self.end(USER_END) };
        (&mut self.runtime, section)
    }

    /// Only while the walk goes on.
    #[inline(always)]
    pub fn user_frames<'a>(&mut self) -> &'a mut Frames {
        // SAFETY: the tail has room for the user's frames after the kernel's.
        unsafe { &mut *self.end(KERNEL_END) }
    }

    /// Only from the walk's end until the runtime's section is added.
    #[inline(always)]
    pub fn user_frame(&self, depth: u32) -> u64 {
        let at = self.used.wrapping_sub(self.walk.depth.wrapping_sub(depth) as usize * 8);
        // SAFETY: that is within the tail, which is aligned.
        unsafe { *self.tail.as_ptr().add(at_most(at, USER_END)).cast() }
    }

    /// The room of the copy, for use until that is made.
    #[inline(always)]
    pub fn spare<T>(&mut self) -> *mut T {
        self.tail.as_mut_ptr().wrapping_add(RUNTIME_END).cast()
    }

    /// Only for a sample whose state was read.
    #[inline(always)]
    pub fn state(&self) -> &State {
        // SAFETY: the tail is aligned as `sample` is, and any bits are a `State`.
        unsafe { &*self.tail.as_ptr().cast() }
    }

    #[inline(always)]
    pub fn state_mut(&mut self) -> &mut State {
        // SAFETY: as above.
        unsafe { &mut *self.tail.as_mut_ptr().cast() }
    }

    #[inline(always)]
    pub fn begin(
        &mut self,
        room: u32,
        header: Header,
        task: Task,
        process: &Process,
        weight_ns: u64,
    ) {
        (self.room, self.copier.lacks_piece) = (room, false);
        let tid = if task.is_leader() { header.pid } else { task.tid() };
        let sample = &mut self.sample;
        (sample.header, sample.weight_ns) = (header, weight_ns);
        (sample.tid, sample.thread_start_ns) = (tid, task.start_ns());
        sample.thread_name = task.name();
        (sample.inner_tid, sample.kernel_frames, sample.user_frames) = (0, 0, 0);
        (sample.annotated, sample.has_runtime, self.used) = (annotated::NO_REGION, 0, 0);
        (sample.span[0], sample.span[1], sample.span[2], sample.unread_label) = (0, 0, 0, 0);
        (sample.labels, sample.labels_left_off, sample.creator) = (0, 0, 0);
        if process.region == 0 {
            return;
        }
        (sample.annotated, sample.inner_tid) = (annotated::UNREADABLE, task.inner_tid());
        // SAFETY: as in `state`.
        let state = unsafe { &mut *self.tail.as_mut_ptr().cast() };
        if region::read_state(state, &mut sample.span, process.region, sample.inner_tid) {
            (sample.annotated, self.used) = (annotated::READ, size_of::<State>());
            let region = process.region;
            repeat_on(self, 1, || region::settle_values(room, region));
        }
    }

    #[inline(always)]
    pub fn add_request(&mut self, plan: Option<&Plan>) {
        if let Some(plan) = plan
            && plan.request.kind != source::NONE
        {
            self.request.source = plan.request;
            let room = self.room;
            repeat_on(self, 1, || request::read_request(room));
        }
    }

    /// Only until the kernel's stack is added.
    #[inline(always)]
    pub fn next_label<'a>(&mut self) -> &'a mut Label {
        // SAFETY: the tail has room for every label after the state, and any bits are one.
        unsafe { &mut *self.end(LABELS_END) }
    }

    #[inline(always)]
    pub fn keep_label(&mut self) {
        self.used += size_of::<Label>();
        self.sample.labels += 1;
        self.sample.labels_left_off -= 1;
    }

    #[inline(always)]
    pub fn add_kernel_stack(&mut self, ctx: *mut c_void) {
        let frames = self.end(LABELS_END);
        // SAFETY: the tail has room for these frames after the labels.
        let len = unsafe { sys::bpf_get_stack(ctx, frames, MAX_KERNEL_FRAMES as u32 * 8, 0) };
        self.used += len.max(0) as usize;
        self.sample.kernel_frames = (len.max(0) / 8) as u16;
    }

    /// A copy is urgent: the agent has yet to open the files, and to load what the walk lacked.
    #[inline(always)]
    pub fn add_user_stack(
        &mut self,
        task: Task,
        process: &mut Process,
        plan: Option<&Plan>,
    ) -> Urgency {
        self.add_user_stack_from(UserRegisters::cursor, task, process, plan)
    }

    #[inline(always)]
    pub fn add_user_stack_from(
        &mut self,
        leaf: impl FnOnce(UserRegisters) -> Cursor,
        task: Task,
        process: &mut Process,
        plan: Option<&Plan>,
    ) -> Urgency {
        let mm = task.mm();
        if process.mm == 0 {
            process.mm = mm.0;
        }
        // In the middle of an exec, the registers belong to an address space that is gone.
        if !task.runs_user_code() || mm.0 != process.mm {
            self.sample.end = StackEnd::NoUserStack as u8;
            return Urgency::NextRound;
        }
        let registers = task.user_registers();
        if !registers.is_64_bit() {
            self.sample.end = StackEnd::UnsupportedAbi as u8;
            return Urgency::NextRound;
        }
        let start = leaf(registers);
        let sp = start.sp;
        self.leaf = start.address();
        self.walk.start(start, self.room);
        let has_runtime = setting!(reads_runtimes) != 0
            && self.runtime.take_table(process, plan, self.sample.header.time_ns);
        let room = self.room;
        if has_runtime && self.runtime.is_jit() {
            repeat_on(self, 1, || jit::begin_jit_stack(room));
        } else if has_runtime {
            let tag = self.runtime.tag;
            repeat_on(self, 1, || runtime::interpreters::start(room, tag));
        }
        if let Some(plan) = plan
            && setting!(unwind) == unwind_mode::AUTO
        {
            self.sample.generation = plan.generation;
            self.walk.follow(self.sample.header.pid, process.image, self.sample.generation);
            repeat_on(self, MAX_USER_FRAMES / FRAMES_A_ROUND, || walk_frames(room));
        }
        (self.sample.end, self.sample.user_frames) = (self.walk.end, self.walk.depth as u16);
        self.used += self.walk.depth as usize * 8;
        let urgency = if has_runtime { self.add_runtime_stack(room) } else { Urgency::NextRound };
        if self.walk.end != Sample::UNFINISHED {
            return urgency;
        }
        self.add_copy(registers, sp, mm.address(Field::MmStartStack), task);
        Urgency::Now
    }

    #[inline(always)]
    fn add_runtime_stack(&mut self, room: u32) -> Urgency {
        repeat_on(self, 1, || runtime::begin_runtime_stack(room));
        if self.runtime.is_jit() {
            repeat_on(self, 1, || jit::end_jit_stack(room));
        } else {
            repeat_on(self, runtime::ROUNDS, || runtime::runtime_frames(room));
        }
        repeat_on(self, 1, || runtime::end_runtime_stack(room));
        (self.sample.has_runtime, self.used) = (1, self.used + self.runtime.len);
        self.runtime.urgency
    }

    #[inline(always)]
    fn add_copy(&mut self, registers: UserRegisters, sp: u64, main_stack_top: u64, task: Task) {
        let room = self.room;
        repeat_on(self, 1, || read_go_thread(room));
        repeat_on(self, 1, || read_probes(room));
        // SAFETY: the tail has room for this after the frames, and any bits are a `StackCopy`.
        let copy = unsafe { &mut *self.end::<StackCopy>(RUNTIME_END) };
        registers.copy_to(&mut copy.registers);
        copy.registers.0[SavedRegisters::IP] = self.leaf;
        copy.registers.0[SavedRegisters::SP] = sp;
        (copy.stopped_at, copy.go) = (self.walk.cursor, *self.walk.go_thread());
        (copy.room, self.used) = (room.into(), self.used + size_of::<StackCopy>());
        self.copier.begin(false);

        let depth = main_stack_top.wrapping_sub(sp).min(task.thread_pointer().wrapping_sub(sp));
        let depth = depth.min(copy.go.top_above(sp).wrapping_sub(sp));
        let knows_top = depth <= DEEPEST_STACK;
        let (first, second) = match knows_top && maps::ring_is_roomy_for(LONGEST_COPY as u64) {
            true => LONG_COPIES,
            false => (MAX_COPY, MAX_SECOND_COPY),
        };
        let len = depth.min(first as u64);
        let from = sp.wrapping_sub(RED_ZONE);
        copy.first_len = self.add_segment(from, (RED_ZONE + len) as usize, main_stack_top);

        let stopped_at = self.walk.cursor.sp;
        let near = if len == depth { len } else { len - MAX_SECOND_COPY as u64 };
        let is_far = stopped_at.wrapping_sub(sp) > near;
        // A large frame, or the way back from a signal's own stack, usually leads to near the top.
        let in_goroutine = copy.go.stack.contains(sp);
        let is_main = task.is_leader() && !in_goroutine;
        let top = if is_main { main_stack_top } else { sp.wrapping_add(depth) };
        let lacks_top = (knows_top || is_main) && top.wrapping_sub(sp) > len;
        let other_stack = copy.go.other_stack(sp, second as u64);
        let (start, len) = if is_far {
            (stopped_at.wrapping_sub(OVERHANG), second as u64)
        } else if lacks_top && (in_goroutine || other_stack.1 == 0) {
            (top.wrapping_sub(second as u64), second as u64)
        } else {
            other_stack
        };
        copy.second_start = start;
        copy.second_len = self.add_segment(start, len as usize, main_stack_top);
    }

    /// Above the main stack's top lie the arguments and the environment, which no walk needs.
    #[inline(always)]
    fn add_segment(&mut self, from: u64, limit: usize, main_stack_top: u64) -> u32 {
        let len = main_stack_top.wrapping_sub(from).min(limit as u64);
        self.copier.copy(self.room, from, len);
        // The copier has moved the record's end.
        repeat_on(self, 0, || DONE);
        len as u32
    }
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn walk_frames(room: u32) -> u32 {
    if setting!(reads_runtimes) == 0 {
        return repeat(FRAMES_A_ROUND, || walk_frame(room));
    }
    repeat(FRAMES_A_ROUND, || match walk_frame(room) {
        IN_HOTSPOT => jit::hotspot_frame(room),
        IN_GENERATED => generated_frame(room),
        outcome => outcome,
    })
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn walk_frame(room: u32) -> u32 {
    let Some(capture) = sample::capture(room) else { return DONE };
    if capture.runtime.is_in_hotspot(capture.walk.cursor.address()) {
        return IN_HOTSPOT;
    }
    let frames = capture.user_frames();
    capture.walk.next_frame(frames)
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn generated_frame(room: u32) -> u32 {
    let Some(capture) = sample::capture(room) else { return DONE };
    let frames = capture.user_frames();
    capture.walk.leave_generated(frames)
}

/// Into the [`StackCopy`] that is about to be added.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn read_probes(room: u32) -> u32 {
    let Some(capture) = sample::capture(room) else { return DONE };
    // SAFETY: as in `add_copy`.
    crate::probes::read(unsafe { &mut (*capture.end::<StackCopy>(RUNTIME_END)).probes });
    DONE
}
