//! Where the parts lie that only the agent reads. Offsets are in bytes, and every field is a `u64`.
//!
//! ```text
//! 0                 process state, then the fields below
//! DIRECTORY_OFFSET  directory and thread slots     (state.rs)
//! PHASES            (name, time) in the order reached
//! LOG               markers and backward annotations (log.rs)
//! NAMES             the text of each name            (names.rs)
//! ```

use super::state::{MAX_ACTIVITIES, MAX_VALUES, ProcessState, STATE_END};
use super::{log, names};

/// The smallest that a page can be. The layout is the same with larger ones.
pub const PAGE: usize = 4096;
pub const WORD: usize = size_of::<u64>();

pub const MAX_PHASES: usize = 256;
pub const MAX_ATTRIBUTES: usize = 64;

/// The name of the type that the process has declared.
pub const PROCESS_TYPE: usize = 512;
/// A counter for each [`Misuse`], with room for more kinds.
pub const MISUSE: usize = 576;
/// How many log records have been given a number. It has its cache lines to itself.
pub const LOG_HEAD: usize = 768;
/// A word for each of the process's activities and values, through which writers share the entry.
pub const ACTIVITY_CLAIMS: usize = 896;
pub const VALUE_CLAIMS: usize = ACTIVITY_CLAIMS + MAX_ACTIVITIES * WORD;
/// Pairs of names: key and value. A pair whose value is 0 is still being written.
pub const ATTRIBUTES: usize = 2048;
pub const PHASES: usize = STATE_END;
pub const LOG: usize = PHASES + MAX_PHASES * 2 * WORD;
pub const NAMES: usize = LOG + log::CAPACITY * log::RECORD_WORDS * WORD;
/// The size of the file.
pub const SIZE: usize = NAMES + names::WORDS * WORD;

const _: () = {
    assert!(size_of::<ProcessState>() <= PROCESS_TYPE);
    assert!(MISUSE + Misuse::ALL.len() * WORD <= LOG_HEAD);
    assert!(VALUE_CLAIMS + MAX_VALUES * WORD <= ATTRIBUTES);
    assert!(ATTRIBUTES + MAX_ATTRIBUTES * 2 * WORD <= PAGE);
    assert!(LOG.is_multiple_of(PAGE) && NAMES.is_multiple_of(PAGE) && SIZE.is_multiple_of(PAGE));
};

/// A call that the library ignored, or could follow only in part.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Misuse {
    UnmatchedEnd,
    ActivityLimit,
    ValueLimit,
    PhaseLimit,
    AttributeLimit,
    NameLimit,
    ThreadLimit,
    TextCut,
    /// A null or empty string, the name 0, or an interval that ends before it starts.
    BadArgument,
}

impl Misuse {
    pub const ALL: [Self; 9] = [
        Self::UnmatchedEnd,
        Self::ActivityLimit,
        Self::ValueLimit,
        Self::PhaseLimit,
        Self::AttributeLimit,
        Self::NameLimit,
        Self::ThreadLimit,
        Self::TextCut,
        Self::BadArgument,
    ];

    pub const fn offset(self) -> usize {
        MISUSE + self as usize * WORD
    }

    pub const fn name(self) -> &'static str {
        match self {
            Self::UnmatchedEnd => "unmatched_end",
            Self::ActivityLimit => "activity_limit",
            Self::ValueLimit => "value_limit",
            Self::PhaseLimit => "phase_limit",
            Self::AttributeLimit => "attribute_limit",
            Self::NameLimit => "name_limit",
            Self::ThreadLimit => "thread_limit",
            Self::TextCut => "text_cut",
            Self::BadArgument => "bad_argument",
        }
    }
}
