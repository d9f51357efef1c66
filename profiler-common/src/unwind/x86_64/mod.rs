mod idioms;
mod registers;
mod rule;
mod step;

pub use registers::{Cursor, SavedRegisters};
pub use rule::Rule;
pub use step::step;
