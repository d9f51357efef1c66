//! Collects a JIT's frames. HotSpot's are a part of the native walk, and V8's are found after it.

use profiler_common::record::{MAX_USER_FRAMES, RuntimeStack, Sample};
use profiler_common::runtime::hotspot::{self, LeafRegisters};
use profiler_common::runtime::jit::{Frame, WAKE_SPACING_NS, WITNESS};
use profiler_common::runtime::{Heap as _, MAX_FRAMES, family, mix, v8};
use profiler_common::unwind::{Cursor, Memory as _, SavedRegisters};

use super::{FRAMES_A_ROUND, LiveHeap, ROUNDS, copy, salt_of, seen};
use crate::maps::{self, Urgency, at_most};
use crate::repeat::{DONE, GO_ON, repeat, repeat_on};
use crate::sample;
use crate::task::Task;

pub const MAX_BYTES: usize = size_of::<[Frame; MAX_FRAMES]>();
/// New code is seldom far from the leaf.
const WATCHED_FRAMES: usize = 8;
/// One function is compiled several times, to places that are at least this many bits apart.
const CODE_BITS: u32 = 10;
/// Beside [`GO_ON`] and [`DONE`]: the native frame has to be read.
const MAY_BE_OF_V8: u32 = 2;
const KNOWN_FRAMES: usize = 32;
/// What is known of a frame holds for a quarter of a second at most.
const KNOWN_TIME_BITS: u32 = 28;

#[repr(C)]
pub struct Pass {
    pub hotspot: hotspot::Walk,
    pub v8: v8::Walk,
    /// As the thread was interrupted.
    leaf: Cursor,
    function: u64,
    bytecode: u64,
    offset: u64,
    /// For V8: the next native frame. Past those that were walked, frame pointers move the cursor on.
    cursor: Cursor,
    depth: u32,
    count: u32,
    /// The frame is in a file, where only the interpreter's have a function to tell of.
    is_in_file: bool,
    /// The address of the innermost generated code, or 0.
    generated: u64,
    /// V8's outer frames seldom change between samples, and their functions are far from any cache. Each
    /// is kept by a hash of its words, which another function's frame could have only after a full
    /// collection, and only if its function, its context and its code all fell on the same addresses.
    known: [(u64, Frame); KNOWN_FRAMES],
    frames: [Frame; MAX_FRAMES],
}

impl Pass {
    /// Gives how many bytes it has written to `to`, which has room for [`MAX_BYTES`].
    #[inline(always)]
    pub fn copy_frames(&self, stack: &mut RuntimeStack, to: *mut u8) -> usize {
        stack.frames = self.count.min(MAX_FRAMES as u32) as u16;
        stack.stack_pointers = (family::of(stack.tag) == family::V8).into();
        let len = at_most(usize::from(stack.frames) * size_of::<Frame>(), MAX_BYTES);
        // SAFETY: both sides have that much room.
        unsafe { copy(to, len, self.frames.as_ptr().cast()) };
        len
    }
}

/// Before the native walk. The table has been taken.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn begin_jit_stack(room: u32) -> u32 {
    let Some(capture) = sample::capture(room) else { return DONE };
    let (task, runtime) = (Task::current(), &mut capture.runtime);
    let (registers, pass) = (task.user_registers(), &mut runtime.jit);
    (pass.count, pass.depth, pass.generated, runtime.thread_state) = (0, 0, 0, 0);
    if family::of(runtime.tag) == family::V8 {
        pass.leaf = capture.walk.cursor;
        pass.v8.forget();
        pass.function = registers.get(SavedRegisters::V8_FUNCTION);
        pass.bytecode = registers.get(SavedRegisters::V8_BYTECODE);
        pass.offset = registers.get(SavedRegisters::V8_OFFSET);
        return DONE;
    }
    if runtime.thread_slot.first != 0 {
        runtime.thread_state = runtime.thread_slot.read(task.thread_pointer(), &mut LiveHeap);
    }
    pass.hotspot.leaf = LeafRegisters::new(|index| registers.get(index));
    pass.hotspot.start(runtime.thread_state);
    capture.walk.leaves_generated = pass.hotspot.table.addresses[0] == 0;
    DONE
}

#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn hotspot_frame(room: u32) -> u32 {
    let Some(capture) = sample::capture(room) else { return DONE };
    let (walk, pass) = (&mut capture.walk, &mut capture.runtime.jit);
    pass.cursor = walk.cursor;
    let frame = &mut pass.frames[pass.count as usize % MAX_FRAMES];
    let step = pass.hotspot.step(&mut walk.cursor, frame, &mut walk.memory, &mut LiveHeap);
    (frame.place, pass.count) = (walk.depth, pass.count + 1);
    let (address, sp) = (pass.cursor.address(), pass.cursor.sp);
    let frames = capture.user_frames();
    capture.walk.add_frame(frames, address, sp, step)
}

/// After the native walk.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn end_jit_stack(room: u32) -> u32 {
    let Some(capture) = sample::capture(room) else { return DONE };
    let is_v8 = family::of(capture.runtime.tag) == family::V8;
    if is_v8 {
        capture.runtime.jit.cursor = capture.walk.cursor;
        repeat_on(capture, ROUNDS, || v8_frames(room));
    }
    let header = capture.sample.header;
    let Some(process) = maps::process(header.pid) else { return DONE };
    let (count, leaf) = (capture.runtime.jit.count, capture.runtime.jit.generated >> CODE_BITS);
    for depth in 0..WATCHED_FRAMES {
        if depth as u32 >= count {
            break;
        }
        let frame = &capture.runtime.jit.frames[depth];
        let place =
            if is_v8 { mix(frame.kind.into(), if depth == 0 { leaf } else { 0 }) } else { 0 };
        let key = mix(mix(salt_of(&header), frame.identity), place);
        if !capture.runtime.lately.has(key) {
            seen::add(key);
            process.new_code_ns |= 1;
            if is_v8 {
                repeat_on(capture, 1, || v8_witness(room, depth as u32));
            }
        }
    }
    // The agent has to read new code while it is there.
    if process.new_code_ns & 1 == 1 && header.time_ns >= process.new_code_ns + WAKE_SPACING_NS {
        (process.new_code_ns, capture.runtime.urgency) = (header.time_ns & !1, Urgency::Now);
    }
    DONE
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn v8_frames(room: u32) -> u32 {
    repeat(FRAMES_A_ROUND, || match next_native(room) {
        MAY_BE_OF_V8 => v8_frame(room),
        outcome => outcome,
    })
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn next_native(room: u32) -> u32 {
    let Some(capture) = sample::capture(room) else { return DONE };
    let depth = capture.runtime.jit.depth;
    let address = capture.user_frame(depth);
    let (walk, pass) = (&mut capture.walk, &mut capture.runtime.jit);
    pass.depth += 1;
    if depth < walk.depth {
        let sp = |depth: u32| walk.stack_pointers[depth as usize % MAX_USER_FRAMES];
        let next = if depth + 1 < walk.depth { sp(depth + 1) } else { walk.cursor.sp as u32 };
        let callers_sp = pass.leaf.sp.wrapping_add(next.wrapping_sub(pass.leaf.sp as u32).into());
        pass.v8.native =
            v8::Native { address, callers_sp, bytes: next.wrapping_sub(sp(depth)).into() };
        pass.is_in_file = walk.has_table[depth as usize % MAX_USER_FRAMES];
        let is_too_small = pass.is_in_file && !pass.v8.native.has_room_to_interpret();
        return if is_too_small { GO_ON } else { MAY_BE_OF_V8 };
    }
    // By the time that the agent has walked the copy, the functions may have moved.
    let Cursor { sp, bp, .. } = pass.cursor;
    if walk.end != Sample::UNFINISHED || bp < sp {
        return DONE;
    }
    let Some((link, ip)) = walk.memory.words(bp, bp.wrapping_add(8)) else { return DONE };
    let (address, callers_sp) = (pass.cursor.address(), bp.wrapping_add(16));
    pass.v8.native = v8::Native { address, callers_sp, bytes: callers_sp.wrapping_sub(sp) };
    pass.cursor = Cursor::returning(walk.memory.unsigned(ip), callers_sp, link);
    pass.is_in_file = false;
    MAY_BE_OF_V8
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn v8_frame(room: u32) -> u32 {
    let Some(capture) = sample::capture(room) else { return DONE };
    let header = &capture.sample.header;
    let salt = mix(salt_of(header), header.time_ns >> KNOWN_TIME_BITS);
    let Pass {
        v8: walk,
        frames,
        count,
        depth,
        function,
        bytecode,
        offset,
        is_in_file,
        generated,
        known,
        leaf,
        ..
    } = &mut capture.runtime.jit;
    // The code for one bytecode may have a native frame of its own, and so may a prologue.
    let is_innermost = *depth <= 2;
    let slots = walk.native.callers_sp.wrapping_sub(v8::SLOTS_BELOW);
    if !(is_innermost || walk.native.may_be_of_v8())
        || !LiveHeap.read(&mut walk.slots, slots, v8::SLOTS * 8)
    {
        return GO_ON;
    }
    if *is_in_file && !walk.may_be_interpreted() {
        return GO_ON;
    }
    if *count == 0 && !*is_in_file {
        *generated = walk.native.address;
    }
    if is_innermost && !*is_in_file {
        let before = *count;
        for nth in 0..2 {
            let register = (nth == 0).then_some(*function);
            let frame = &mut frames[*count as usize % MAX_FRAMES];
            *count += u32::from(walk.guess(register, frame, &mut LiveHeap));
        }
        if *count != before {
            walk.return_address(
                leaf.link(),
                &mut frames[*count as usize % MAX_FRAMES],
                &mut LiveHeap,
            );
            *count += 1;
        }
    }
    if is_innermost {
        walk.catch_up(*bytecode, *offset);
    }
    if *count as usize >= MAX_FRAMES {
        return DONE;
    }
    let frame = &mut frames[*count as usize % MAX_FRAMES];
    let (key, known) =
        (walk.hash(salt), &mut known[walk.native.callers_sp as usize / 64 % KNOWN_FRAMES]);
    if known.0 == key {
        (*frame, *count) = (known.1, *count + 1);
    } else if walk.native.may_be_of_v8() && walk.frame(frame, &mut LiveHeap) {
        (*known, *count) = ((key, *frame), *count + 1);
    }
    GO_ON
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn v8_witness(room: u32, depth: u32) -> u32 {
    let Some(capture) = sample::capture(room) else { return DONE };
    let Pass { v8: walk, frames, count, .. } = &mut capture.runtime.jit;
    let Frame { object, identity, kind, .. } = frames[depth as usize % WATCHED_FRAMES];
    // A script's top level has no name.
    if kind == v8::kind::FUNCTION && identity as u32 != 0 && (*count as usize) < MAX_FRAMES {
        let check = walk.fingerprint(object, &mut LiveHeap);
        frames[*count as usize % MAX_FRAMES] =
            Frame { object, identity, position: -1, check, place: 0, kind: WITNESS };
        *count += 1;
    }
    GO_ON
}
