//! The values that pass from stage to stage. Times are nanoseconds of `CLOCK_MONOTONIC`.

mod frame;
mod sample;
mod text;

pub use frame::{Frame, FrameKind, Line, Module, Naming, Stack};
pub use sample::{Annotated, ImageId, ProcessLabel, Sample, Subject, Trigger, Wait};
pub use text::text_of;

pub fn monotonic_ns() -> u64 {
    let now = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}
