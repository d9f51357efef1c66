//! The values that pass from stage to stage. Times are nanoseconds of `CLOCK_MONOTONIC`.

mod frame;
mod process;
mod request;
mod sample;
mod script;
mod surroundings;
mod text;

pub use frame::{Frame, FrameKind, Line, Module, Naming, Stack};
pub use process::{CodeMapping, Facts, cmdline_of};
pub use request::{Request, TASK_PREFIX};
pub use sample::{
    Annotated, Aside, Detail, ImageId, Origin, ProcessLabel, Sample, SampleKind, Subject, Trigger,
    Wait,
};
pub use script::{file_name, is_interpreter, script_of};
pub use surroundings::{
    Attributes, MAX_ATTRIBUTES, Placement, Pod, PodDetails, Variables, check_attribute,
};
pub use text::{hex, text_of};

pub fn monotonic_ns() -> u64 {
    let now = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

/// The monotonic time of a wall-clock time such as a file's, or 0 if that was before the boot.
pub fn monotonic_of_unix(seconds: i64, nanoseconds: i64) -> u64 {
    let now = rustix::time::clock_gettime(rustix::time::ClockId::Realtime);
    let ago = (i128::from(now.tv_sec) - i128::from(seconds)) * 1_000_000_000
        + i128::from(now.tv_nsec - nanoseconds);
    (i128::from(monotonic_ns()) - ago).clamp(0, i64::MAX.into()) as u64
}
