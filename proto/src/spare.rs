//! Decodes a batch into the allocations of an earlier one. A batch is thousands of short lists, and
//! taking and freeing them is about half the cost of decoding.

use prost::{DecodeError, Message};

use crate::quick::{self, Field};
use crate::{Batch, Frame, Line, Marker, Profile, Sample, Stack};

/// The most that is kept for each table.
const MAX_SPARE_BYTES: usize = 4 << 20;

/// Emptied entries of a batch's largest tables, the next to be used last.
#[derive(Default)]
pub struct Spare {
    strings: Vec<String>,
    frames: Vec<Frame>,
    stacks: Vec<Stack>,
    profiles: Vec<Profile>,
}

impl Spare {
    /// Takes a batch that is no longer needed.
    pub fn keep(&mut self, batch: Batch) {
        keep(&mut self.strings, batch.strings, String::clear, String::capacity);
        keep(&mut self.frames, batch.frames, Frame::clear, |frame| {
            frame.lines.capacity() * size_of::<Line>()
        });
        keep(&mut self.stacks, batch.stacks, Stack::clear, |stack| {
            (stack.frames.capacity() + stack.waker_frames.capacity()) * size_of::<u32>()
        });
        keep(&mut self.profiles, batch.profiles, Profile::clear, |profile| {
            profile.samples.capacity() * size_of::<Sample>()
                + profile.markers.capacity() * size_of::<Marker>()
        });
    }

    /// Gives what `Batch::decode` gives.
    pub fn decode(&mut self, bytes: &[u8]) -> Result<Batch, DecodeError> {
        let mut batch = Batch {
            strings: Vec::with_capacity(self.strings.len()),
            frames: Vec::with_capacity(self.frames.len()),
            stacks: Vec::with_capacity(self.stacks.len()),
            ..Batch::default()
        };
        quick::merge(&mut batch, bytes, |batch, number, field| {
            let Field::Bytes(bytes) = field else { return Ok(false) };
            match number {
                9 => match str::from_utf8(bytes) {
                    Ok(text) => add(&mut batch.strings, &mut self.strings).push_str(text),
                    Err(_) => return Ok(false),
                },
                11 => quick::frame(add(&mut batch.frames, &mut self.frames), bytes)?,
                12 => quick::stack(add(&mut batch.stacks, &mut self.stacks), bytes)?,
                14 => quick::profile(add(&mut batch.profiles, &mut self.profiles), bytes)?,
                _ => return Ok(false),
            }
            Ok(true)
        })?;
        Ok(batch)
    }
}

fn keep<T>(spare: &mut Vec<T>, used: Vec<T>, clear: impl Fn(&mut T), bytes: impl Fn(&T) -> usize) {
    let mut room = MAX_SPARE_BYTES;
    let mut fits = |entry: &T| room.checked_sub(size_of::<T>() + bytes(entry)).map(|it| room = it);
    spare.retain(|entry| fits(entry).is_some());
    for mut entry in used.into_iter().rev().filter(|entry| fits(entry).is_some()) {
        clear(&mut entry);
        spare.push(entry);
    }
}

fn add<'a, T: Default>(table: &'a mut Vec<T>, spare: &mut Vec<T>) -> &'a mut T {
    table.push_mut(spare.pop().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::example::{BatchBuilder, service, service_in};

    #[test]
    fn nothing_of_an_earlier_batch_shows() {
        let small = BatchBuilder::new(2).process(1, "a").sample("?", 1).build();
        let ordered = service_in(BatchBuilder::new(1).ordered(true));
        let mut spare = Spare::default();
        for batch in [&ordered, &small, &service(0), &Batch::default(), &ordered] {
            let decoded = spare.decode(&batch.encode_to_vec()).unwrap();
            assert_eq!(&decoded, batch);
            spare.keep(decoded);
        }
        assert_eq!(spare.stacks.len(), ordered.stacks.len());
    }

    #[test]
    fn damaged_and_extreme_messages_decode_as_prost_has_it() {
        let mut batch = service_in(BatchBuilder::new(1).ordered(true));
        let edges = (0..32).flat_map(|bits| [1 << bits, u32::MAX >> bits]);
        batch.stacks.extend(edges.map(|edge| Stack {
            frames: vec![3, edge, 200],
            end: edge,
            runtime_gap: edge,
            ..Stack::default()
        }));
        let edges = (0..64).map(|bits| u64::MAX >> bits);
        batch.frames.extend(edges.map(|offset| Frame { offset, kind: -1, ..Frame::default() }));
        let (whole, mut spare) = (batch.encode_to_vec(), Spare::default());
        let mut accepted = 0;
        for (at, flip) in (0..whole.len()).flat_map(|at| [0, 1, 2, 8, 0x80].map(|flip| (at, flip)))
        {
            let mut bytes = whole.clone();
            bytes[at] ^= flip;
            let decoded = spare.decode(&bytes).ok();
            assert!(decoded == Batch::decode(&bytes[..]).ok(), "{flip:#x} at byte {at}");
            accepted += usize::from(decoded.is_some());
            decoded.into_iter().for_each(|batch| spare.keep(batch));
        }
        assert!(accepted > 2 * whole.len() && accepted < 5 * whole.len());
    }

    #[test]
    fn little_is_kept_of_a_large_batch() {
        let mut spare = Spare::default();
        spare.keep(Batch { strings: vec!["x".repeat(1 << 20); 9], ..Batch::default() });
        assert_eq!(spare.strings.len(), 3);
    }
}
