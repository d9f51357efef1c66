//! Carries a snapshot from the agent to a file, one batch at a time and at the reader's pace.

use std::io::{Read as _, Write};
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use profiler_proto::{MAX_BODY_BYTES, encode_body, file};
use serde::{Deserialize, Serialize};

use super::{Answers, Reply};
use crate::window::Sealed;

#[derive(Serialize, Deserialize)]
enum Part {
    /// An upload body of this length follows.
    Batch { bytes: usize },
    /// Without it, the snapshot was cut short.
    End(Extent),
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Extent {
    pub length: Duration,
    pub samples: u64,
    pub markers: u64,
}

pub fn send(snapshot: &Sealed, reply: &mut Reply) -> Result<()> {
    let length = Duration::from_nanos(snapshot.end_ns() - snapshot.start_ns());
    let (mut extent, mut outcome) = (Extent { length, ..Extent::default() }, Ok(()));
    snapshot.for_each_batch(|batch| {
        if outcome.is_ok() {
            extent.samples += batch.samples_delivered();
            extent.markers += batch.profiles.iter().map(|it| it.markers.len() as u64).sum::<u64>();
            let body = encode_body(&batch);
            drop(batch);
            let part = Part::Batch { bytes: body.len() };
            outcome = reply.send(&part).and_then(|()| Ok(reply.write_all(&body)?));
        }
    });
    outcome.and_then(|()| reply.send(&Part::End(extent)))
}

pub fn receive(answers: &mut Answers, out: &mut dyn Write) -> Result<Extent> {
    let mut part = answers.one()?;
    let mut writer = file::Writer::new(out)?;
    loop {
        let bytes = match part {
            Part::Batch { bytes } => bytes,
            Part::End(extent) => return Ok(extent),
        };
        ensure!(
            bytes <= MAX_BODY_BYTES,
            "the agent sent a batch of {bytes} bytes, which is too large"
        );
        let mut body = vec![0; bytes];
        let cut_short = "the snapshot was cut short: the agent ended, or its reader stalled";
        answers.read_exact(&mut body).context(cut_short)?;
        writer.write_body(&body)?;
        part = answers.one()?;
    }
}
