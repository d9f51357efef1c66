use std::path::PathBuf;
use std::sync::Arc;

use crate::kernel::SymbolLookup;

#[derive(Clone, Debug)]
pub struct Options {
    /// Searched for debug files, before `/usr/lib/debug`.
    pub debug_dirs: Vec<PathBuf>,
    /// Servers that are asked for debug files. There are none unless the user names them.
    pub debuginfod_urls: Vec<String>,
    /// How many bytes of DWARF may be loaded for one file, and by default for all. A file that does not fit gets its
    /// functions' names, but no inlined calls, files or lines.
    pub dwarf_budget: u64,
    /// If it is set, all files together may have this much. When they need more, they take turns only so
    /// often, and meanwhile get their functions' names alone.
    pub shared_dwarf_budget: Option<u64>,
    /// Without it, the kernel's frames are named from its list of symbols.
    pub kernel_lookup: Option<Arc<SymbolLookup>>,
}

impl Options {
    /// A recording is brief, and someone waits for its detail. The always-on agent must stay small.
    pub const RECORDING_DWARF_BUDGET: u64 = 256 << 20;

    pub fn for_recording() -> Self {
        Self {
            dwarf_budget: Self::RECORDING_DWARF_BUDGET,
            shared_dwarf_budget: None,
            ..Self::default()
        }
    }
}

impl Default for Options {
    fn default() -> Self {
        Self {
            debug_dirs: Vec::new(),
            debuginfod_urls: Vec::new(),
            dwarf_budget: 16 << 20,
            shared_dwarf_budget: Some(48 << 20),
            kernel_lookup: None,
        }
    }
}
