//! The file that a recording goes to.

use std::fs::{self, File};
use std::io::{self, IsTerminal as _};
use std::os::fd::AsFd as _;
use std::os::unix::fs::OpenOptionsExt as _;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use profiler_proto::file::Writer;

use crate::cli::caller::Caller;

/// A file that can be written. Until [`Self::begin`], an earlier recording in it is whole.
pub struct Output {
    path: PathBuf,
    target: Option<Target>,
    is_new: bool,
}

enum Target {
    Earlier(File),
    Started(Writer<File>),
}

impl Output {
    /// `-` is the standard output. A new file is for its owner alone, since it can describe any process.
    pub fn open(path: &Path) -> Result<Self> {
        let mut output = Self { path: path.to_owned(), target: None, is_new: false };
        let file = if path == Path::new("-") {
            ensure!(
                !io::stdout().is_terminal(),
                "a recording is not text: redirect it, or give a file with -o"
            );
            io::stdout().as_fd().try_clone_to_owned().map(File::from)
        } else {
            match File::options().write(true).create_new(true).mode(0o600).open(path) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                    File::options().write(true).open(path)
                }
                created => created.inspect(|_| output.is_new = true),
            }
        };
        let target = file.and_then(|file| match file.metadata()? {
            metadata if metadata.is_file() && metadata.len() > 0 && path != Path::new("-") => {
                Ok(Target::Earlier(file))
            }
            _ => Writer::new(file).map(Target::Started),
        });
        output.target = Some(target.map_err(|error| cannot_write(path, &error))?);
        Ok(output)
    }

    pub fn begin(mut self) -> Result<Writer<File>> {
        let writer = match self.target.take() {
            Some(Target::Started(writer)) => Ok(writer),
            Some(Target::Earlier(file)) => file.set_len(0).and_then(|()| Writer::new(file)),
            None => Err(io::ErrorKind::NotFound.into()),
        };
        let mut writer = writer.map_err(|error| cannot_write(&self.path, &error))?;
        if std::mem::take(&mut self.is_new)
            && let Some(Caller { uid, gid }) = Caller::of_sudo()
            && let Err(error) = std::os::unix::fs::fchown(writer.get_mut(), Some(uid), Some(gid))
        {
            log::warn!("{} stays root's: {error}", self.path.display());
        }
        Ok(writer)
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        if self.is_new {
            let _ = fs::remove_file(&self.path);
        }
    }
}

pub fn cannot_write(path: &Path, error: &io::Error) -> anyhow::Error {
    anyhow!("cannot write {}: {error}: choose another place with -o", path.display())
}
