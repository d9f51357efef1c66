//! Where a reading command's data goes.

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt as _;
use std::path::Path;

use anyhow::{Context as _, Result};

const BUFFER_BYTES: usize = 64 << 10;

/// Gives `produce` the file, or else the standard output. A file is replaced only once all has gone
/// well. A closed pipe is no failure: whoever reads it has seen enough.
pub fn write(
    path: Option<&Path>,
    produce: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<()> {
    let outcome = match path.filter(|path| *path != Path::new("-")) {
        None => buffered(io::stdout().lock(), produce),
        Some(path) => to_file(path, produce),
    };
    let is_closed = |error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe;
    match outcome {
        Err(error) if error.downcast_ref().is_some_and(is_closed) => Ok(()),
        outcome => outcome,
    }
}

fn to_file(path: &Path, produce: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let cannot = || format!("cannot write {}", path.display());
    let existing = fs::symlink_metadata(path).ok();
    // A device, a pipe or a link is written through, not replaced.
    if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
        return buffered(File::create(path).with_context(cannot)?, produce);
    }
    let permissions = existing.map_or(Permissions::from_mode(0o666), |it| it.permissions());
    let create = |path: &Path| {
        use std::os::unix::fs::OpenOptionsExt as _;
        File::options().write(true).create_new(true).mode(permissions.mode()).open(path)
    };
    let folder = path.parent().unwrap_or(Path::new("."));
    let mut file = tempfile::Builder::new().make_in(folder, create).with_context(cannot)?;
    buffered(file.as_file_mut(), produce)?;
    file.persist(path).map(drop).map_err(|failure| failure.error).with_context(cannot)
}

fn buffered(out: impl Write, produce: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let mut out = BufWriter::with_capacity(BUFFER_BYTES, out);
    let outcome = produce(&mut out).and_then(|()| Ok(out.flush()?));
    // Failures to read have been given words already, so a bare one is the output's.
    outcome.map_err(|error| match error.chain().next() {
        Some(first) if first.is::<io::Error>() => error.context("cannot write the output"),
        _ => error,
    })
}
