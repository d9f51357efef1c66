use std::io::{self, Write};

use prost::Message as _;

use super::{file_header, record_header};
use crate::{Batch, BodyError, MAX_BODY_BYTES, MAX_ENCODED_BYTES, encode_body};

/// Appends batches. Each is flushed whole, so a run that is killed keeps all that it had written.
pub struct Writer<W> {
    output: W,
    bytes_written: u64,
}

impl<W: Write> Writer<W> {
    /// Writes the file's header.
    pub fn new(output: W) -> io::Result<Self> {
        let mut writer = Self { output, bytes_written: 0 };
        writer.append(&file_header())?;
        Ok(writer)
    }

    /// Refuses, with `InvalidInput`, a batch that readers would refuse for its size.
    pub fn write(&mut self, batch: &Batch) -> io::Result<()> {
        if batch.encoded_len() > MAX_ENCODED_BYTES {
            return Err(too_large("encoded", MAX_ENCODED_BYTES));
        }
        self.write_body(&encode_body(batch))
    }

    /// Writes what [`encode_body`] gave.
    pub fn write_body(&mut self, body: &[u8]) -> io::Result<()> {
        if body.len() > MAX_BODY_BYTES {
            return Err(too_large("compressed", MAX_BODY_BYTES));
        }
        let mut record = record_header(body.len() as u32, crc32fast::hash(body));
        record.extend_from_slice(body);
        self.append(&record)
    }

    pub fn bytes_written(&self) -> u64 {
        self.bytes_written
    }

    pub fn get_mut(&mut self) -> &mut W {
        &mut self.output
    }

    pub fn into_inner(self) -> W {
        self.output
    }

    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.output.write_all(bytes)?;
        self.bytes_written += bytes.len() as u64;
        self.output.flush()
    }
}

fn too_large(form: &'static str, limit: usize) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, BodyError::TooLarge { form, limit })
}
