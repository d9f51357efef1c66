//! The headers and sections of an ELF file that may be corrupt, huge or shrinking.
//!
//! Everything is read with `pread`, and no size that the file states is allocated unchecked.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::os::unix::fs::FileExt as _;

use object::elf::{self, CompressionHeader64, FileHeader64, ProgramHeader64, SectionHeader64};
use object::{LittleEndian as Le, Pod};
use profiler_proto::Segment;

const MOST_NAME_BYTES: u64 = 4 << 20;
/// C++ templates make symbols of many thousand bytes.
pub const LONGEST_STRING: usize = 64 << 10;
const MOST_NOTE_BYTES: u64 = 64 << 10;

pub struct Elf<'a> {
    pub file: &'a File,
    pub header: FileHeader64<Le>,
    programs: Vec<ProgramHeader64<Le>>,
    sections: Vec<SectionHeader64<Le>>,
    section_names: Vec<u8>,
}

#[derive(Clone, Copy, Debug)]
pub struct Section {
    pub kind: u32,
    pub address: u64,
    pub offset: u64,
    /// In the file.
    pub size: u64,
    pub link: u32,
    pub flags: u64,
    compression: Compression,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Compression {
    None,
    Flagged,
    /// A `.zdebug_` section, from before there was a flag.
    Named,
}

pub fn corrupt(what: &'static str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, what)
}

impl<'a> Elf<'a> {
    pub fn parse(file: &'a File) -> io::Result<Self> {
        let header = read_array::<FileHeader64<Le>>(file, 0, 1)?[0];
        let ident = header.e_ident;
        if (ident.magic, ident.class, ident.data)
            != (elf::ELFMAG, elf::ELFCLASS64, elf::ELFDATA2LSB)
        {
            return Err(io::Error::new(io::ErrorKind::Unsupported, "not a 64-bit ELF file"));
        }
        let programs = read_array(file, header.e_phoff.get(Le), header.e_phnum.get(Le).into())?;
        // A program runs without its section headers, so they may be cut off or nonsense.
        let sections = read_array(file, header.e_shoff.get(Le), header.e_shnum.get(Le).into())
            .unwrap_or_default();
        let mut elf = Self { file, header, programs, sections, section_names: Vec::new() };
        let names = elf.section_at(header.e_shstrndx.get(Le).into());
        let names = names.and_then(|names| elf.read(&names, MOST_NAME_BYTES).ok());
        elf.section_names = names.unwrap_or_default();
        Ok(elf)
    }

    pub fn programs(&self, kind: u32) -> impl Iterator<Item = &ProgramHeader64<Le>> {
        self.programs.iter().filter(move |program| program.p_type.get(Le) == kind)
    }

    pub fn executable_segments(&self) -> Vec<Segment> {
        let loads = self.programs(elf::PT_LOAD);
        let code = loads.filter(|load| load.p_flags.get(Le) & elf::PF_X != 0);
        code.take(64).map(segment_of).collect()
    }

    /// Where the file's own address space has the ELF header.
    pub fn base_address(&self) -> u64 {
        let first = self.programs(elf::PT_LOAD).next().map(segment_of);
        first.map_or(0, |first| first.address.wrapping_sub(first.offset))
    }

    pub fn offset_of(&self, address: u64) -> Option<u64> {
        self.programs(elf::PT_LOAD).map(segment_of).find_map(|load| {
            let within = address.checked_sub(load.address).filter(|&within| within < load.size)?;
            load.offset.checked_add(within)
        })
    }

    pub fn section_at(&self, index: u32) -> Option<Section> {
        let header = self.sections.get(index as usize)?;
        let flags = header.sh_flags.get(Le);
        let flagged = flags & u64::from(elf::SHF_COMPRESSED) != 0;
        Some(Section {
            kind: header.sh_type.get(Le),
            address: header.sh_addr.get(Le),
            offset: header.sh_offset.get(Le),
            size: header.sh_size.get(Le),
            link: header.sh_link.get(Le),
            flags,
            compression: if flagged { Compression::Flagged } else { Compression::None },
        })
    }

    pub fn is_for_arm64(&self) -> bool {
        self.header.e_machine.get(Le) == elf::EM_AARCH64
    }

    pub fn sections(&self) -> impl Iterator<Item = Section> {
        (0..self.sections.len() as u32).filter_map(|index| self.section_at(index))
    }

    /// A section that has content in this file.
    pub fn section(&self, name: &str) -> Option<Section> {
        self.sections_named(name).next()
    }

    pub fn sections_named(&self, name: &str) -> impl Iterator<Item = Section> {
        (0..).zip(&self.sections).filter_map(move |(index, header)| {
            let stored = self.section_names.get(header.sh_name.get(Le) as usize..)?;
            let is = |stored: &[u8], name: &str| {
                stored.strip_prefix(name.as_bytes()).and_then(<[u8]>::first) == Some(&0)
            };
            let section = || self.section_at(index).filter(|it| it.kind != elf::SHT_NOBITS);
            if is(stored, name) {
                return section();
            }
            is(stored.strip_prefix(b".zdebug_")?, name.strip_prefix(".debug_")?).then_some(())?;
            Some(Section { compression: Compression::Named, ..section()? })
        })
    }

    /// The size of a section's content, uncompressed, and a reader that gives no more than that.
    pub fn content(&self, section: &Section) -> io::Result<(u64, Box<dyn Read + 'a>)> {
        let mut stored = Part::new(self.file, section.offset, section.size);
        let (format, size) = match section.compression {
            Compression::None => return Ok((section.size, Box::new(stored))),
            Compression::Flagged => {
                let mut header = [0; size_of::<CompressionHeader64<Le>>()];
                stored.read_exact(&mut header)?;
                let header: CompressionHeader64<Le> = records(&header)[0];
                (header.ch_type.get(Le), header.ch_size.get(Le))
            }
            Compression::Named => {
                let (mut magic, mut size) = ([0; 4], [0; 8]);
                stored.read_exact(&mut magic).and_then(|()| stored.read_exact(&mut size))?;
                (elf::ELFCOMPRESS_ZLIB, u64::from_be_bytes(size))
            }
        };
        // No compressor doubles its input, but endless empty blocks would keep a decoder busy.
        let stored = stored.take(size.saturating_mul(2).saturating_add(1024));
        let stored = BufReader::with_capacity(64 << 10, stored);
        let content: Box<dyn Read> = match format {
            elf::ELFCOMPRESS_ZLIB => Box::new(flate2::bufread::ZlibDecoder::new(stored).take(size)),
            elf::ELFCOMPRESS_ZSTD => Box::new(zstd::Decoder::with_buffer(stored)?.take(size)),
            _ => return Err(corrupt("unknown compression")),
        };
        Ok((size, content))
    }

    pub fn read(&self, section: &Section, most_bytes: u64) -> io::Result<Vec<u8>> {
        let (size, mut content) = self.content(section)?;
        if size > most_bytes {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let mut bytes = vec![0; size as usize];
        content.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    pub fn build_id(&self) -> Option<Vec<u8>> {
        // A debug file keeps the program headers of its original, whose offsets are not its own.
        let sections = self.sections().filter(|section| section.kind == elf::SHT_NOTE);
        let segments = self.programs(elf::PT_NOTE).map(segment_of);
        let notes = sections.map(|notes| (notes.offset, notes.size));
        let notes = notes.chain(segments.map(|notes| (notes.offset, notes.size)));
        notes.take(32).find_map(|(offset, size)| {
            build_id_in(&read_bytes(self.file, offset, size.min(MOST_NOTE_BYTES) as usize).ok()?)
        })
    }
}

fn segment_of(program: &ProgramHeader64<Le>) -> Segment {
    Segment {
        offset: program.p_offset.get(Le),
        address: program.p_vaddr.get(Le),
        size: program.p_filesz.get(Le),
    }
}

pub fn build_id_in(mut notes: &[u8]) -> Option<Vec<u8>> {
    loop {
        let word = |at: usize| Some(u32::from_le_bytes(*notes.get(at..)?.first_chunk()?));
        let (name_size, size, kind) = (word(0)? as usize, word(4)? as usize, word(8)?);
        let (name, rest) = notes[12..].split_at_checked(name_size.next_multiple_of(4))?;
        if kind == elf::NT_GNU_BUILD_ID && name == b"GNU\0" && (2..=64).contains(&size) {
            return Some(rest.get(..size)?.to_vec());
        }
        notes = rest.get(size.next_multiple_of(4)..)?;
    }
}

/// The whole records at the start of `bytes`.
pub fn records<T: Pod>(bytes: &[u8]) -> &[T] {
    object::slice_from_bytes(bytes, bytes.len() / size_of::<T>()).map_or(&[], |(all, _)| all)
}

pub fn read_bytes(file: &File, offset: u64, size: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; size];
    file.read_exact_at(&mut bytes, offset)?;
    Ok(bytes)
}

/// The bytes from `offset` to the next NUL.
pub fn string_at(file: &File, offset: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    for size in [256, 4096, LONGEST_STRING] {
        bytes.resize(size, 0);
        let read = file.read_at(&mut bytes, offset)?;
        bytes.truncate(read);
        if let Some(end) = bytes.iter().position(|&byte| byte == 0) {
            bytes.truncate(end);
            break;
        }
    }
    Ok(bytes)
}

fn read_array<T: Pod>(file: &File, offset: u64, count: usize) -> io::Result<Vec<T>> {
    Ok(records(&read_bytes(file, offset, count * size_of::<T>())?).to_vec())
}

/// A range of a file, to be read in order.
pub struct Part<'a> {
    file: &'a File,
    offset: u64,
    left: u64,
}

impl<'a> Part<'a> {
    pub fn new(file: &'a File, offset: u64, size: u64) -> Self {
        Self { file, offset, left: size }
    }
}

impl Read for Part<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = self.left.min(buffer.len() as u64) as usize;
        let read = self.file.read_at(&mut buffer[..wanted], self.offset)?;
        self.offset += read as u64;
        self.left -= read as u64;
        Ok(read)
    }
}
