//! Seeded random damage, which must never panic, hang or invent a batch.

use std::fs::File;

use fastrand::Rng;
use profiler_proto::example::{BatchBuilder, service, service_in};
use profiler_proto::file::{Reader, Writer};
use profiler_tests::process::stdout_of;
use profiler_tests::recording::report;
use prost::Message as _;

use crate::Recording;

fn mutated(bytes: &[u8], random: &mut Rng) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    for _ in 0..random.usize(1..=3) {
        let at = random.usize(..bytes.len());
        let end = bytes.len().min(at + random.usize(1..40));
        match random.u8(..10) {
            0 => drop(bytes.drain(at..end)),
            1 => drop(bytes.splice(at..at, bytes[at..end].to_vec())),
            2 => bytes[at..end].fill(0xff),
            3..6 => bytes[at] = random.u8(..4),
            _ => bytes[at] ^= 1 << random.u8(..8),
        }
    }
    bytes
}

#[test]
fn a_damaged_file_gives_only_batches_that_were_written() {
    let written: Vec<_> = (0..8).map(service).collect();
    let file = std::fs::read(&Recording::of(written.clone()).path).unwrap();
    let mut random = Rng::with_seed(1);
    for _ in 0..1000 {
        let damaged = mutated(&file, &mut random);
        let Ok(reader) = Reader::new(&damaged[..]) else {
            assert_ne!(damaged[..16], file[..16]);
            continue;
        };
        let read: Vec<_> = reader.flatten().collect();
        // Each of three mutations can touch two batches.
        assert!(read.len() >= 2 && read.iter().all(|batch| written.contains(batch)));
    }
}

/// The checksums are right, so the damage gets past them to the decoder and to every format.
#[test]
fn damaged_messages_break_no_reader() {
    const BATCHES: u64 = 4000;
    let recording = Recording::of([]);
    let mut writer = Writer::new(File::create(&recording.path).unwrap()).unwrap();
    let ordered = service_in(BatchBuilder::new(0).ordered(true));
    let messages = [service(0), service(1), ordered].map(|batch| batch.encode_to_vec());
    let mut random = Rng::with_seed(2);
    for message in messages.iter().cycle().take(BATCHES as usize) {
        let message = mutated(message, &mut random);
        writer.write_body(&zstd::bulk::compress(&message, 1).unwrap()).unwrap();
    }

    let report = report(&recording.path, &["--by", "phase,activity,value,attribute,module"]);
    let [read, skipped] = ["batches", "skipped"].map(|key| report[key].as_u64().unwrap());
    assert_eq!(read + skipped, BATCHES);
    assert!(read.min(skipped) > BATCHES / 10, "{read} read and {skipped} skipped");
    stdout_of(&mut recording.command("report --tree"));
    stdout_of(&mut recording.command("diff --a type=server --b type=worker"));
    for format in ["jsonl", "folded", "pprof", "firefox", "otlp", "chromium", "html"] {
        stdout_of(&mut recording.command(&format!("export --format {format} -o /dev/null")));
    }
}
