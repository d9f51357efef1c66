//! The agent's half of the unwinder: it makes the kernel's tables, and finishes what the kernel
//! could not.

mod copy;
mod debug_frame;
mod evaluate;
mod file_rules;
#[cfg(feature = "fuzz")]
pub mod fuzz;
mod go;
mod implied;
mod pack;
mod pool;
mod questions;
mod rows;
mod rule_cache;
mod tables;
#[cfg(all(test, target_arch = "x86_64"))]
mod tests;
mod walk;

pub use copy::Copied;
pub use file_rules::tables_in;
pub use rule_cache::RuleCache;
pub use tables::{MadeTable, Tables};
pub use walk::{Code, CodeMap, Frames, finish};
