mod idioms;
mod registers;
mod rule;
mod search;
mod step;

pub use idioms::{RETURNS_FROM_SIGNAL, ends_stack};
pub use registers::{Cursor, OVERHANG, RED_ZONE, RETURN_BYTES, SavedRegisters};
pub use rule::{Rule, Saved};
pub use search::{ends_with_indirect_call, leave_regular_expression, leave_to_caller_in};
pub use step::step;
