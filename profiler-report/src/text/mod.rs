//! The report as text for a terminal.

mod escape;

pub use escape::printable;
