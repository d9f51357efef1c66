//! `report` and `export`, run on made-up batches whose every number is known. None needs root.

mod bad_input;
mod mutation;
mod selection;
mod text;
mod versions;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;

use profiler_proto::Batch;
use profiler_proto::file::Writer;
use profiler_tests::phaseprof;
use tempfile::TempDir;

struct Recording {
    folder: TempDir,
    path: PathBuf,
}

impl Recording {
    fn of(batches: impl IntoIterator<Item = Batch>) -> Self {
        let folder = TempDir::new().unwrap();
        let path = folder.path().join("recording.pb");
        write_file(&path, batches);
        Self { folder, path }
    }

    /// The words of `arguments`, then this recording.
    fn command(&self, arguments: &str) -> Command {
        let mut command = phaseprof();
        command.args(arguments.split_whitespace()).arg(&self.path);
        command
    }
}

fn write_file(path: &Path, batches: impl IntoIterator<Item = Batch>) {
    let mut writer = Writer::new(File::create(path).unwrap()).unwrap();
    batches.into_iter().for_each(|batch| writer.write(&batch).unwrap());
}
