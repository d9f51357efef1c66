//! One batch as bytes: its protobuf encoding, compressed with zstd.

use std::io::Read as _;

use prost::Message as _;

use crate::{BATCH_VERSION, Batch, Spare, footprint};

/// The most that a body may take, compressed.
pub const MAX_BODY_BYTES: usize = 32 << 20;
/// The most that a batch's protobuf encoding may take.
pub const MAX_ENCODED_BYTES: usize = 64 << 20;
/// The most that a decoded batch may take. Two bytes of protobuf can become 200 in memory.
pub const MAX_MEMORY_BYTES: usize = 512 << 20;

const COMPRESSION_LEVEL: i32 = 3;

#[derive(Debug, thiserror::Error)]
pub enum BodyError {
    #[error("the batch takes more than {} MiB {form}", limit >> 20)]
    TooLarge { form: &'static str, limit: usize },
    #[error("the batch is not valid zstd: {0}")]
    Compression(std::io::Error),
    #[error("the batch is not valid protobuf: {0}")]
    Protobuf(#[from] prost::DecodeError),
    #[error(
        "the batch is of version {0}, and this phaseprof reads up to {BATCH_VERSION}: \
         upgrade phaseprof"
    )]
    LaterVersion(u32),
    #[error("the batch is not valid: {0}")]
    Invalid(String),
}

/// The body of an upload, and of a record in a file.
pub fn encode_body(batch: &Batch) -> Vec<u8> {
    zstd::bulk::compress(&batch.encode_to_vec(), COMPRESSION_LEVEL)
        .expect("compressing in memory at a valid level")
}

/// Decodes untrusted bytes in bounded memory, and validates the result.
pub fn decode_body(body: &[u8]) -> Result<Batch, BodyError> {
    decode_body_reusing(body, &mut Spare::default())
}

pub(crate) fn decode_body_reusing(body: &[u8], spare: &mut Spare) -> Result<Batch, BodyError> {
    within(body.len(), MAX_BODY_BYTES, "compressed")?;
    decode(&decompress(body)?, spare)
}

fn decode(message: &[u8], spare: &mut Spare) -> Result<Batch, BodyError> {
    within(message.len(), MAX_ENCODED_BYTES, "encoded")?;
    if message.len() > MAX_MEMORY_BYTES / footprint::MAX_GROWTH {
        within(footprint::of_batch(message)?, MAX_MEMORY_BYTES, "in memory")?;
    }
    let mut batch = spare.decode(message)?;
    if batch.strings.is_empty() {
        batch.strings.push(String::new());
    }
    batch.validate()?;
    Ok(batch)
}

fn decompress(body: &[u8]) -> Result<Vec<u8>, BodyError> {
    if let Ok(Some(claimed)) = zstd::zstd_safe::get_frame_content_size(body) {
        let claimed = usize::try_from(claimed).unwrap_or(usize::MAX);
        within(claimed, MAX_ENCODED_BYTES, "encoded")?;
        // One step is faster, but the claim covers only the first of what may be several frames.
        if let Ok(message) = zstd::bulk::decompress(body, claimed) {
            return Ok(message);
        }
    }
    let stream = || {
        let mut decoder = zstd::Decoder::with_buffer(body)?;
        decoder.window_log_max(MAX_ENCODED_BYTES.ilog2())?;
        let mut message = Vec::new();
        decoder.take(MAX_ENCODED_BYTES as u64 + 1).read_to_end(&mut message)?;
        Ok(message)
    };
    stream().map_err(BodyError::Compression)
}

fn within(bytes: usize, limit: usize, form: &'static str) -> Result<(), BodyError> {
    if bytes > limit { Err(BodyError::TooLarge { form, limit }) } else { Ok(()) }
}
