//! Guesses where a command's allocator will be, before it runs.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use crate::host::proc_fs::MapsFile;
use crate::model::text_of;

/// The program, what is preloaded, and the C library. Any other is found once it has been mapped.
pub fn likely_allocators(program: &OsStr) -> Vec<PathBuf> {
    let search_path = std::env::var_os("PATH").unwrap_or_default();
    let on_path =
        std::env::split_paths(&search_path).map(|it| it.join(program)).find(|it| it.is_file());
    let is_name = Path::new(program).components().count() == 1;
    let program = if is_name { on_path } else { Some(program.into()) };
    let preloaded = std::env::var("LD_PRELOAD").unwrap_or_default();
    let own = MapsFile::of(std::process::id());
    let paths = own.iter().flat_map(MapsFile::lines).map(|line| text_of(line.path));
    let libc = paths.filter(|path| path.contains("/libc.so") || path.contains("/libc-")).take(1);
    let libraries = preloaded.split([' ', ':']).map(str::to_owned).chain(libc);
    program.into_iter().chain(libraries.map(PathBuf::from)).collect()
}
