//! The batch schema, and reading and writing batches.
#![forbid(unsafe_code)]

mod schema {
    include!(concat!(env!("OUT_DIR"), "/phaseprof.v1.rs"));
}

pub use schema::*;

/// The value of [`Batch::version`] that this crate writes, and the highest that it reads.
pub const BATCH_VERSION: u32 = 1;
