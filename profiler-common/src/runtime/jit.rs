//! What a sample says of a JIT's frames.
//!
//! Their names, lines and inlined calls are too much for the kernel to read, so the agent reads them a
//! moment later. By then the code may have been freed or moved, and other code may lie in its place.
//! So each frame carries an identity, which the agent must find again in what it reads.

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "bytemuck", derive(bytemuck::Pod, bytemuck::Zeroable))]
pub struct Frame {
    /// Where the agent begins to read.
    pub object: u64,
    pub identity: u64,
    /// How far it has got, or -1.
    pub position: i32,
    /// Tells its machine code from any other that was or will be in the same place.
    pub check: u32,
    /// Which native frame it is of.
    pub place: u32,
    /// Each runtime has its own.
    pub kind: u32,
}

/// A [`Frame::kind`] for what is no frame, but comes after them. A dead function can keep its identity
/// while its name's place is given to another name. So `check` tells of a new function's name.
pub const WITNESS: u32 = u32::MAX;

/// The least time between two wake-ups of the agent for one process's new code.
pub const WAKE_SPACING_NS: u64 = 8_000_000;
