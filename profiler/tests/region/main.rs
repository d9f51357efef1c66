//! The library, in a real process, against the agent's reader.

mod calls;
mod format;
mod limits;
mod noise;
mod processes;
mod puppet;
mod sealed;
mod threads;
