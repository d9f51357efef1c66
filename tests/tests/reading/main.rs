//! `report` and `export`, run on made-up batches whose every number is known. None needs root.

mod selection;

use std::fs::File;
use std::path::{Path, PathBuf};

use profiler_proto::Batch;
use profiler_proto::file::Writer;
use tempfile::TempDir;

struct Recording {
    _folder: TempDir,
    path: PathBuf,
}

impl Recording {
    fn of(batches: impl IntoIterator<Item = Batch>) -> Self {
        let folder = TempDir::new().unwrap();
        let path = folder.path().join("recording.pb");
        write_file(&path, batches);
        Self { _folder: folder, path }
    }
}

fn write_file(path: &Path, batches: impl IntoIterator<Item = Batch>) {
    let mut writer = Writer::new(File::create(path).unwrap()).unwrap();
    batches.into_iter().for_each(|batch| writer.write(&batch).unwrap());
}
