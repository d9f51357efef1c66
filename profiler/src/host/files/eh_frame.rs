//! A file's `.eh_frame`, of which only the entries that samples need are read.

use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt as _;

use gimli::{
    BaseAddresses, CieOrFde, CommonInformationEntry, EndianSlice, LittleEndian, Reader as _,
    UnwindOffset, UnwindSection,
};
use memmap2::MmapMut;
use object::elf::{PT_GNU_EH_FRAME, PT_LOAD};

use super::PinnedFile;
use super::elf::{Elf, corrupt, read_bytes};

pub type Bytes<'a> = EndianSlice<'a, LittleEndian>;
pub type Section<'a> = gimli::EhFrame<Bytes<'a>>;
pub type Fde<'a> = gimli::FrameDescriptionEntry<Bytes<'a>>;

const CHUNK: usize = 4 << 10;
const MOST_KEPT_BYTES: usize = 512 << 10;
const MAX_SECTION_BYTES: u64 = 256 << 20;
const MAX_INDEX_BYTES: u64 = 32 << 20;
const MAX_ENTRY_BYTES: usize = 16 << 20;
/// Without an index, the section is read at once.
const MAX_UNINDEXED_BYTES: u64 = 32 << 20;
/// For one visit. A damaged index can lead to the same long entry again and again.
const MAX_VISITED_BYTES: usize = 24 << 20;

/// Compilers write some 30. It is parsed again for each function that refers to it.
const MAX_COMMON_ENTRY_BYTES: u64 = 1024;

/// How to get the common entry at an offset in a section of these `bytes`.
pub fn common_entry<'a, S: UnwindSection<Bytes<'a>>>(
    bytes: &'a [u8],
) -> impl FnMut(&S, &BaseAddresses, S::Offset) -> gimli::Result<CommonInformationEntry<Bytes<'a>>> {
    move |section, bases, offset| {
        let entry = bytes.get(UnwindOffset::into(offset)..).unwrap_or_default();
        match Bytes::new(entry, LittleEndian).read_initial_length()? {
            (len, _) if len as u64 > MAX_COMMON_ENTRY_BYTES => Err(gimli::Error::UnsupportedOffset),
            _ => section.cie_from_offset(bases, offset),
        }
    }
}

pub struct EhFrame {
    /// As long as the section. Chunks that were not read are zeros, and take no memory.
    bytes: MmapMut,
    was_read: Vec<bool>,
    file_offset: u64,
    bases: BaseAddresses,
    /// In order of address.
    index: Vec<Indexed>,
}

/// A function's address, and the offset of its entry.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[repr(C, packed(4))]
struct Indexed(u64, u32);

impl EhFrame {
    /// `None` if the file has none.
    pub fn open(elf: &Elf) -> io::Result<Option<Self>> {
        match Self::by_header(elf) {
            Ok(Some(frames)) => Ok(Some(frames)),
            // Static programs have no header, and a linker leaves its table out if it must.
            _ => Self::by_section(elf),
        }
    }

    fn empty(address: u64, file_offset: u64, size: u64) -> io::Result<Self> {
        let size = size.min(MAX_SECTION_BYTES) as usize;
        Ok(Self {
            bytes: MmapMut::map_anon(size)?,
            was_read: vec![false; size.div_ceil(CHUNK)],
            file_offset,
            bases: BaseAddresses::default().set_eh_frame(address),
            index: Vec::new(),
        })
    }

    /// This needs no section headers, which a program can do without.
    fn by_header(elf: &Elf) -> io::Result<Option<Self>> {
        let le = object::LittleEndian;
        let damaged = |_| corrupt("damaged .eh_frame_hdr");
        let Some(header) = elf.programs(PT_GNU_EH_FRAME).next() else { return Ok(None) };
        let size = header.p_filesz.get(le).min(MAX_INDEX_BYTES) as usize;
        let bytes = read_bytes(elf.file, header.p_offset.get(le), size)?;
        let bases = BaseAddresses::default().set_eh_frame_hdr(header.p_vaddr.get(le));
        let header =
            gimli::EhFrameHdr::new(&bytes, LittleEndian).parse(&bases, 8).map_err(damaged)?;
        let address = header.eh_frame_ptr().direct().map_err(damaged)?;
        let to_segment_end = elf.programs(PT_LOAD).find_map(|load| {
            load.p_filesz
                .get(le)
                .checked_sub(address.checked_sub(load.p_vaddr.get(le))?)
                .filter(|left| *left > 0)
        });
        let (Some(table), Some(offset), Some(size)) =
            (header.table(), elf.offset_of(address), to_segment_end)
        else {
            return Ok(None);
        };
        let mut frames = Self::empty(address, offset, size)?;
        frames.index.reserve_exact(bytes.len() / 8);
        let mut entries = table.iter(&bases);
        while let Some((function, entry)) = entries.next().map_err(damaged)? {
            frames
                .index
                .push(Indexed(function.pointer(), entry.pointer().wrapping_sub(address) as u32));
        }
        Ok(Some(frames.sorted()))
    }

    fn by_section(elf: &Elf) -> io::Result<Option<Self>> {
        let Some(section) = elf.section(".eh_frame") else { return Ok(None) };
        let mut frames =
            Self::empty(section.address, section.offset, section.size.min(MAX_UNINDEXED_BYTES))?;
        elf.file.read_exact_at(&mut frames.bytes, section.offset)?;
        frames.was_read.fill(true);
        let section = Section::new(&frames.bytes, LittleEndian);
        let mut entries = section.entries(&frames.bases);
        while let Ok(Some(entry)) = entries.next() {
            if let CieOrFde::Fde(entry) = entry
                && let Ok(entry) = entry.parse(common_entry(&frames.bytes))
                && entry.len() > 0
            {
                frames.index.push(Indexed(entry.initial_address(), entry.offset() as u32));
            }
        }
        Ok(Some(frames.sorted()))
    }

    fn sorted(mut self) -> Self {
        self.index.sort_unstable();
        self.index.shrink_to_fit();
        self
    }

    pub fn memory(&self) -> usize {
        size_of_val(&self.index[..]) + self.read_bytes()
    }

    fn read_bytes(&self) -> usize {
        self.was_read.iter().filter(|read| **read).count() * CHUNK
    }

    /// Entries are seldom needed again once the kernel has their rows.
    pub fn forget_if_large(&mut self) {
        self.forget_above(MOST_KEPT_BYTES);
    }

    pub fn forget_above(&mut self, bytes: usize) {
        if self.read_bytes() > bytes
            && let Ok(unread) = MmapMut::map_anon(self.bytes.len())
        {
            self.bytes = unread;
            self.was_read.fill(false);
        }
    }

    /// Visits, in order, the entries that may cover some of `addresses`. Damaged ones are left out.
    pub fn visit(
        &mut self,
        file: &PinnedFile,
        addresses: Range<u64>,
        mut visit: impl FnMut(&Section, &BaseAddresses, &Fde),
    ) -> io::Result<()> {
        let first = self.index.partition_point(|it| it.0 <= addresses.start);
        let end = self.index.partition_point(|it| it.0 < addresses.end);
        let (entries, mut visited) = (first.saturating_sub(1)..end, 0);
        let starts = entries.clone().map(|at| self.index[at].1 as usize / CHUNK).collect();
        self.read_chunks(file, starts)?;
        for at in entries {
            let offset = self.index[at].1 as usize;
            if let Some(to_parent) = self.read_entry(file, offset)?
                && let Some(parent) = (offset + 4).checked_sub(to_parent)
            {
                self.read_entry(file, parent)?;
            }
            let mut section = Section::new(&self.bytes, LittleEndian);
            section.set_vendor(crate::arch::VENDOR);
            if let Ok(entry) =
                section.fde_from_offset(&self.bases, offset.into(), common_entry(&self.bytes))
            {
                visited += entry.entry_len() + entry.cie().entry_len();
                if visited > MAX_VISITED_BYTES {
                    break;
                }
                visit(&section, &self.bases, &entry);
            }
        }
        Ok(())
    }

    /// Gives the entry's second word, which in a function's entry leads back to its common entry.
    fn read_entry(&mut self, file: &PinnedFile, offset: usize) -> io::Result<Option<usize>> {
        self.read(file, offset..offset + 8)?;
        let word =
            |at: usize| Some(u32::from_le_bytes(*self.bytes.get(at..)?.first_chunk()?) as usize);
        let Some((len, second)) = word(offset).zip(word(offset + 4)) else { return Ok(None) };
        self.read(file, offset..offset + 4 + len.min(MAX_ENTRY_BYTES))?;
        Ok(Some(second))
    }

    fn read(&mut self, file: &PinnedFile, range: Range<usize>) -> io::Result<()> {
        let chunks = range.start / CHUNK..range.end.div_ceil(CHUNK);
        self.read_chunks(file, chunks.filter(|it| self.lacks(*it)).collect())
    }

    fn lacks(&self, chunk: usize) -> bool {
        self.was_read.get(chunk) == Some(&false)
    }

    /// Opening the file costs more than reading a chunk does.
    fn read_chunks(&mut self, file: &PinnedFile, mut chunks: Vec<usize>) -> io::Result<()> {
        chunks.retain(|it| self.lacks(*it));
        chunks.sort_unstable();
        chunks.dedup();
        if chunks.is_empty() {
            return Ok(());
        }
        file.read(|file| {
            chunks.chunk_by(|one, next| one + 1 == *next).try_for_each(|run| {
                let start = run[0] * CHUNK;
                let end = self.bytes.len().min(start + run.len() * CHUNK);
                let offset = self.file_offset.saturating_add(start as u64);
                file.read_exact_at(&mut self.bytes[start..end], offset)
            })
        })?;
        chunks.into_iter().for_each(|chunk| self.was_read[chunk] = true);
        Ok(())
    }
}
