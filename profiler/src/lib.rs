//! The agent: one module for each stage that a sample passes. `docs/architecture.md` follows one.
//!
//! What is public is for the program itself, the region's tests and the examples.

mod agent;
mod annotations;
pub mod cli;
mod config;
mod control;
mod delivery;
mod files;
#[cfg(feature = "fuzz")]
pub mod fuzz;
pub mod kernel;
pub mod model;
mod monitor;
mod names;
pub mod pipeline;
mod processes;
pub mod region;
pub mod selection;
mod session;
mod signals;
pub mod unwind;
mod uprobes;
pub mod window;
