//! What the kernel's events and `/proc` both say of a process.

use super::text_of;

/// What rules can see of a process.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Facts {
    /// The resolved file.
    pub exe: String,
    /// The arguments or the rewritten title, as [`cmdline_of`] gives them.
    pub cmdline: String,
    /// What an interpreter runs. It stays when the title is rewritten.
    pub script: Option<String>,
    pub comm: String,
    pub cgroup: String,
    pub uid: u32,
}

impl Facts {
    /// A program that was upgraded while it ran is still the same program.
    pub fn program(&self) -> &str {
        self.exe.strip_suffix(" (deleted)").unwrap_or(&self.exe)
    }
}

/// Joins NUL-separated arguments by spaces, and trims the padding of a rewritten title.
pub fn cmdline_of(arguments: &[u8]) -> String {
    text_of(arguments).replace('\0', " ").trim().to_owned()
}

/// A range that was mapped executable, or made so.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CodeMapping {
    pub start: u64,
    pub end: u64,
    pub offset: u64,
    /// Any one encoding of major and minor. It is only compared with other mappings'.
    pub device: u64,
    /// 0 for anonymous memory and the vDSO.
    pub inode: u64,
    pub path: Vec<u8>,
    /// It is other memory, which was found to hold a copy of this file's code.
    pub is_moved: bool,
}

impl CodeMapping {
    /// Whether it is of a file that has no path: a memory file, or one that was deleted.
    pub fn is_scratch(&self) -> bool {
        self.plain_path().len() < self.path.len()
    }

    /// Without the kernel's mark of a deleted file.
    pub fn plain_path(&self) -> &[u8] {
        self.path.strip_suffix(b" (deleted)").unwrap_or(&self.path)
    }
}
