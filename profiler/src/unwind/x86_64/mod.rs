mod compact;
mod implied;
mod registers;

pub use compact::compact;
pub use implied::implied_rules;
pub use registers::Registers;
