//! Where a reading command's data goes.

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, IsTerminal as _, Write};
use std::os::unix::fs::PermissionsExt as _;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};

use super::Usage;
use super::caller::Caller;

const BUFFER_BYTES: usize = 64 << 10;

/// Gives `produce` the file, or else the standard output. A file is replaced only once all has gone
/// well. A closed pipe is no failure: whoever reads it has seen enough.
pub fn write(
    path: Option<&Path>,
    produce: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<()> {
    write_with_mode(path, 0o666, produce)
}

/// The same for batches. A new file is for its owner alone, since it can describe any process.
pub fn write_recording(
    path: &Path,
    produce: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<()> {
    refuse_terminal(Some(path))?;
    let is_new = path != Path::new("-") && path.symlink_metadata().is_err();
    write_with_mode(Some(path), 0o600, produce)?;
    if let Some(Caller { uid, gid }) = Caller::of_sudo().filter(|_| is_new)
        && let Err(error) = std::os::unix::fs::lchown(path, Some(uid), Some(gid))
    {
        log::warn!("{} stays root's: {error}", path.display());
    }
    Ok(())
}

/// For output that is not text.
pub fn refuse_terminal(path: Option<&Path>) -> Result<(), Usage> {
    match path.is_none_or(|path| path == Path::new("-")) && io::stdout().is_terminal() {
        true => Err(Usage("this output is not text: name a file after -o, or use a pipe".into())),
        false => Ok(()),
    }
}

pub fn refuse_inputs<'a>(
    path: Option<&Path>,
    inputs: impl IntoIterator<Item = &'a PathBuf>,
) -> Result<(), Usage> {
    let Some(output) = path.and_then(|path| path.canonicalize().ok()) else { return Ok(()) };
    if inputs.into_iter().any(|input| input.canonicalize().is_ok_and(|input| input == output)) {
        let advice = "the output is also an input, and would replace it: choose another -o FILE";
        return Err(Usage(advice.into()));
    }
    Ok(())
}

fn write_with_mode(
    path: Option<&Path>,
    mode: u32,
    produce: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<()> {
    let outcome = match path.filter(|path| *path != Path::new("-")) {
        None => buffered(io::stdout().lock(), produce),
        Some(path) => to_file(path, mode, produce),
    };
    let is_closed = |error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe;
    match outcome {
        Err(error) if error.downcast_ref().is_some_and(is_closed) => Ok(()),
        outcome => outcome,
    }
}

fn to_file(
    path: &Path,
    mode: u32,
    produce: impl FnOnce(&mut dyn Write) -> Result<()>,
) -> Result<()> {
    let cannot = || format!("cannot write {}", path.display());
    let existing = fs::symlink_metadata(path).ok();
    // A device, a pipe or a link is written through, not replaced.
    if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
        return buffered(File::create(path).with_context(cannot)?, produce);
    }
    let permissions = existing.map_or(Permissions::from_mode(mode), |it| it.permissions());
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
