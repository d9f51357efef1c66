//! The batch schema, and reading and writing batches.
//!
//! A writer fills [`Tables`] and encodes annotations with a [`ChangeEncoder`]. A batch leaves as an
//! upload body ([`encode_body`]) or in a [`file`]. One that comes back from either has been
//! [validated](Batch::validate), so its indexes can be used as they are.
#![forbid(unsafe_code)]

mod annotations;
pub mod anonymous;
mod batch;
mod body;
pub mod example;
pub mod file;
mod footprint;
mod kinds;
mod quick;
mod request;
mod spare;
mod tables;
mod validate;

mod schema {
    include!(concat!(env!("OUT_DIR"), "/phaseprof.v1.rs"));
}

pub use annotations::{AnnotatedSample, Annotations, ChangeEncoder, Samples};
pub use body::{BodyError, MAX_BODY_BYTES, MAX_ENCODED_BYTES, MAX_MEMORY_BYTES};
pub use body::{decode_body, encode_body};
pub use request::{IDLE, rough_ns};
pub use schema::*;
pub use spare::Spare;
pub use tables::{Numbered, Tables};

/// The value of [`Batch::version`] that this crate writes, and the highest that it reads.
pub const BATCH_VERSION: u32 = 1;
