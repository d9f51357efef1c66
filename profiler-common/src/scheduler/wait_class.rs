use super::arch::CALLS;

/// What kind of system call a thread waits in.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WaitClass {
    Other,
    Poll,
    Sleep,
    Lock,
    Read,
    Write,
    Connect,
    Sync,
    Child,
    Signal,
    /// In no system call: nearly always a page fault.
    Fault,
    /// By a signal or a debugger.
    Stopped,
}

impl WaitClass {
    const NAMES: [&str; 12] = [
        "other", "poll", "sleep", "lock", "read", "write", "connect", "sync", "child", "signal",
        "fault", "stopped",
    ];

    pub fn name_of(class: u64) -> &'static str {
        Self::NAMES.get(class as usize).unwrap_or(&Self::NAMES[0])
    }

    /// Whether a thread that waits so, outside any request, has nothing to do.
    #[inline(always)]
    pub fn is_for_work(class: u64) -> bool {
        const CLASSES: u64 = 1 << WaitClass::Poll as u8
            | 1 << WaitClass::Sleep as u8
            | 1 << WaitClass::Child as u8
            | 1 << WaitClass::Signal as u8;
        CLASSES >> (class % 64) & 1 == 1
    }

    /// Whether a wait that another process ends kept the thread from its work.
    #[inline(always)]
    pub fn blocks(class: u64, has_activity: bool) -> bool {
        class != Self::Sleep as u64 && (class != Self::Poll as u64 || has_activity)
    }
}

/// A [`WaitClass`] for each system call's number.
pub const CLASS_OF_CALL: [u8; 512] = {
    let mut table = [WaitClass::Other as u8; 512];
    let mut row = 0;
    while row < CALLS.len() {
        let (class, numbers) = CALLS[row];
        let mut at = 0;
        while at < numbers.len() {
            table[numbers[at]] = class as u8;
            at += 1;
        }
        row += 1;
    }
    table
};
