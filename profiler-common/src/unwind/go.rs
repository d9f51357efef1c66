//! Where Go's runtime keeps the goroutine that a thread has left for its system stack.
//!
//! A program need not say which Go built it, or that it is Go at all. So the runtime's structs are
//! known by how they point at each other: a `g` is a goroutine or a system stack, and an `m` a thread.

use super::{Memory, OVERHANG, RETURN_BYTES};

// Members of a `g`.
const STACK_LOW: u64 = 0;
const STACK_TOP: u64 = 8;
const OWNER: u64 = 48;
const SAVED_SP: u64 = 56;
const SAVED_IP: u64 = 64;
const SAVED_LINK: u64 = 88;
const SAVED_FRAME_POINTER: u64 = 96;
// Members of an `m`.
const SYSTEM_STACK: u64 = 0;
const SIGNAL_STACK: u64 = 72;
const GOROUTINE: u64 = 184;
/// Before Go 1.25 the saved registers had one more word, which moves the last two of each list above.
const OLD_SHIFT: u64 = 8;
/// The runtime takes an address in one of a thread's first frames for the top of its system stack.
const ABOVE_SYSTEM_TOP: u64 = 1024;
/// A larger one is the C library's, and its bounds may be a guess.
const OWN_SYSTEM_STACK_BYTES: u64 = 16 << 10;

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "bytemuck", derive(bytemuck::Pod, bytemuck::Zeroable))]
pub struct GoThread {
    pub system: GoStack,
    /// The address of the thread's goroutine, or 0 while the scheduler is between two.
    pub goroutine: u64,
    pub stack: GoStack,
    /// Where the goroutine goes on, when the thread comes back to it.
    pub saved_ip: u64,
    pub saved_frame_pointer: u64,
    /// Where calls leave their address in a register: that register, while the stack is being grown.
    pub saved_link: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "bytemuck", derive(bytemuck::Pod, bytemuck::Zeroable))]
pub struct GoStack {
    pub low: u64,
    pub top: u64,
    /// As the thread last left this stack. It may be 0 or old while the thread is on it.
    pub saved_sp: u64,
}

impl GoStack {
    #[inline(always)]
    pub fn contains(&self, address: u64) -> bool {
        self.low <= address && address < self.top
    }

    #[inline(always)]
    fn read(&mut self, g: u64, memory: &mut impl Memory) {
        self.low = member(g, STACK_LOW, memory);
        self.top = member(g, STACK_TOP, memory);
        self.saved_sp = member(g, SAVED_SP, memory);
    }
}

impl GoThread {
    #[inline(always)]
    pub fn is_go(&self) -> bool {
        self.system.top != 0
    }

    /// The top of the stack that `sp` is in, if Go has made that stack. Otherwise `u64::MAX`.
    #[inline(always)]
    pub fn top_above(&self, sp: u64) -> u64 {
        let Self { stack, system, .. } = self;
        if stack.contains(sp) {
            stack.top
        } else if system.contains(sp) && system.top - system.low <= OWN_SYSTEM_STACK_BYTES {
            system.top.wrapping_add(ABOVE_SYSTEM_TOP)
        } else {
            u64::MAX
        }
    }

    /// What to copy of the stack that a walk from `sp` may switch to: its start, and at most `limit`
    /// bytes. They are 0 if there is no such stack.
    #[inline(always)]
    pub fn other_stack(&self, sp: u64, limit: u64) -> (u64, u64) {
        if self.stack.contains(sp) {
            // C may have called Go, from the system stack.
            let start = self.system.saved_sp.wrapping_sub(OVERHANG);
            return (
                start,
                self.system.top.wrapping_add(ABOVE_SYSTEM_TOP).wrapping_sub(start).min(limit),
            );
        }
        if self.goroutine == 0 {
            return (0, 0);
        }
        // A call of the vDSO and a signal leave the goroutine without saving its place.
        let mut start = self.stack.top.wrapping_sub(limit).max(self.stack.low);
        if self.stack.contains(self.stack.saved_sp) {
            start = start.min(self.stack.saved_sp.wrapping_sub(OVERHANG));
        }
        (start, self.stack.top.wrapping_sub(start).min(limit))
    }

    /// Reads the thread that `g` belongs to. `g` may be any number.
    #[inline(always)]
    pub fn read(&mut self, g: u64, memory: &mut impl Memory) {
        (self.system.top, self.goroutine, self.stack.top) = (0, 0, 0);
        let m = member(g, OWNER, memory);
        let Some(system) = owned(m, SYSTEM_STACK, memory) else { return };
        let shift = match owned(m, SIGNAL_STACK, memory) {
            Some(_) => 0,
            None if owned(m, SIGNAL_STACK + OLD_SHIFT, memory).is_some() => OLD_SHIFT,
            None => return,
        };
        self.system.read(system, memory);
        let Some(goroutine) = owned(m, GOROUTINE + shift, memory) else { return };
        self.goroutine = goroutine;
        self.stack.read(goroutine, memory);
        self.saved_ip = member(goroutine, SAVED_IP, memory);
        self.saved_frame_pointer = member(goroutine, SAVED_FRAME_POINTER + shift, memory);
        if RETURN_BYTES == 0 {
            self.saved_link = member(goroutine, SAVED_LINK + shift, memory);
        }
    }
}

/// The `g` that a member of `m` points to, if that points back.
#[inline(always)]
fn owned(m: u64, offset: u64, memory: &mut impl Memory) -> Option<u64> {
    let g = member(m, offset, memory);
    (g != 0 && member(g, OWNER, memory) == m).then_some(g)
}

/// 0 where it cannot be read. A read that faults is slow, so null is not tried.
#[inline(always)]
fn member(object: u64, offset: u64, memory: &mut impl Memory) -> u64 {
    if object == 0 { 0 } else { memory.word(object.wrapping_add(offset)).unwrap_or(0) }
}

#[cfg(test)]
mod tests {
    use super::*;

    const M: u64 = 0x1000;
    const SYSTEM: u64 = 0x2000;
    const SIGNAL: u64 = 0x3000;
    const RUNNING: u64 = 0x4000;

    /// Words by address. The rest is zeros.
    struct Heap<'a>(&'a [(u64, u64)]);

    impl Memory for Heap<'_> {
        fn word(&mut self, address: u64) -> Option<u64> {
            let stacks = [(M, SYSTEM), (SYSTEM + 8, 0x9000), (SYSTEM + 48, M), (SIGNAL + 48, M)];
            let mut words = self.0.iter().chain(&stacks);
            Some(words.find(|(at, _)| *at == address).map_or(0, |(_, word)| *word))
        }

        fn code(&mut self, _: u64) -> Option<u64> {
            None
        }
    }

    fn read(words: &[(u64, u64)]) -> GoThread {
        let mut thread = GoThread::default();
        thread.read(SYSTEM, &mut Heap(words));
        thread
    }

    #[test]
    fn both_layouts_of_the_runtime_are_told_apart() {
        let new = [(M + 72, SIGNAL), (M + 184, RUNNING), (RUNNING + 96, 7), (RUNNING + 48, M)];
        let old = [(M + 80, SIGNAL), (M + 192, RUNNING), (RUNNING + 104, 7), (RUNNING + 48, M)];
        for thread in [read(&new), read(&old)] {
            assert_eq!((thread.goroutine, thread.saved_frame_pointer), (RUNNING, 7));
        }
    }

    #[test]
    fn a_goroutine_that_another_thread_has_taken_is_not_this_ones() {
        let thread = read(&[(M + 72, SIGNAL), (M + 184, RUNNING), (RUNNING + 48, M + 0x800)]);
        assert!(thread.is_go() && thread.goroutine == 0);
    }

    /// Otherwise its system stack would pass for a root.
    #[test]
    fn an_unknown_layout_is_not_taken_for_a_thread_with_no_goroutine() {
        assert!(!read(&[(M + 96, SIGNAL)]).is_go());
    }
}
