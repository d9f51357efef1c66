//! Where a process keeps the ids and labels of the request that a thread works on, other than in
//! its region.

pub const MAX_LABELS: usize = 16;
/// Of a label's key, and of its value.
pub const MAX_TEXT: usize = 128;

/// The bytes of a trace id and then of a span id, in the W3C's order. Zeros are none.
pub type SpanBytes = [u64; 3];

/// The values of [`Source::kind`].
pub mod source {
    pub const NONE: u16 = 0;
    /// OpenTelemetry's thread context, in a variable at `offset` from the thread pointer.
    pub const LOCAL: u16 = 1;
    /// The same, at `offset` in a block that glibc's loader, or musl's, has allocated for the thread.
    pub const IN_BLOCK: u16 = 2;
    pub const IN_MUSL_BLOCK: u16 = 3;
    /// A goroutine's labels, at `offset` in its `g` unless that is 0: a map, and from Go 1.24 a list.
    pub const GO_MAP: u16 = 4;
    pub const GO_LIST: u16 = 5;
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "bytemuck", derive(bytemuck::Pod, bytemuck::Zeroable))]
pub struct Source {
    pub kind: u16,
    /// Where a `g` has the address that its goroutine was started from, or 0 if that is not wanted.
    pub creator: u16,
    pub offset: i32,
    /// Where the thread's list of blocks has that block's address.
    pub block_entry: u64,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "bytemuck", derive(bytemuck::Pod, bytemuck::Zeroable))]
pub struct Label {
    pub key: Text,
    pub value: Text,
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "bytemuck", derive(bytemuck::Pod, bytemuck::Zeroable))]
pub struct Text {
    /// Before it was cut to fit.
    pub len: u64,
    pub bytes: [u8; MAX_TEXT],
}
