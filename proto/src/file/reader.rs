use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use super::{FILE_MAGIC, FILE_VERSION, HEADER_BYTES, Header, RECORD_MAGIC};
use crate::body::decode_body_reusing;
use crate::{Batch, BodyError, MAX_BODY_BYTES, Spare};

const READ_BYTES: usize = 64 << 10;

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("the file is empty: the recording ended before anything was written")]
    Empty,
    #[error("this is not a phaseprof recording{}", looks_like(*.0))]
    Foreign(Option<&'static str>),
    #[error(
        "the file is of format version {0}, and this phaseprof reads up to {FILE_VERSION}: \
         upgrade phaseprof"
    )]
    LaterVersion(u32),
    #[error("the file is cut short in the batch at byte {offset}; the batches before it are whole")]
    Cut { offset: u64 },
    #[error("skipped {length} damaged bytes at byte {offset}")]
    Damaged { offset: u64, length: u64 },
    #[error("skipped the batch at byte {offset}: {reason}")]
    Refused { offset: u64, reason: BodyError },
}

impl ReadError {
    /// Whether one part is lost, and the rest of the file is good.
    pub fn is_warning(&self) -> bool {
        matches!(self, Self::Cut { .. } | Self::Damaged { .. } | Self::Refused { .. })
    }
}

fn looks_like(kind: Option<&str>) -> String {
    kind.map(|kind| format!(" (it looks like {kind})")).unwrap_or_default()
}

fn foreign_kind(start: &[u8]) -> Option<&'static str> {
    let kinds: [(&[u8], _); 5] = [
        (b"PERFILE2", "perf.data"),
        (b"\x1f\x8b", "gzip, such as a pprof profile"),
        (b"\x28\xb5\x2f\xfd", "zstd"),
        (b"\x7fELF", "a program"),
        (b"{", "JSON"),
    ];
    kinds.into_iter().find(|(magic, _)| start.starts_with(magic)).map(|(_, kind)| kind)
}

/// A batch whose checksum is right, and that is not decoded yet.
pub struct Record {
    pub offset: u64,
    pub body: Vec<u8>,
}

impl Record {
    pub fn decode(&self) -> Result<Batch, ReadError> {
        self.decode_reusing(&mut Spare::default())
    }

    /// Faster, for a caller that hands each batch to `spare` when it is done with it.
    pub fn decode_reusing(&self, spare: &mut Spare) -> Result<Batch, ReadError> {
        let refused = |reason| ReadError::Refused { offset: self.offset, reason };
        decode_body_reusing(&self.body, spare).map_err(refused)
    }
}

/// Iterates over a file's batches. After an error that [is a warning](ReadError::is_warning) it
/// goes on with the next good batch, and after any other it ends.
pub struct Reader<R> {
    input: R,
    buffer: Vec<u8>,
    /// How much of the buffer has been used.
    used: usize,
    offset: u64,
    failed: bool,
}

impl Reader<File> {
    pub fn open(path: impl AsRef<Path>) -> Result<Self, ReadError> {
        Self::new(File::open(path)?)
    }
}

impl<R: Read> Reader<R> {
    /// Checks that the input is ours. It need not be buffered, nor able to seek.
    pub fn new(input: R) -> Result<Self, ReadError> {
        let mut reader = Self { input, buffer: Vec::new(), used: 0, offset: 0, failed: false };
        let start = reader.peek(2 * HEADER_BYTES)?;
        let is_cut = FILE_MAGIC.starts_with(&start[..start.len().min(FILE_MAGIC.len())]);
        // A good first record vouches for a file whose own header is damaged.
        let has_record = || start.get(HEADER_BYTES..).and_then(Header::parse).is_some();
        match Header::parse(start) {
            Some(Header::File { version }) if version > FILE_VERSION => {
                Err(ReadError::LaterVersion(version))
            }
            Some(_) => Ok(reader),
            None if start.is_empty() => Err(ReadError::Empty),
            None if is_cut || has_record() => Ok(reader),
            None => Err(ReadError::Foreign(foreign_kind(start))),
        }
    }

    /// How many bytes have been dealt with.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// The next batch as it is stored, to pass on or to decode on another thread.
    pub fn next_record(&mut self) -> Option<Result<Record, ReadError>> {
        if self.failed {
            return None;
        }
        let record = self.read_record();
        self.failed = record.as_ref().is_err_and(|error| !error.is_warning());
        record.transpose()
    }

    fn read_record(&mut self) -> Result<Option<Record>, ReadError> {
        loop {
            let offset = self.offset;
            let start = self.peek(HEADER_BYTES)?;
            let (length, checksum) = match Header::parse(start) {
                None if start.is_empty() => return Ok(None),
                None if start.len() < HEADER_BYTES => return Err(self.skip_damage(true)?),
                None => return Err(self.skip_damage(false)?),
                Some(Header::File { version }) if version > FILE_VERSION => {
                    return Err(ReadError::LaterVersion(version));
                }
                // Also in the middle: files can be joined with `cat`.
                Some(Header::File { .. }) => {
                    self.consume(HEADER_BYTES);
                    continue;
                }
                Some(Header::Record { length, checksum }) => (length as usize, checksum),
            };
            if length > MAX_BODY_BYTES {
                self.skip_damage(false)?;
                let reason = BodyError::TooLarge { form: "compressed", limit: MAX_BODY_BYTES };
                return Err(ReadError::Refused { offset, reason });
            }
            let body = &self.peek(HEADER_BYTES + length)?[HEADER_BYTES..];
            let is_short = body.len() < length;
            if is_short || crc32fast::hash(body) != checksum {
                return Err(self.skip_damage(is_short)?);
            }
            let body = body.to_vec();
            self.consume(HEADER_BYTES + length);
            return Ok(Some(Record { offset, body }));
        }
    }

    /// Moves on to the next header, and describes what lay before it. The length of a bad record is
    /// not followed: a record that was cut short may have others behind it.
    fn skip_damage(&mut self, is_short: bool) -> io::Result<ReadError> {
        let offset = self.offset;
        self.consume(1);
        loop {
            let ahead = self.peek(READ_BYTES)?;
            let is_header = |bytes: &[u8]| {
                [FILE_MAGIC[0], RECORD_MAGIC[0]].contains(&bytes[0])
                    && Header::parse(bytes).is_some()
            };
            let (found, length) = (ahead.windows(HEADER_BYTES).position(is_header), ahead.len());
            let at_end = found.is_none() && length < READ_BYTES;
            self.consume(found.unwrap_or(if at_end { length } else { length - HEADER_BYTES }));
            if at_end && is_short {
                return Ok(ReadError::Cut { offset });
            } else if at_end || found.is_some() {
                return Ok(ReadError::Damaged { offset, length: self.offset - offset });
            }
        }
    }

    /// The next `length` bytes, or fewer at the end. Memory grows only as bytes really arrive.
    fn peek(&mut self, length: usize) -> io::Result<&[u8]> {
        let missing = length.saturating_sub(self.buffer.len() - self.used);
        if missing > 0 {
            self.buffer.drain(..std::mem::take(&mut self.used));
            self.input.by_ref().take(missing as u64).read_to_end(&mut self.buffer)?;
        }
        let ahead = &self.buffer[self.used..];
        Ok(&ahead[..length.min(ahead.len())])
    }

    fn consume(&mut self, length: usize) {
        self.used += length;
        self.offset += length as u64;
    }
}

impl<R: Read> Iterator for Reader<R> {
    type Item = Result<Batch, ReadError>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(self.next_record()?.and_then(|record| record.decode()))
    }
}
