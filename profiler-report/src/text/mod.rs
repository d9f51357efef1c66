//! The report as text for a terminal. It is short: a section with nothing to say is left out.

mod advice;
mod chain;
mod escape;
mod memory;
mod names;
mod numbers;
mod overview;
mod sections;
mod source;
mod table;
mod tree;
mod waits;

use std::io::{self, Write};

use console::Term;

pub use self::escape::printable;
pub(crate) use self::names::{brief, collapsed};
pub use self::numbers::{bytes, counted, duration, percent};
pub use self::source::write_source;
use self::table::Page;
use crate::Summary;
use crate::frames::Mine;

#[derive(Clone, Debug)]
pub struct Options {
    /// How many rows a table has.
    pub top: usize,
    /// Gives every call of the tree a line, down to a thousandth of the time.
    pub full_tree: bool,
    /// Shows the table of groups even if there is only one.
    pub always_groups: bool,
    /// Shows the waits of threads that had nothing to do.
    pub idle: bool,
    /// The terminal's columns. With none, names are never cut.
    pub width: Option<usize>,
    pub color: bool,
    /// The functions that stay where a stack is cut to fit.
    pub mine: Mine,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            top: 10,
            full_tree: false,
            always_groups: false,
            idle: false,
            width: None,
            color: false,
            mine: Mine::default(),
        }
    }
}

impl Options {
    pub fn for_stdout() -> Self {
        let (terminal, color) = (Term::stdout(), console::colors_enabled());
        let size = terminal.size_checked().filter(|_| terminal.is_term());
        Self { width: size.map(|(_, columns)| columns.into()), color, ..Self::default() }
    }
}

pub fn write(summary: &Summary, options: &Options, out: &mut dyn Write) -> io::Result<()> {
    let page = &mut Page { out, options };
    if summary.memory_kind().is_some() {
        return memory::write(page, summary);
    }
    advice::write(page, summary)?;
    overview::write(page, summary)?;
    // A question about requests is one about their waits as much as about their CPU time.
    let is_of_requests = summary.wall_time().is_some();
    if is_of_requests {
        waits::wall_time(page, summary)?;
        waits::write(page, summary)?;
    }
    sections::groups(page, summary)?;
    sections::runtime_threads(page, summary)?;
    sections::functions(page, summary)?;
    tree::write(page, summary)?;
    sections::phases(page, summary)?;
    sections::markers(page, summary)?;
    if !is_of_requests {
        waits::write(page, summary)?;
    }
    sections::counters(page, summary)?;
    memory::mention(page, summary)
}
