//! Why a walk over a user stack ended.

#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum StackEnd {
    /// A true outermost frame: the stack is whole.
    Root,
    /// A kernel thread, or a task in the middle of exit or exec.
    NoUserStack,
    DepthLimit,
    /// The copy of the stack ran out.
    CopyLimit,
    /// The stack's memory could not be read.
    Unreadable,
    /// No table covers the code, and the frame pointer leads nowhere.
    NoFramePointer,
    /// A return address lies in no executable mapping.
    UnknownCode,
    /// The code was replaced after the kernel had been told of it.
    StaleMapping,
    /// The file could not be opened, or has changed.
    FileUnavailable,
    /// The unwind rule is damaged, or needs a register whose value is lost.
    BadRule,
    /// A 32-bit process.
    UnsupportedAbi,
}

impl StackEnd {
    pub const ALL: [Self; 11] = [
        Self::Root,
        Self::NoUserStack,
        Self::DepthLimit,
        Self::CopyLimit,
        Self::Unreadable,
        Self::NoFramePointer,
        Self::UnknownCode,
        Self::StaleMapping,
        Self::FileUnavailable,
        Self::BadRule,
        Self::UnsupportedAbi,
    ];

    /// The name that batches carry.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Root => "root",
            Self::NoUserStack => "no_user_stack",
            Self::DepthLimit => "depth_limit",
            Self::CopyLimit => "copy_limit",
            Self::Unreadable => "unreadable",
            Self::NoFramePointer => "no_frame_pointer",
            Self::UnknownCode => "unknown_code",
            Self::StaleMapping => "stale_mapping",
            Self::FileUnavailable => "file_unavailable",
            Self::BadRule => "bad_rule",
            Self::UnsupportedAbi => "unsupported_abi",
        }
    }
}
