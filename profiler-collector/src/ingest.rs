//! Writes uploads to the store. All that arrive during one write share the next, so a sync or an
//! insert serves many batches.

use std::sync::{Arc, mpsc};
use std::time::{Instant, SystemTime};

use anyhow::Result;
use rustc_hash::FxHashSet;
use tokio::sync::{OwnedSemaphorePermit, oneshot};

use crate::parts::Parts;
use crate::parts::symbols::{Bodies, Id};
use crate::retention::{Period, Retention};
use crate::store::Store;

/// Past this many, the ids of written symbols are forgotten, and symbols are written again.
const MAX_KNOWN_SYMBOLS: usize = 3_000_000;

/// The store failed, and the log says how.
#[derive(Debug)]
pub struct NotStored;

struct Upload {
    parts: Parts,
    /// Memory stays counted while it is in use, also after its client has left.
    memory: OwnedSemaphorePermit,
    stored: oneshot::Sender<()>,
}

pub struct Ingest(mpsc::Sender<Upload>);

impl Ingest {
    pub fn start(store: Arc<dyn Store>, retention: Retention) -> Result<Self> {
        let (sender, uploads) = mpsc::channel();
        let writer = Writer { store, retention, period: Period(0), known: FxHashSet::default() };
        std::thread::Builder::new().name("write".into()).spawn(move || writer.run(&uploads))?;
        Ok(Self(sender))
    }

    pub async fn store(&self, parts: Parts, memory: OwnedSemaphorePermit) -> Result<(), NotStored> {
        let (stored, outcome) = oneshot::channel();
        self.0.send(Upload { parts, memory, stored }).map_err(|_| NotStored)?;
        outcome.await.map_err(|_| NotStored)
    }
}

struct Writer {
    store: Arc<dyn Store>,
    retention: Retention,
    period: Period,
    /// The symbols that were written in `period`.
    known: FxHashSet<Id>,
}

impl Writer {
    fn run(mut self, uploads: &mpsc::Receiver<Upload>) {
        let mut is_failing = false;
        while let Ok(first) = uploads.recv() {
            let started = Instant::now();
            let group = [first].into_iter().chain(uploads.try_iter());
            let (mut batches, waiting): (Vec<_>, Vec<_>) =
                group.map(|it| (it.parts, (it.stored, it.memory))).unzip();
            let outcome = self.write(&mut batches);
            drop(batches);
            match (&outcome, is_failing) {
                (Err(error), false) => log::warn!("cannot store batches: {error:#}"),
                (Ok(()), true) => log::info!("the store takes batches again"),
                _ => {}
            }
            is_failing = outcome.is_err();
            for (stored, memory) in waiting {
                drop(memory);
                if !is_failing {
                    let _ = stored.send(());
                }
            }
            std::thread::sleep(self.store.write_interval().saturating_sub(started.elapsed()));
        }
    }

    fn write(&mut self, batches: &mut [Parts]) -> Result<()> {
        let period = self.retention.period_at(SystemTime::now());
        if period != self.period || self.known.len() > MAX_KNOWN_SYMBOLS {
            self.period = period;
            self.known.clear();
        }
        let symbols = batches.iter_mut().flat_map(|batch| std::mem::take(&mut batch.symbols));
        let new: Bodies = symbols.filter(|(id, _)| !self.known.contains(id)).collect();
        // A store that failed may come back with less than it had.
        self.store.write(period, batches, &new).inspect_err(|_| self.known.clear())?;
        self.known.extend(new.keys());
        Ok(())
    }
}
