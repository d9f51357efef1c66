use std::os::unix::fs::FileExt as _;

use super::perf_map::PerfMap;
use super::process::Write;

/// A map that is written in three parts must give the names that it gives when it is read whole.
pub fn read_as_it_grows(input: &[u8]) {
    let (file, mut writes) = (crate::fuzz::file_of(&[]), Vec::new());
    let (mut grown, mut whole) = (PerfMap::default(), PerfMap::default());
    for part in 1..=3 {
        let length = input.len() * part / 3;
        file.write_all_at(&input[..length], 0).expect("room");
        writes.push(Write { time_ns: part as u64, length: length as u64 });
        grown.update(&file).expect("it can be read");
    }
    whole.update(&file).expect("it can be read");
    let words = input.split(u8::is_ascii_whitespace).filter_map(|word| str::from_utf8(word).ok());
    for address in words.filter_map(|word| u64::from_str_radix(word, 16).ok()).take(16) {
        for time_ns in 0..4 {
            let [grown, whole] =
                [&grown, &whole].map(|map| map.find(&file, &writes, address, time_ns));
            assert_eq!(grown, whole);
        }
    }
}
