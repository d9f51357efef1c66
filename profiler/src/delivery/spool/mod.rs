//! Batches on disk, from their seal until every receiver has answered for them.
//!
//! Batches are numbered, so their order owes nothing to the wall clock. One that has to go early is
//! renamed to a tombstone, which names the batch that will count it; once that batch is on disk, the
//! tombstone is removed. So after a crash at any point, each loss is still counted exactly once.

mod folder;
#[cfg(feature = "fuzz")]
pub mod fuzz;
mod names;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::Context as _;
use profiler_proto::file::{ReadError, Reader};
use profiler_proto::{Batch, encode_body};

use super::DeliveryStatus;
use folder::Folder;
pub use names::ReceiverKey;
use names::{Name, Reason, Tombstone, Worth};

const BLOCK_BYTES: u64 = 4096;
const HEADER_BYTES: u64 = 32;

pub struct Spool {
    folder: Folder,
    limit: u64,
    bytes: u64,
    next_number: u64,
    batches: BTreeMap<u64, Entry>,
    /// Not yet counted in any batch.
    tombstones: Vec<Tombstone>,
    /// For each receiver, the last batch that it has answered for.
    places: Vec<(ReceiverKey, u64)>,
    error: Option<String>,
}

struct Entry {
    worth: Worth,
    bytes: u64,
    /// How many couriers are sending it.
    loans: u32,
    /// Some receiver has it.
    stored: bool,
}

/// A batch that a courier is sending. It is not trimmed until the loan is settled.
pub struct Loan {
    pub number: u64,
    pub path: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    Stored,
    Refused,
    NotYet,
}

impl Loan {
    /// The batch, and its body as it was sealed.
    pub fn read(&self) -> Result<(Batch, Vec<u8>), ReadError> {
        let record = Reader::open(&self.path)?.next_record().ok_or(ReadError::Empty)??;
        Ok((record.decode()?, record.body))
    }

    /// Whether a failure to read is the host's, for now, and not the file's.
    pub fn may_pass(error: &ReadError) -> bool {
        let ReadError::Io(error) = error else { return false };
        matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM))
    }
}

impl Spool {
    pub fn open(path: &Path, limit: u64) -> anyhow::Result<Self> {
        let opened = Folder::open(path);
        let (folder, names) =
            opened.with_context(|| format!("cannot use the spool {}", path.display()))?;
        let (mut batches, mut tombstones, mut places) = (BTreeMap::new(), Vec::new(), Vec::new());
        for name in names {
            match name {
                // Only a copy by hand, or a restored backup, makes two of either.
                Name::Batch { number, .. } if batches.contains_key(&number) => folder.remove(name),
                Name::Place { receiver, .. } if places.iter().any(|(key, _)| *key == receiver) => {
                    folder.remove(name);
                }
                Name::Batch { number, worth } => {
                    let bytes = on_disk(folder.path_of(name).metadata().map_or(0, |it| it.len()));
                    batches.insert(number, Entry { worth, bytes, loans: 0, stored: false });
                }
                Name::Tombstone(tombstone) => tombstones.push(tombstone),
                Name::Place { receiver, number } => places.push((receiver, number)),
                Name::Version(_) => {}
            }
        }
        let answered = places.iter().map(|(_, number)| *number).max().unwrap_or(0);
        batches.range_mut(..=answered).for_each(|(_, entry)| entry.stored = true);
        let newest = batches.keys().copied().fold(answered, u64::max);
        for counted in tombstones.extract_if(.., |tombstone| tombstone.counted_by <= newest) {
            folder.remove(Name::Tombstone(counted));
        }
        let next_number = tombstones.iter().map(|it| it.counted_by).fold(newest + 1, u64::max);
        let bytes = batches.values().map(|entry| entry.bytes).sum();
        Ok(Self { folder, limit, bytes, next_number, batches, tombstones, places, error: None })
    }

    pub fn configure(&mut self, receivers: &[ReceiverKey], limit: u64) {
        self.limit = limit;
        for (receiver, number) in self.places.extract_if(.., |(key, _)| !receivers.contains(key)) {
            self.folder.remove(Name::Place { receiver, number });
        }
        for receiver in receivers {
            if self.place_of(*receiver).is_none() {
                self.places.push((*receiver, 0));
            }
        }
        self.remove_answered();
    }

    /// Adds the losses that no batch has counted yet, and writes the batch, or counts it as lost.
    pub fn append(&mut self, batch: &mut Batch) {
        let (own_worth, own_losses) = (Worth::of(batch), batch.lost.clone());
        match self.write(batch) {
            Ok(()) => {
                for counted in self.tombstones.drain(..) {
                    self.folder.remove(Name::Tombstone(counted));
                }
                self.error = None;
            }
            Err(error) => {
                (batch.samples_taken, batch.lost) = (own_worth.samples, own_losses);
                self.bury_unwritten(own_worth);
                if self.error.replace(error.to_string()).is_none() {
                    log::warn!(
                        "cannot write to the spool, so batches are counted as lost: {error}"
                    );
                }
            }
        }
        self.next_number += 1;
    }

    fn write(&mut self, batch: &mut Batch) -> io::Result<()> {
        let mut counted = 0;
        loop {
            self.tombstones[counted..].iter().for_each(|tombstone| tombstone.count_in(batch));
            counted = self.tombstones.len();
            let body = encode_body(batch);
            let bytes = on_disk(HEADER_BYTES + body.len() as u64);
            let no_room = || io::Error::other("`spool_limit` has no room for the batch");
            if bytes > self.limit {
                return Err(no_room());
            }
            if self.bytes + bytes > self.limit {
                self.trim(self.bytes + bytes - self.limit).ok_or_else(no_room)?;
                continue;
            }
            let (number, worth) = (self.next_number, Worth::of(batch));
            match self.folder.write(Name::Batch { number, worth }, &body) {
                Ok(()) => {
                    self.batches.insert(number, Entry { worth, bytes, loans: 0, stored: false });
                    self.bytes += bytes;
                    return Ok(());
                }
                Err(error) if is_full(&error) => self.trim(bytes).ok_or(error)?,
                Err(error) => return Err(error),
            }
        }
    }

    /// Frees this many bytes, oldest batch first. `None` if there are not enough.
    fn trim(&mut self, bytes: u64) -> Option<()> {
        let target = self.bytes.checked_sub(bytes)?;
        while self.bytes > target {
            let (oldest, _) = self.batches.iter().find(|(_, entry)| entry.loans == 0)?;
            self.bury(*oldest, Reason::Trimmed);
        }
        Some(())
    }

    fn bury(&mut self, number: u64, reason: Reason) {
        let Some(entry) = self.batches.remove(&number) else { return };
        self.bytes -= entry.bytes;
        let (reason, worth) =
            if entry.stored { (Reason::Missed, Worth::ONE_BATCH) } else { (reason, entry.worth) };
        let tombstone = Tombstone { reason, number, counted_by: self.next_number, worth };
        self.folder.replace(Name::Batch { number, worth: entry.worth }, Name::Tombstone(tombstone));
        self.tombstones.push(tombstone);
    }

    /// However long the disk stays full, one tombstone stands for all that was not written.
    fn bury_unwritten(&mut self, worth: Worth) {
        let (reason, number) = (Reason::Unwritten, self.next_number);
        let mut tombstone = Tombstone { reason, number, counted_by: number + 1, worth };
        match self.tombstones.iter_mut().find(|earlier| earlier.reason == reason) {
            Some(earlier) => {
                tombstone.worth = worth + earlier.worth;
                self.folder.replace(Name::Tombstone(*earlier), Name::Tombstone(tombstone));
                *earlier = tombstone;
            }
            None => self.add_tombstone(tombstone),
        }
    }

    fn add_tombstone(&mut self, tombstone: Tombstone) {
        // If even an empty file cannot be made, the loss is still counted unless the agent ends first.
        let _ = self.folder.create(Name::Tombstone(tombstone));
        self.tombstones.push(tombstone);
    }

    /// The oldest batch that the receiver has not answered for.
    pub fn lend(&mut self, receiver: ReceiverKey) -> Option<Loan> {
        let (&number, entry) = self.batches.range_mut(self.place_of(receiver)? + 1..).next()?;
        entry.loans += 1;
        Some(Loan { number, path: self.folder.path_of(Name::Batch { number, worth: entry.worth }) })
    }

    pub fn settle(&mut self, receiver: ReceiverKey, loan: &Loan, answer: Answer) {
        let number = loan.number;
        let Some(entry) = self.batches.get_mut(&number) else { return };
        entry.loans -= 1;
        entry.stored |= answer == Answer::Stored;
        let name = Name::Batch { number, worth: entry.worth };
        match answer {
            Answer::NotYet => return,
            Answer::Stored => {}
            Answer::Refused => self.refuse(receiver, number, name),
        }
        if let Some((_, place)) = self.places.iter_mut().find(|(key, _)| *key == receiver) {
            let old = Name::Place { receiver, number: std::mem::replace(place, number) };
            self.folder.replace(old, Name::Place { receiver, number });
        }
        self.remove_answered();
    }

    fn refuse(&mut self, receiver: ReceiverKey, number: u64, name: Name) {
        if let Err(error) = self.folder.set_aside(name, self.limit / 8) {
            log::warn!("cannot keep a copy of the refused batch: {error}");
        }
        if self.places.iter().any(|(other, place)| *other != receiver && *place < number) {
            let (reason, worth) = (Reason::Missed, Worth::ONE_BATCH);
            self.add_tombstone(Tombstone { reason, number, counted_by: self.next_number, worth });
        } else {
            self.bury(number, Reason::Refused);
        }
    }

    pub fn discard_damaged(&mut self, loan: &Loan) {
        self.bury(loan.number, Reason::Damaged);
    }

    /// With no receiver, batches stay until they are trimmed.
    fn remove_answered(&mut self) {
        let Some(answered) = self.places.iter().map(|(_, place)| *place).min() else { return };
        for (number, entry) in self.batches.extract_if(..=answered, |_, _| true) {
            self.bytes -= entry.bytes;
            self.folder.remove(Name::Batch { number, worth: entry.worth });
        }
    }

    fn place_of(&self, receiver: ReceiverKey) -> Option<u64> {
        self.places.iter().find(|(key, _)| *key == receiver).map(|(_, place)| *place)
    }

    pub fn waiting_for(&self, receiver: ReceiverKey) -> u64 {
        self.place_of(receiver).map_or(0, |place| self.batches.range(place + 1..).count() as u64)
    }

    pub fn status(&self) -> DeliveryStatus {
        DeliveryStatus {
            spool_batches: self.batches.len() as u64,
            spool_bytes: self.bytes,
            spool_limit_bytes: self.limit,
            spool_error: self.error.clone(),
            receivers: Vec::new(),
        }
    }
}

fn on_disk(bytes: u64) -> u64 {
    bytes.next_multiple_of(BLOCK_BYTES)
}

fn is_full(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
}
