use std::path::PathBuf;

#[derive(Clone, Debug)]
pub struct Options {
    /// Searched for debug files, before `/usr/lib/debug`.
    pub debug_dirs: Vec<PathBuf>,
    /// Servers that are asked for debug files. There are none unless the user names them.
    pub debuginfod_urls: Vec<String>,
    /// How many bytes of DWARF may be loaded at a time. A file that does not fit gets its
    /// functions' names, but no inlined calls, files or lines.
    pub dwarf_budget: u64,
}

impl Default for Options {
    fn default() -> Self {
        Self { debug_dirs: Vec::new(), debuginfod_urls: Vec::new(), dwarf_budget: 16 << 20 }
    }
}
