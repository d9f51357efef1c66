//! The embedded store: one SQLite file, with a write-ahead log that is synced at every commit.

mod migrations;
mod packed;
mod read;
mod room;
mod volume;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context as _, Result};
use rusqlite::TransactionBehavior::Immediate;
use rusqlite::{Connection, OpenFlags, Params, params};

use self::packed::Number;
use self::read::FileReader;
use self::room::Pages;
use self::volume::{Volume, place};
use super::{Budget, DigestPart, Piece, PieceQuery, Reader, Store};
use crate::parts::Parts;
use crate::parts::symbols::body_in;
use crate::retention::{Expired, Period};

const BUSY_TIMEOUT: Duration = Duration::from_secs(20);
/// Expiry deletes a few rows at a time, so that uploads get their turn in between.
const EXPIRE_BATCHES: &str =
    "DELETE FROM batches WHERE key IN (SELECT key FROM batches WHERE volume = ? LIMIT 500)";
const EXPIRE_SYMBOLS: &str = "DELETE FROM symbols WHERE place IN
    (SELECT place FROM symbols WHERE place BETWEEN ? AND ? LIMIT 5000)";
/// A file's piece 0 goes first, as it says that the others are there.
const EXPIRE_PIECES: &str = "DELETE FROM debug_pieces WHERE rowid IN
    (SELECT rowid FROM debug_pieces WHERE period <= ? ORDER BY period, number LIMIT 500)";
/// Likewise a digest's head.
const EXPIRE_DIGESTS: &str = "DELETE FROM digests WHERE rowid IN
    (SELECT rowid FROM digests WHERE period <= ? ORDER BY period, section LIMIT 100)";
/// As much as many batches take.
const PROBE_BYTES: usize = 1 << 20;

pub struct Sqlite {
    path: PathBuf,
    writer: Mutex<Writer>,
    readers: Mutex<Vec<Connection>>,
}

struct Writer {
    connection: Connection,
    volume: Option<Volume>,
}

impl Sqlite {
    pub fn open(path: &Path) -> Result<Self> {
        // An absolute path has none of SQLite's special meanings, such as `:memory:`.
        let path = std::path::absolute(path)?;
        let connection = open_writer(&path)
            .with_context(|| format!("cannot open the store {}", path.display()))?;
        let writer = Mutex::new(Writer { connection, volume: None });
        Ok(Self { path, writer, readers: Mutex::default() })
    }

    /// `read` sees the store as it is at one instant.
    fn read<T>(&self, read: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        let idle = lock(&self.readers).pop();
        let mut reader = match idle {
            Some(reader) => reader,
            None => connect(&self.path, OpenFlags::SQLITE_OPEN_READ_ONLY)?,
        };
        let answer = read(&*reader.transaction()?)?;
        lock(&self.readers).push(reader);
        Ok(answer)
    }

    fn change<T>(&self, change: impl FnOnce(&mut Writer) -> Result<T>) -> Result<T> {
        let mut writer = lock(&self.writer);
        // On a full disk the log cannot grow, but it can start again from its beginning.
        change(&mut writer).inspect_err(|_| {
            let _ = writer.connection.execute_batch("PRAGMA wal_checkpoint(PASSIVE)");
        })
    }

    /// Runs the statement until it changes nothing.
    fn repeat(&self, sql: &str, parameters: impl Params + Copy) -> Result<()> {
        while self.change(|writer| Ok(writer.connection.execute(sql, parameters)?))? > 0 {
            std::thread::sleep(Duration::from_millis(10));
        }
        Ok(())
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    // A transaction that is dropped in a panic rolls back.
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn connect(path: &Path, flags: OpenFlags) -> Result<Connection> {
    let connection = Connection::open_with_flags(path, flags | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    connection.execute_batch("PRAGMA cache_size = -16384")?;
    Ok(connection)
}

fn open_writer(path: &Path) -> Result<Connection> {
    path.parent().map(std::fs::create_dir_all).transpose()?;
    let mut writer =
        connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE)?;
    writer.execute_batch(
        "PRAGMA page_size = 8192; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON",
    )?;
    migrations::check(&mut writer)?;
    writer.execute_batch("PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = 67108864")?;
    migrations::run(&mut writer)?;
    Ok(writer)
}

impl Store for Sqlite {
    fn write(&self, period: Period, batches: &[Parts]) -> Result<()> {
        self.change(|writer| {
            let to = writer.connection.transaction_with_behavior(Immediate)?;
            Pages::of(&to)?.check_room(&self.path)?;
            let mut volume = Volume::resume(writer.volume.take(), &to, period)?;
            volume.fill(&to, |volume| {
                batches.iter().try_for_each(|batch| {
                    volume.add(&to, batch, &|id| Ok(body_in(&batch.symbols, id)?.into()))
                })
            })?;
            to.commit()?;
            writer.volume = Some(volume);
            Ok(())
        })
    }

    fn write_interval(&self) -> Duration {
        Duration::ZERO
    }

    fn probe(&self, _: Period) -> Result<()> {
        self.check_room()?;
        let fill = format!("INSERT INTO probe VALUES (zeroblob({PROBE_BYTES}))");
        let probe = format!("DELETE FROM probe; {fill}; DELETE FROM probe");
        self.change(|writer| Ok(writer.connection.execute_batch(&probe)?))
    }

    fn check_room(&self) -> Result<()> {
        self.read(Pages::of)?.check_room(&self.path)
    }

    fn reader(&self, budget: Budget) -> Box<dyn Reader + '_> {
        Box::new(FileReader::new(self, budget))
    }

    fn periods(&self) -> Result<BTreeMap<Period, u64>> {
        self.read(|from| {
            let mut select =
                from.prepare_cached("SELECT period, sum(bytes) FROM volumes GROUP BY period")?;
            let periods = select.query_map([], |row| Ok((Period(row.get(0)?), row.get(1)?)))?;
            Ok(periods.collect::<Result<_, _>>()?)
        })
    }

    fn expire(&self, expired: Expired) -> Result<()> {
        let close = "UPDATE volumes SET is_expired = true WHERE period <= ? AND NOT is_expired";
        self.repeat(close, [expired.batches.0])?;
        self.repeat(EXPIRE_DIGESTS, [expired.batches.0])?;
        let volumes: Vec<(u64, u64)> = self.read(|from| {
            let mut select =
                from.prepare_cached("SELECT key, period FROM volumes WHERE is_expired")?;
            Ok(select.query_map([], |row| row.try_into())?.collect::<Result<_, _>>()?)
        })?;
        for (volume, period) in volumes {
            self.repeat(EXPIRE_BATCHES, [volume])?;
            if Period(period) <= expired.symbols {
                self.repeat(EXPIRE_SYMBOLS, [place(volume, 0), place(volume, Number::MAX)])?;
                self.repeat("DELETE FROM volumes WHERE key = ?", [volume])?;
            }
        }
        Ok(())
    }

    fn put_digest(&self, Period(period): Period, parts: &[DigestPart]) -> Result<()> {
        self.change(|writer| {
            let to = writer.connection.transaction_with_behavior(Immediate)?;
            Pages::of(&to)?.check_room(&self.path)?;
            for DigestPart { first_minute, digest, section, family, body } in parts {
                to.prepare_cached("INSERT INTO digests VALUES (?, ?, ?, ?, ?, ?)")?.execute(
                    params![section, first_minute, digest, *family as i64, period, body],
                )?;
            }
            to.execute(
                "UPDATE volumes SET bytes = bytes + ?
                 WHERE key = (SELECT max(key) FROM volumes WHERE period = ?)",
                [parts.iter().map(|part| part.body.len() as u64).sum(), period],
            )?;
            Ok(to.commit()?)
        })
    }

    fn put_pieces(&self, period: Period, pieces: &[Piece]) -> Result<()> {
        self.change(|writer| {
            let to = writer.connection.transaction_with_behavior(Immediate)?;
            Pages::of(&to)?.check_room(&self.path)?;
            for Piece { build, upload, number, body } in pieces {
                to.prepare_cached("INSERT INTO debug_pieces VALUES (?, ?, ?, ?, ?)")?
                    .execute(params![*build as i64, number, *upload as i64, period.0, body])?;
            }
            Ok(to.commit()?)
        })
    }

    fn pieces(&self, query: &PieceQuery) -> Result<Vec<Piece>> {
        let condition = query.condition(|&hash| (hash as i64).to_string());
        let sql = format!("SELECT build, upload, number, body FROM debug_pieces WHERE {condition}");
        let piece = |(build, upload, number, body): (i64, i64, _, _)| Piece {
            build: build as u64,
            upload: upload as u64,
            number,
            body,
        };
        self.read(|from| {
            let mut select = from.prepare(&sql)?;
            Ok(select.query_map([], |row| row.try_into().map(piece))?.collect::<Result<_, _>>()?)
        })
    }

    fn expire_pieces(&self, latest: Period) -> Result<()> {
        self.repeat(EXPIRE_PIECES, [latest.0])
    }

    fn settle(&self) -> Result<()> {
        Ok(lock(&self.writer).connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?)
    }

    fn size_bytes(&self) -> Result<u64> {
        Ok(self.read(Pages::of)?.used_bytes())
    }
}
