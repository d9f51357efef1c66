//! The agent: one module for each stage that a sample passes. `docs/architecture.md` follows one.
//!
//! What is public is for the program itself, the region's tests and the examples.

mod agenda;
mod agent;
mod arch;
mod books;
pub mod cli;
mod config;
pub mod context;
mod control;
mod delivery;
mod discovery;
#[cfg(feature = "fuzz")]
pub mod fuzz;
pub mod host;
pub mod kernel;
mod kubernetes;
pub mod labels;
mod memory;
pub mod model;
mod names;
pub mod pipeline;
mod processes;
mod runtimes;
mod session;
mod signals;
pub mod stacks;
mod stalls;
mod usage;
pub mod window;
pub mod workers;
