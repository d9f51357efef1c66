mod compact;
mod go;
mod implied;
mod registers;

pub use compact::compact;
pub use go::go_rules;
pub use implied::implied_rules;
pub use registers::Registers;
