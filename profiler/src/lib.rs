//! The agent: one module for each stage that a sample passes. `docs/architecture.md` follows one.

pub mod agent;

pub mod cli;

pub mod annotations;

pub mod window;

pub mod files;

pub mod model;

pub mod names;

pub mod config;

pub mod control;

pub mod delivery;

pub mod selection;

pub mod kernel;

pub mod monitor;

pub mod region;

pub mod uprobes;

pub mod unwind;

pub mod processes;

pub mod pipeline;

pub mod session;
