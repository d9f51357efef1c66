//! Files and bodies: what is written comes back, and what is damaged is named.

use profiler_proto::file::{ReadError, Reader, Writer};
use profiler_proto::{Batch, BodyError, decode_body, encode_body, example};

/// The file, and where each batch ends in it.
fn file_of(windows: u64) -> (Vec<u8>, Vec<usize>) {
    let mut writer = Writer::new(Vec::new()).unwrap();
    let write = |window| {
        writer.write(&example::service(window)).unwrap();
        writer.bytes_written() as usize
    };
    let ends = (0..windows).map(write).collect();
    (writer.into_inner(), ends)
}

fn read(bytes: &[u8]) -> (Vec<Batch>, Vec<ReadError>) {
    let (mut batches, mut errors) = (Vec::new(), Vec::new());
    for item in Reader::new(bytes).unwrap() {
        item.map_or_else(|error| errors.push(error), |batch| batches.push(batch));
    }
    (batches, errors)
}

#[test]
fn a_file_cut_anywhere_gives_its_complete_batches() {
    let (file, ends) = file_of(3);
    for length in 1..=file.len() {
        let (batches, errors) = read(&file[..length]);
        let whole = ends.iter().filter(|&&end| end <= length).count() as u64;
        assert_eq!(batches, (0..whole).map(example::service).collect::<Vec<_>>());
        if length == 16 || ends.contains(&length) {
            assert!(errors.is_empty(), "{errors:?}");
        } else {
            assert!(matches!(errors[..], [ReadError::Cut { .. }]), "{length}: {errors:?}");
        }
    }
}

#[test]
fn any_damaged_byte_costs_only_its_own_batch() {
    let (file, ends) = file_of(3);
    for position in ends[0]..ends[1] {
        let mut damaged = file.clone();
        damaged[position] ^= 0x10;
        let (batches, errors) = read(&damaged);
        assert_eq!(batches, [example::service(0), example::service(2)]);
        let [ReadError::Damaged { offset, length }] = errors[..] else { panic!("{errors:?}") };
        assert_eq!((offset as usize, (offset + length) as usize), (ends[0], ends[1]));
    }
}

#[test]
fn files_can_be_joined_even_after_a_cut_or_a_long_hole() {
    let (file, _) = file_of(2);
    let (batches, errors) = read(&[&file[..file.len() - 9], &file, &[0; 200_000], &file].concat());
    assert_eq!((batches.len(), errors.len()), (5, 2));
}

#[test]
fn other_files_are_named_as_such() {
    let error = |bytes: &[u8]| Reader::new(bytes).err().unwrap().to_string();
    assert!(error(b"").contains("empty"));
    assert!(error(b"hello").contains("not a phaseprof recording"));
    assert!(error(b"PERFILE2 and more").contains("perf.data"));
    let (mut later, _) = file_of(1);
    later[12] = 2;
    assert!(error(&later).contains("format version 2"));
}

#[test]
fn a_batch_that_points_outside_its_tables_is_refused() {
    let faults: [fn(&mut Batch); 9] = [
        |batch| batch.modules[0].path = 9999,
        |batch| batch.frames[0].module = 9999,
        |batch| batch.frames[0].lines[0].file = 9999,
        |batch| batch.stacks[0].frames[0] = 9999,
        |batch| batch.processes[0].phases[0].name = 9999,
        |batch| batch.processes[0].phases.truncate(2),
        |batch| batch.profiles[0].process = 9999,
        |batch| batch.profiles[0].samples[0].stack = 9999,
        |batch| batch.profiles[1].markers[0].name = 9999,
    ];
    for fault in faults {
        let mut batch = example::service(0);
        fault(&mut batch);
        assert!(matches!(decode_body(&encode_body(&batch)), Err(BodyError::Invalid(_))));
    }
    let later = Batch { version: 2, ..example::service(0) };
    assert!(matches!(decode_body(&encode_body(&later)), Err(BodyError::LaterVersion(2))));
}

#[test]
fn small_bodies_that_would_fill_memory_are_refused() {
    let form = |body: Vec<u8>| match decode_body(&body) {
        Err(BodyError::TooLarge { form, .. }) => form,
        other => panic!("{:?}", other.err()),
    };
    let zeros = vec![0; 65 << 20];
    assert_eq!(form(zstd::bulk::compress(&zeros, 1).unwrap()), "encoded");
    // A stream does not say how long it is.
    assert_eq!(form(zstd::encode_all(&zeros[..], 1).unwrap()), "encoded");
    let empty_profiles = [14 << 3 | 2, 0].repeat(10 << 20);
    assert_eq!(form(zstd::bulk::compress(&empty_profiles, 1).unwrap()), "in memory");
}

#[test]
fn the_books_stay_balanced_when_losses_are_added() {
    let mut batch = example::service(0);
    batch.add_loss("ring_full", profiler_proto::loss::Unit::Samples, 4);
    batch.add_loss("log_overflow", profiler_proto::loss::Unit::Markers, 9);
    assert_eq!((batch.samples_taken, batch.samples_lost(), batch.lost.len()), (208, 7, 2));
    assert!(batch.is_balanced());
}
