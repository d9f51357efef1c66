//! Which frames a reader shows: `--frames` and `--mine`.
//!
//! A frame's name, file and module decide its [`Role`]. A [`Level`] then decides, from the roles in
//! a stack, which of its frames stay. Most readers are given batches whose stacks have been
//! [thinned](Frames::thin). `diff` and the page show several levels at once, and so keep the roles.

mod level;
mod mine;
mod place;
mod python;
pub mod runtimes;
mod scripting;
#[cfg(test)]
mod tests;
mod thinning;
mod v8;

pub use self::level::{Level, OTHER_CODE, Role};
pub use self::mine::Mine;
pub use self::place::Place;

#[derive(Clone, Debug, Default, clap::Args)]
#[command(about = None, long_about = None, next_help_heading = "Frames")]
pub struct Frames {
    /// Which frames to show [default: code in text and on the page; all in JSON and other exports]
    #[arg(long = "frames", value_enum, value_name = "WHICH")]
    pub level: Option<Level>,
    #[command(flatten)]
    pub mine: Mine,
}

impl Frames {
    /// The level that the flags ask for, or else the output's usual one.
    pub fn level_or(&self, usual: Level) -> Level {
        self.level.unwrap_or(if self.mine.has_globs() { Level::Mine } else { usual })
    }

    pub fn or(&self, usual: Level) -> Self {
        Self { level: Some(self.level_or(usual)), mine: self.mine.clone() }
    }
}
