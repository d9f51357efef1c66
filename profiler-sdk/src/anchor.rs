//! The one place through which every thread, and every copy of the library, finds the region.
//!
//! Each copy has a cell for the anchor's address, and an ELF note that points at the cell. The
//! loader lists the notes of all loaded files, so copies meet with no exported symbol and no `/proc`.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64};

use profiler_common::region::VERSION;

use crate::os;

/// It lies across the border of two pages of private memory. Copies of the library share it, so its layout is part of the
/// region's version.
#[repr(C)]
pub struct Anchor {
    pub own: Own,
    pub inherited: Inherited,
}

/// The kernel zeroes this page in a child, also after a raw `clone`, which runs no handlers.
#[repr(C, align(4096))]
pub struct Own {
    /// Differs from that of every ancestor. It is 0 until the region exists.
    pub generation: AtomicU64,
    pub region: AtomicPtr<u8>,
    /// The thread that is making the region.
    pub maker: AtomicU32,
}

#[repr(C, align(4096))]
pub struct Inherited {
    pub generations: AtomicU64,
    /// This process's name table, or, until it has a region, an ancestor's.
    pub names: AtomicPtr<u8>,
}

type Cell = AtomicPtr<Anchor>;

const NOTE_NAME: &[u8; 10] = b"phaseprof\0";

std::arch::global_asm!(
    ".pushsection .bss.phaseprof_anchor, \"aw\", @nobits",
    ".weak phaseprof_anchor_v1",
    ".hidden phaseprof_anchor_v1",
    ".balign 8",
    "phaseprof_anchor_v1: .zero 8",
    ".popsection",
    ".pushsection .note.phaseprof, \"a\", @note",
    ".balign 4",
    ".long 10, 8, {version}",
    ".asciz \"phaseprof\"",
    ".balign 4",
    ".quad phaseprof_anchor_v1 - .",
    ".popsection",
    version = const VERSION,
);

// SAFETY: the assembly above defines it, as one aligned word of zeros.
unsafe extern "C" {
    #[link_name = "phaseprof_anchor_v1"]
    safe static CELL: Cell;
}

/// `None` if the process has no memory left for it.
#[inline(never)]
pub fn get() -> Option<&'static Anchor> {
    if CELL.load(Acquire).is_null() {
        let _ = CELL.compare_exchange(null_mut(), agree()?, AcqRel, Acquire);
    }
    // SAFETY: an anchor that a cell has held is never unmapped.
    unsafe { CELL.load(Acquire).as_ref() }
}

/// Copies that get here at the same moment agree through the cell of the first one loaded.
fn agree() -> Option<*mut Anchor> {
    let mut agreed: *mut Anchor = null_mut();
    for_each_cell(&mut |cell: &Cell| {
        if agreed.is_null() {
            agreed = cell.load(Acquire);
        }
    });
    if !agreed.is_null() {
        return Some(agreed);
    }
    let page = os::page_size();
    let pages = os::map_private(page.wrapping_mul(2))?;
    let is_usable = os::advise(pages, page, libc::MADV_WIPEONFORK);
    let fresh = pages.wrapping_add(page).wrapping_sub(size_of::<Own>());
    let mut offer = |cell: &Cell| {
        if agreed.is_null() && is_usable {
            let earlier = cell.compare_exchange(null_mut(), fresh.cast(), Release, Acquire).err();
            agreed = earlier.unwrap_or(fresh.cast());
        }
    };
    for_each_cell(&mut offer);
    // A linker script may have dropped every note.
    offer(&CELL);
    if agreed != fresh.cast() {
        // SAFETY: no cell holds it.
        unsafe { os::unmap(pages, page.wrapping_mul(2)) };
    }
    (!agreed.is_null()).then_some(agreed)
}

fn for_each_cell<Visit: FnMut(&Cell)>(visit: &mut Visit) {
    unsafe extern "C" fn in_file<Visit: FnMut(&Cell)>(
        file: *mut libc::dl_phdr_info,
        _: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a valid description, and `visit` is the closure below.
        let (file, visit) = unsafe { (&*file, &mut *visit.cast::<Visit>()) };
        // SAFETY: the loader's table has that many headers.
        let headers = unsafe { std::slice::from_raw_parts(file.dlpi_phdr, file.dlpi_phnum.into()) };
        let is_loaded = |notes: &libc::Elf64_Phdr| {
            headers.iter().any(|load| {
                load.p_type == libc::PT_LOAD
                    && load.p_vaddr <= notes.p_vaddr
                    && notes.p_vaddr + notes.p_memsz <= load.p_vaddr + load.p_memsz
            })
        };
        for header in headers.iter().filter(|it| it.p_type == libc::PT_NOTE && is_loaded(it)) {
            let start = file.dlpi_addr.wrapping_add(header.p_vaddr) as usize;
            // SAFETY: the segment is mapped, and stays so during this call.
            let notes =
                unsafe { std::slice::from_raw_parts(start as *const u8, header.p_memsz as usize) };
            if let Some(cell) = cell_address(notes, (header.p_align as usize).max(4)) {
                // SAFETY: a note of this name and version points at a cell in the same file.
                visit(unsafe { &*(cell as *const Cell) });
            }
        }
        0
    }
    // SAFETY: `visit` outlives the call, and has the type that `in_file` expects.
    unsafe { libc::dl_iterate_phdr(Some(in_file::<Visit>), std::ptr::from_mut(visit).cast()) };
}

fn cell_address(mut notes: &[u8], alignment: usize) -> Option<usize> {
    loop {
        let field = |at| Some(u32::from_ne_bytes(*notes.get(at..)?.first_chunk()?) as usize);
        let (name_len, contents_len, kind) = (field(0)?, field(4)?, field(8)?);
        let contents_start = (12 + name_len).checked_next_multiple_of(alignment)?;
        let contents = notes.get(contents_start..)?;
        if kind == VERSION as usize && notes.get(12..12 + name_len)? == NOTE_NAME {
            let distance = isize::from_ne_bytes(*contents.first_chunk()?);
            return Some((contents.as_ptr() as usize).wrapping_add_signed(distance));
        }
        notes = contents.get(contents_len.checked_next_multiple_of(alignment)?..)?;
    }
}
