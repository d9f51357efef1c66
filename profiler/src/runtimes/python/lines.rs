//! The three forms of a code object's table of lines.

/// Gives the position from which each line runs. A position is what a frame of that version holds:
/// it counts instructions in 3.10, and bytes otherwise. `is_cut` says that the table's end is missing.
pub fn decode(minor: u8, table: &[u8], first_line: i32, is_cut: bool) -> Vec<(i32, u32)> {
    let mut runs = Runs { list: Vec::new(), position: 0, line: first_line };
    let pairs =
        table.as_chunks::<2>().0.iter().map(|[len, change]| (i32::from(*len), *change as i8));
    match minor {
        ..=9 => pairs.for_each(|(len, change)| {
            runs.position += len;
            runs.add(0, change.into());
        }),
        10 => pairs.for_each(|(len, change)| {
            runs.add(len / 2, if change == i8::MIN { 0 } else { change.into() })
        }),
        // Only the first byte of an entry has its top bit set.
        _ => table.chunk_by(|_, next| next & 0x80 == 0).for_each(|entry| {
            let change = match entry[0] >> 3 & 15 {
                form @ 10..=12 => i32::from(form) - 10,
                13 | 14 => signed(&entry[1..]),
                _ => 0,
            };
            runs.add(2 * (i32::from(entry[0] & 7) + 1), change);
        }),
    }
    runs.list.extend(is_cut.then_some((runs.position, 0)));
    runs.list
}

/// An instruction with no line of its own counts for the line before it.
struct Runs {
    list: Vec<(i32, u32)>,
    position: i32,
    line: i32,
}

impl Runs {
    fn add(&mut self, len: i32, change: i32) {
        self.line = self.line.wrapping_add(change);
        let line = self.line.try_into().unwrap_or(0);
        self.list.pop_if(|(from, _)| *from == self.position);
        // A module's first instruction has the line 0.
        if line != 0 && self.list.last().is_none_or(|(_, last)| *last != line) {
            self.list.push((self.position, line));
        }
        self.position += len;
    }
}

/// Six bits to a byte, the lowest first. The number's own lowest bit is its sign.
fn signed(bytes: &[u8]) -> i32 {
    let len = bytes.iter().position(|byte| byte & 0x40 == 0).map_or(0, |last| last + 1);
    let number =
        bytes[..len].iter().rev().fold(0, |number, byte| number << 6 | u32::from(byte & 0x3f));
    if number & 1 == 0 { (number >> 1) as i32 } else { -((number >> 1) as i32) }
}

#[cfg(test)]
mod tests {
    use super::decode;

    #[test]
    fn long_jumps_forwards_and_back_are_followed() {
        let expected = |step| [(0, 11), (4 / step, 211), (10 / step, 12)];
        assert_eq!(decode(9, &[0, 1, 4, 127, 0, 73, 6, 0x80, 0, 0xb9], 10, false), expected(1));
        let table = [4, 1, 0, 127, 4, 73, 2, 0x80, 0, 0x81, 2, 0xb8];
        assert_eq!(decode(10, &table, 10, false), expected(2));
        let table = [0xd9, 0, 1, 0xe9, 0x50, 6, 0xf8, 0xf0, 0x4f, 6, 0, 1, 2];
        assert_eq!(decode(11, &table, 10, false), expected(1));
    }

    #[test]
    fn past_the_end_of_a_cut_table_no_line_is_known() {
        assert_eq!(decode(12, &[0xd9, 0, 1], 10, true), [(0, 11), (4, 0)]);
    }
}
