//! Copies a long stretch of the task's memory to the end of a record.
//!
//! Every CPU has a room to build records in, so it has to be small. What does not fit there goes straight
//! to the ring, as [`Piece`]s.

use profiler_common::record::{LONG_COPIES, Piece, kind};
use profiler_common::runtime::MAX_LINES;
use profiler_common::unwind::RED_ZONE;

use crate::maps::{self, at_most};
use crate::repeat::{DONE, GO_ON, repeat, repeat_on};
use crate::sample;
use crate::user::{self, PAGE};

const LONGEST: usize = RED_ZONE as usize + LONG_COPIES.0;
const _: () = assert!(MAX_LINES <= LONGEST);

#[repr(C)]
pub struct Copier {
    from: u64,
    until: u64,
    /// How many bytes of this record have gone as pieces.
    sent: u32,
    sends_pieces: bool,
    /// A page could not be read, and has come out as zeros.
    pub has_hole: bool,
    /// The ring had no room for a piece, so the record must not be sent.
    pub lacks_piece: bool,
}

impl Copier {
    /// For each record.
    #[inline(always)]
    pub fn begin(&mut self, sends_pieces: bool) {
        (self.sent, self.sends_pieces) = (0, sends_pieces);
        (self.has_hole, self.lacks_piece) = (false, false);
    }

    #[inline(always)]
    pub fn copy(&mut self, room: u32, from: u64, len: u64) {
        (self.from, self.until) = (from, from.wrapping_add(len));
        repeat_on(self, 1, || copy_pages(room));
    }
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn copy_pages(room: u32) -> u32 {
    // Both ends may be parts of pages.
    repeat(LONGEST / PAGE + 2, || copy_page(room))
}

/// A read fails as a whole, and a large frame has pages that were never touched.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn copy_page(room: u32) -> u32 {
    let Some(capture) = sample::capture(room) else { return DONE };
    let Copier { from, until, .. } = capture.copier;
    let len = (PAGE as u64 - from % PAGE as u64).min(until.wrapping_sub(from));
    let len = at_most(len as usize, PAGE);
    if len == 0 || capture.copier.lacks_piece {
        return DONE;
    }
    capture.copier.from += len as u64;
    capture.copier.sends_pieces |= !capture.has_room_for(len);
    if !capture.copier.sends_pieces {
        // SAFETY: a page of room lies beyond the record's end.
        unsafe { user::read_bytes(capture.extend(len), len, from) };
        return GO_ON;
    }
    let is_of_memory = matches!(capture.sample.header.kind, kind::TOUCHED | kind::ALLOCATED);
    let copier = &mut capture.copier;
    copier.lacks_piece = !maps::send_in_place(is_of_memory, |piece: &mut Piece| {
        (piece.kind, piece.room, piece.offset, piece.len) =
            (kind::PIECE, room, copier.sent, len as u32);
        // SAFETY: a piece holds a page.
        copier.has_hole |= !unsafe { user::read_bytes(piece.bytes.as_mut_ptr(), len, from) };
    });
    copier.sent += len as u32;
    GO_ON
}
