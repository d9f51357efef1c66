use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt as _;

use profiler_proto::example::BatchBuilder;

use super::{Answer, BLOCK_BYTES, ReceiverKey, Spool};

/// Each line is the name of a file in the spool, then `/` and its content. Whatever they are, a
/// batch that is added must come out, and be valid.
pub fn open_and_deliver(input: &[u8]) {
    let folder = tempfile::tempdir_in("/dev/shm").expect("a folder");
    for line in input.split(|byte| *byte == b'\n').take(16) {
        let (name, content) = line.split_at(line.iter().take_while(|byte| **byte != b'/').count());
        let _ = fs::write(
            folder.path().join(OsStr::from_bytes(name)),
            content.get(1..).unwrap_or_default(),
        );
    }
    let (receiver, limit) = (ReceiverKey::of("receiver"), 4 * BLOCK_BYTES);
    let open = || {
        let mut spool = Spool::open(folder.path(), limit).ok()?;
        spool.configure(&[receiver], limit);
        Some(spool)
    };
    let Some(mut spool) = open() else { return };
    let mut batch = BatchBuilder::new(0).process(1, "app").sample("main", 1).build();
    spool.append(&mut batch);
    drop(spool);

    let (mut spool, mut last) = (open().expect("it opens again"), None);
    while let Some(loan) = spool.lend(receiver) {
        match loan.read() {
            Ok((read, _)) => {
                spool.settle(receiver, &loan, Answer::Stored);
                last = Some(read);
            }
            Err(_) => spool.discard_damaged(&loan),
        }
    }
    assert_eq!(last, Some(batch));
}
