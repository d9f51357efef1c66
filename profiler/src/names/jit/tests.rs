//! Reading perf maps that grow, are written anew, and are damaged.

use std::fs::File;
use std::os::unix::fs::FileExt as _;

use super::perf_map::PerfMap;
use super::process::Write;
use crate::names::reason;

fn rewrite(file: &File, map: &mut PerfMap, text: &[u8]) {
    file.set_len(0).and_then(|()| file.write_all_at(text, 0)).unwrap();
    map.update(file).unwrap();
}

#[test]
fn an_address_has_the_name_that_it_had_at_the_time() {
    let (file, mut map) = (tempfile::tempfile().unwrap(), PerfMap::default());
    rewrite(&file, &mut map, b"100 20 old\n0x110 0x8 new one\n200 8 unfini");
    let writes = [Write { time_ns: 10, length: 11 }, Write { time_ns: 20, length: 29 }];
    let find = |address, time_ns| map.find(&file, &writes, address, time_ns);
    assert_eq!(find(0x110, 5).as_deref(), Ok("old"));
    assert_eq!(find(0x110, 15).as_deref(), Ok("old"));
    assert_eq!(find(0x110, 25).as_deref(), Ok("new one"));
    assert_eq!(find(0x120, 25), Err(reason::NOT_IN_PERF_MAP));
    assert_eq!(find(0x200, 25), Err(reason::NOT_IN_PERF_MAP));
}

#[test]
fn damage_costs_only_the_lines_that_it_touches() {
    let line = |number: u64| format!("{:x} 40 function {number}\n", 0x7f00_0000 + number * 64);
    let good: String = (0..100).map(line).collect();
    let (file, mut random) = (tempfile::tempfile().unwrap(), fastrand::Rng::with_seed(9));
    let (mut right, mut other) = (0, 0);
    for _ in 0..1000 {
        let (mut text, mut map) = (good.clone().into_bytes(), PerfMap::default());
        for _ in 0..random.usize(1..6) {
            let (at, byte) = (random.usize(..text.len() - 8), [random.u8(..)]);
            let pieces: [&[u8]; 6] = [b"", b"\n", b" ", b"ffffffffffffffff", &[0; 5000], &byte];
            text.splice(at..at + random.usize(..8), pieces[random.usize(..6)].iter().copied());
        }
        // It is read in two parts, as a map that is being written is.
        rewrite(&file, &mut map, &text[..random.usize(..text.len())]);
        rewrite(&file, &mut map, &text);
        for number in 0..100 {
            match map.find(&file, &[], 0x7f00_0000 + number * 64, 0) {
                Ok(name) if *name == format!("function {number}") => right += 1,
                _ => other += 1,
            }
        }
        let _ = [0, u64::MAX].map(|address| map.find(&file, &[], address, 0));
    }
    assert!(other > 1000 && right > other * 10, "{right} right, {other} not");
}
