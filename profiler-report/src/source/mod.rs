//! A function's time by line, and the text of those lines.

mod excerpt;
mod files;
mod json;
mod lines;
mod maps;

pub use self::excerpt::Listing;
pub use self::files::{Folders, Problem, SourceText};
pub use self::lines::{FunctionLines, LineTime, LineTimes};
pub use self::maps::SourceMaps;
