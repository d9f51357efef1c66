//! Holds the [`Piece`]s of long records until those come.

use std::borrow::Cow;
use std::mem::offset_of;

use profiler_common::record::Piece;
use rustc_hash::FxHashMap;

/// A record follows its pieces at once, unless the ring had no room for it.
const PATIENCE_NS: u64 = 10_000_000_000;

#[derive(Default)]
pub struct Pieces {
    /// Each with the time at which its first came.
    by_room: FxHashMap<u32, (u64, Vec<u8>)>,
    now_ns: u64,
}

impl Pieces {
    /// Call it before each round's records.
    pub fn advance(&mut self, now_ns: u64) {
        self.by_room.retain(|_, (came_ns, _)| *came_ns + PATIENCE_NS > self.now_ns);
        self.now_ns = now_ns;
    }

    pub fn add(&mut self, record: &[u8]) -> Option<()> {
        let (head, bytes) = record.split_at_checked(offset_of!(Piece, bytes))?;
        let [_kind, room, offset, len]: [u32; 4] = bytemuck::pod_read_unaligned(head);
        if offset == 0 {
            self.by_room.insert(room, (self.now_ns, Vec::new()));
        }
        self.by_room.get_mut(&room)?.1.extend_from_slice(bytes.get(..len as usize)?);
        Some(())
    }

    /// The `len` bytes that end a record, of which it has `own` itself.
    pub fn complete<'a>(&mut self, own: &'a [u8], len: usize, room: u32) -> Option<Cow<'a, [u8]>> {
        if own.len() >= len {
            return Some(own[..len].into());
        }
        let whole = [own, &self.by_room.remove(&room)?.1].concat();
        (whole.len() == len).then_some(whole.into())
    }
}

#[cfg(test)]
mod tests {
    use profiler_common::record::kind;

    use super::*;

    fn add(pieces: &mut Pieces, room: u32, offset: u32, text: &str) {
        let len = text.len() as u32;
        let mut piece = Piece { kind: kind::PIECE, room, offset, len, bytes: [b'?'; _] };
        piece.bytes[..text.len()].copy_from_slice(text.as_bytes());
        pieces.add(bytemuck::bytes_of(&piece)).unwrap();
    }

    #[test]
    fn a_record_gets_its_own_pieces_and_none_of_a_lost_one() {
        let mut pieces = Pieces::default();
        for (room, offset, text) in [(0, 0, "lost"), (1, 0, "cd"), (0, 0, "yz"), (1, 2, "e")] {
            add(&mut pieces, room, offset, text);
        }
        assert_eq!(pieces.complete(b"short", 5, 1).unwrap(), &b"short"[..]);
        assert_eq!(pieces.complete(b"ab", 5, 1).unwrap(), &b"abcde"[..]);
        assert_eq!(pieces.complete(b"x", 3, 0).unwrap(), &b"xyz"[..]);
        assert_eq!(pieces.complete(b"ab", 5, 1), None);
    }

    #[test]
    fn pieces_outlast_a_stall_of_the_agent_but_are_not_kept_for_ever() {
        let mut pieces = Pieces::default();
        add(&mut pieces, 0, 0, "a");
        add(&mut pieces, 1, 0, "b");
        pieces.advance(9 * PATIENCE_NS);
        assert!(pieces.complete(b"", 1, 0).is_some());
        pieces.advance(9 * PATIENCE_NS);
        assert!(pieces.complete(b"", 1, 1).is_none());
    }
}
