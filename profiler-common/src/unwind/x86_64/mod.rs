mod idioms;
mod registers;
mod rule;
mod search;
mod step;

pub use idioms::ends_stack;
pub use registers::{Cursor, RED_ZONE, SavedRegisters};
pub use rule::Rule;
pub use search::{ends_with_indirect_call, leave_to_caller_in};
pub use step::step;
