//! Files of batches: a header, then one checked record for each batch (docs/file-format.md).

mod reader;
mod writer;

pub use reader::{ReadError, Reader, Record};
pub use writer::Writer;

/// The version of the layout that this crate writes, and the highest that it reads.
pub const FILE_VERSION: u32 = 1;

const FILE_MAGIC: &[u8; 12] = b"\x89phaseprof\r\n";
const RECORD_MAGIC: &[u8; 4] = b"\xb7PPB";
/// Of both kinds of header.
const HEADER_BYTES: usize = 16;

fn file_header() -> Vec<u8> {
    [&FILE_MAGIC[..], &FILE_VERSION.to_le_bytes()].concat()
}

enum Header {
    File { version: u32 },
    Record { length: u32, checksum: u32 },
}

fn record_header(length: u32, checksum: u32) -> Vec<u8> {
    let mut header = [*RECORD_MAGIC, length.to_le_bytes(), checksum.to_le_bytes()].concat();
    header.extend(crc32fast::hash(&header).to_le_bytes());
    header
}

impl Header {
    fn parse(bytes: &[u8]) -> Option<Self> {
        let bytes = bytes.get(..HEADER_BYTES)?;
        let words = bytes.as_chunks().0;
        let word = |index: usize| u32::from_le_bytes(words[index]);
        if bytes.starts_with(FILE_MAGIC) {
            Some(Self::File { version: word(3) })
        } else if bytes.starts_with(RECORD_MAGIC) && crc32fast::hash(&bytes[..12]) == word(3) {
            Some(Self::Record { length: word(1), checksum: word(2) })
        } else {
            None
        }
    }
}
