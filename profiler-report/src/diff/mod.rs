//! What changed between two selections of samples, and whether it is beyond sampling noise.

mod blame;
mod comparison;
mod gate;
mod matching;
mod noise;
mod sides;
#[cfg(test)]
mod tests;
mod text;

pub use blame::Blame;
pub use comparison::{Diff, FunctionChange, Scale, SideSummary, Unscalable};
pub use gate::{Gate, Limit};
pub use matching::{stable_function, stable_module};
pub use noise::Change;
pub use sides::{Exposure, Function, Side, Sides};
pub use text::write_text;
