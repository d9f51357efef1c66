//! Writes and uploads a recording's batches as they come.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::sync::mpsc::{self, Receiver};

use profiler_proto::Batch;
use profiler_proto::file::Writer;

use crate::delivery::Uploader;

/// Batches that may wait for a slow receiver. Further ones are in the file alone.
const UPLOAD_QUEUE: usize = 64;

#[derive(Default)]
pub struct Kept {
    pub bytes: u64,
    pub batches: u64,
    pub lost: BTreeMap<String, u64>,
    pub write_error: Option<io::Error>,
    pub uploaded: u64,
    pub upload_error: Option<anyhow::Error>,
}

/// Returns when the batches end, or the file can take no more.
pub fn keep(
    batches: Receiver<Batch>,
    mut writer: Writer<File>,
    uploader: Option<Uploader>,
) -> Kept {
    let mut kept = Kept::default();
    let (upload, uploads) = mpsc::sync_channel::<Batch>(UPLOAD_QUEUE);
    let (uploaded, upload_error) = (&mut kept.uploaded, &mut kept.upload_error);
    std::thread::scope(|scope| {
        if let Some(uploader) = uploader {
            scope.spawn(move || {
                for batch in &uploads {
                    match uploader.send(&batch) {
                        Ok(()) => *uploaded += 1,
                        Err(error) => {
                            *upload_error = Some(error);
                            // Each of these would take as long to fail, and hold up the end.
                            uploads.try_iter().for_each(drop);
                        }
                    }
                }
            });
        } else {
            drop(uploads);
        }
        for batch in batches {
            if let Err(error) = writer.write(&batch) {
                kept.write_error = Some(error);
                break;
            }
            for loss in batch.lost.iter().chain(batch.memory_losses()) {
                *kept.lost.entry(loss.reason.clone()).or_default() += loss.count;
            }
            kept.batches += 1;
            let _ = upload.try_send(batch);
        }
        drop(upload);
    });
    Kept { bytes: writer.bytes_written(), ..kept }
}
