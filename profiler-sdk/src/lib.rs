//! Tell phaseprof what your program is doing, and its samples will say so.
//!
//! ```
//! phaseprof::set_process_type("worker");
//! phaseprof::phase("serve");
//! for tenant in 0..3 {
//!     let _activity = phaseprof::activity(phaseprof::name!("request"));
//!     let _value = phaseprof::value("tenant", tenant);
//!     // Samples taken here carry the phase, the activity and the value.
//! }
//! ```
//!
//! No call fails, waits for a profiler or needs one. There is no set-up and no background thread:
//! the calls write to a piece of shared memory, which profilers read. `PHASEPROF_DISABLE=1` in the
//! environment turns every call into nothing.
#![warn(missing_docs)]

mod anchor;
mod c;
mod calls;
mod doorbell;
mod future;
mod guards;
#[cfg(feature = "tracing")]
mod layer;
mod local;
mod name;
mod os;
mod region;
mod slot;
mod span;
#[cfg(feature = "opentelemetry")]
mod span_layer;
mod thread;

pub use calls::*;
pub use future::{Annotated, FutureExt};
pub use guards::*;
#[cfg(feature = "tracing")]
pub use layer::ActivityLayer;
pub use name::{Name, StaticName};
pub use span::{SpanGuard, SpanIds, clear_span, get_span, set_span, span};
#[cfg(feature = "opentelemetry")]
pub use span_layer::SpanLayer;
