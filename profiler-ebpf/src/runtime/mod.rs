//! Collects an interpreter's frames after the native walk, and a JIT's in [`jit`].

mod describe;
pub mod interpreters;
pub mod jit;
mod seen;

use aya_ebpf::btf_maps::LruHashMap;
use aya_ebpf::helpers::{bpf_get_current_uid_gid, generated as sys};
use aya_ebpf::macros::btf_map;
use profiler_common::allowance::NEW_THREADS;
use profiler_common::control::{MAX_PROGRAMS, Plan, Process, YOUNG_NS};
use profiler_common::record::{Header, MAX_USER_FRAMES, RuntimeStack};
use profiler_common::runtime::{
    Frame, Gap, Heap, MAX_FRAMES, Parts, Span, Table, ThreadSlot, family, mix,
};
use profiler_common::settings::Field;

pub use self::describe::Description;
use crate::maps::{self, Urgency, at_most};
use crate::repeat::{DONE, GO_ON, repeat};
use crate::task::{Mm, Task, probe_member};
use crate::{sample, user};

const FRAMES_A_ROUND: usize = 32;
/// For this long after its youth, a process whose plan has no table goes by its program's.
const BY_PROGRAM_NS: u64 = 4 * YOUNG_NS;

/// By [`Process::program`]. The agent writes it.
#[btf_map]
static RUNTIMES: LruHashMap<u64, Table, MAX_PROGRAMS> = LruHashMap::new();

/// The runtime's part of a sample, at its longest.
#[repr(C)]
pub struct Section {
    stack: RuntimeStack,
    frames: [Frame; MAX_FRAMES],
    /// A JIT's frames are larger.
    room: [u8; jit::MAX_BYTES - size_of::<[Frame; MAX_FRAMES]>()],
    stack_pointers: [u32; MAX_USER_FRAMES],
}

#[repr(C)]
pub struct Pass {
    /// These two are those of the table that was taken. The tag is 0 if none was.
    pub tag: u16,
    thread_slot: ThreadSlot,
    thread_state: u64,
    lately: seen::Lately,
    /// A part of a description that could not be read.
    unread: Span,
    parts: Parts,
    /// How much of the section is filled.
    pub len: usize,
    pub urgency: Urgency,
    walks: interpreters::Walks,
    /// It is last since it is long, and a sample pays for each page that it touches.
    jit: jit::Pass,
}

struct LiveHeap;

impl Heap for LiveHeap {
    #[inline(always)]
    fn read<const N: usize>(&mut self, to: &mut [u64; N], address: u64, len: usize) -> bool {
        // SAFETY: the length is at most the buffer's.
        unsafe { user::read_bytes(to.as_mut_ptr().cast(), at_most(len, N * 8), address) }
    }

    #[inline(always)]
    fn word(&mut self, address: u64) -> u64 {
        user::word(address)
    }

    #[inline(always)]
    fn text_len<const N: usize>(&mut self, room: &mut [u64; N], address: u64) -> u64 {
        // SAFETY: the length is the buffer's.
        let len = unsafe {
            sys::bpf_probe_read_user_str(room.as_mut_ptr().cast(), N as u32 * 8, address as _)
        };
        (len - 1).max(0) as u64
    }
}

/// Tells one image from any other. Its own number does not: the processes that were there before the agent
/// have theirs from a clock that is too coarse for a pool's workers.
#[inline(always)]
fn salt_of(header: &Header) -> u64 {
    mix(header.image, header.pid.into())
}

/// For [`Process::program`].
#[inline(always)]
pub fn program_of(mm: Mm) -> u64 {
    let inode: u64 = probe_member(mm.address(Field::MmProgram), Field::FileInode);
    let mut hash = u64::from(bpf_get_current_uid_gid() as u32);
    hash = mix(hash, probe_member(inode, Field::InodeFileSystem));
    hash = mix(hash, probe_member(inode, Field::InodeNumber));
    mix(hash, probe_member(inode, Field::InodeSize))
}

impl Pass {
    /// Says whether the process has a runtime.
    #[inline(always)]
    pub fn take_table(&mut self, process: &Process, plan: Option<&Plan>, now: u64) -> bool {
        self.tag = 0;
        let table = match plan {
            Some(plan) if plan.runtime.tag != 0 => &raw const plan.runtime,
            _ if now >= process.provisional_until_ns + BY_PROGRAM_NS => return false,
            _ => match RUNTIMES.get_ptr(process.program) {
                Some(table) => table,
                None => return false,
            },
        };
        // SAFETY: it is a map's value, and any bits are a table.
        (self.tag, self.thread_slot) = unsafe { ((*table).tag, (*table).thread_slot) };
        let to = match family::of(self.tag) {
            family::HOTSPOT => &raw mut self.jit.hotspot.table,
            family::V8 => &raw mut self.jit.v8.table,
            _ => match self.walks.table(self.tag) {
                Some(table) => table,
                None => return false,
            },
        };
        // SAFETY: both places hold a table.
        unsafe { copy(to.cast(), size_of::<Table>(), table.cast()) };
        true
    }

    #[inline(always)]
    pub fn is_jit(&self) -> bool {
        family::is_jit(self.tag)
    }

    #[inline(always)]
    pub fn is_in_hotspot(&self, address: u64) -> bool {
        family::of(self.tag) == family::HOTSPOT && self.jit.hotspot.holds(address)
    }
}

/// # Safety
/// `to` must have room for `len` bytes, which the verifier checks too.
#[inline(always)]
unsafe fn copy(to: *mut u8, len: usize, from: *const u8) {
    // SAFETY: as the caller promises.
    unsafe { sys::bpf_probe_read_kernel(to.cast(), len as u32, from.cast()) };
}

/// Fills the section that follows the user's frames. The table has been taken.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn begin_runtime_stack(room: u32) -> u32 {
    let Some(capture) = sample::capture(room) else { return DONE };
    let (header, tid) = (&capture.sample.header, capture.sample.tid);
    let (pid, image, now) = (header.pid, header.image, header.time_ns);
    let generated = capture.walk.generated;
    let (pass, Section { stack, .. }) = capture.runtime_parts();
    stack.thread_pointer = Task::current().thread_pointer();
    (stack.thread_state, stack.generated, pass.unread.len) = (pass.thread_state, generated, 0);
    (stack.tag, stack.thread_slot) = (pass.tag, pass.thread_slot);
    (stack.frames, stack.stack_pointers, stack.gap) = (0, 0, Gap::None as u32);

    // The agent has to ask for a thread's name while the thread is there.
    pass.urgency = Urgency::NextRound;
    let thread = mix(image, tid.into());
    if stack.thread_state != 0
        && family::names_threads(pass.tag)
        && tid != pid
        && !pass.lately.has(thread)
    {
        seen::add(thread);
        if let Some(process) = maps::process(pid)
            && NEW_THREADS.admits(&mut process.threads_paid_until_ns, now, 1)
        {
            pass.urgency = Urgency::Now;
        }
    }
    DONE
}

pub const ROUNDS: usize = MAX_FRAMES / FRAMES_A_ROUND;

#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn runtime_frames(room: u32) -> u32 {
    repeat(FRAMES_A_ROUND, || runtime_frame(room))
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn runtime_frame(room: u32) -> u32 {
    let Some(capture) = sample::capture(room) else { return DONE };
    let tag = capture.runtime.tag;
    match interpreters::step(room, tag) {
        GO_ON => describe::function(room, tag),
        interpreters::AGAIN => {}
        _ => return DONE,
    }
    GO_ON
}

#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn end_runtime_stack(room: u32) -> u32 {
    let Some(capture) = sample::capture(room) else { return DONE };
    let (native, depth) = (capture.walk.stack_pointers.as_ptr(), capture.walk.depth as usize);
    let (pass, section) = capture.runtime_parts();
    let stack = &mut section.stack;
    let frames_len = if pass.is_jit() {
        stack.unread.len = 0;
        pass.jit.copy_frames(stack, section.frames.as_mut_ptr().cast())
    } else {
        let (unread, is_at_end) = pass.walks.unread(pass.tag);
        stack.unread = if pass.unread.len == 0 { unread } else { pass.unread };
        if !is_at_end && stack.gap != Gap::Unreadable as u32 {
            stack.gap = Gap::DepthLimit as u32;
        }
        usize::from(stack.frames) * size_of::<Frame>()
    };
    let frames_len = at_most(frames_len, jit::MAX_BYTES);
    stack.stack_pointers *= depth as u32;
    let len = at_most((stack.stack_pointers as usize * 4).next_multiple_of(8), MAX_USER_FRAMES * 4);
    // SAFETY: the section has room for every stack pointer after the last frame.
    unsafe { copy(section.frames.as_mut_ptr().cast::<u8>().add(frames_len), len, native.cast()) };
    pass.len = size_of::<RuntimeStack>() + frames_len + len;
    DONE
}
