//! The files that targets have mapped, held so that exit, deletion and containers do not matter.

mod pinned;

pub use pinned::{Changed, PinnedFile};
