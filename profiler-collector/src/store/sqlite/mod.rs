//! The embedded store: one SQLite file, with a write-ahead log that is synced at every commit.

mod packed_rows;
mod read;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use rusqlite::TransactionBehavior::Immediate;
use rusqlite::{Connection, OpenFlags, params};

use super::{Grouping, Listed, Listing, SCHEMA_VERSION, Scope, Store, Sums, check_version};
use crate::parts::symbols::{Bodies, Id, body_of};
use crate::parts::{Parts, Span};
use crate::retention::{Expired, Period};

const APPLICATION_ID: u32 = u32::from_be_bytes(*b"PhPr");
const BUSY_TIMEOUT: Duration = Duration::from_secs(20);
/// Expiry deletes this many rows at a time, so that uploads get their turn in between.
const EXPIRY_ROWS: usize = 500;

pub struct Sqlite {
    path: PathBuf,
    writer: Mutex<Connection>,
    readers: Mutex<Vec<Connection>>,
}

impl Sqlite {
    pub fn open(path: &Path) -> Result<Self> {
        // An absolute path has none of SQLite's special meanings, such as `:memory:`.
        let path = std::path::absolute(path)?;
        let writer = open_writer(&path)
            .with_context(|| format!("cannot open the store {}", path.display()))?;
        Ok(Self { path, writer: Mutex::new(writer), readers: Mutex::default() })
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
    let setup = writer.transaction_with_behavior(Immediate)?;
    let number = |sql| setup.query_row(sql, [], |row| row.get::<_, u64>(0));
    if number("SELECT count(*) FROM sqlite_schema")? == 0 {
        setup.execute_batch(include_str!("schema.sql"))?;
        setup.pragma_update(None, "application_id", APPLICATION_ID)?;
        setup.pragma_update(None, "user_version", SCHEMA_VERSION)?;
    }
    ensure!(
        number("PRAGMA application_id")? == u64::from(APPLICATION_ID),
        "it is another program's database: choose another path"
    );
    check_version(number("PRAGMA user_version")?)?;
    setup.commit()?;
    writer.execute_batch("PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = 67108864")?;
    Ok(writer)
}

fn insert_batch(to: &Connection, period: Period, batch: &Parts, series: &mut Bodies) -> Result<()> {
    let Parts { id, span: Span { start_ns, end_ns }, reach_ns, detail, .. } = batch;
    let mut insert = to.prepare_cached(
        "INSERT INTO batches VALUES (NULL, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO NOTHING",
    )?;
    let tags = body_of(batch.tags());
    if insert.execute(params![id, period.0, start_ns, end_ns, reach_ns, tags, detail])? == 0 {
        return Ok(());
    }
    let key = to.last_insert_rowid();
    let mut families = BTreeMap::new();
    for row in &batch.rows {
        packed_rows::put(row, families.entry(row.family as i64).or_default(), series);
    }
    let mut insert = to.prepare_cached("INSERT INTO sums VALUES (?, ?, ?, ?, ?, ?)")?;
    for (family, rows) in families {
        insert.execute(params![key, family, start_ns, end_ns, reach_ns, rows])?;
    }
    Ok(())
}

fn insert_symbols(to: &Connection, period: Period, symbols: &Bodies) -> Result<()> {
    let mut insert = to.prepare_cached(
        "INSERT INTO symbols VALUES (?1, ?2, ?3)
         ON CONFLICT DO UPDATE SET period = ?2 WHERE period < ?2",
    )?;
    for (&id, body) in symbols {
        insert.execute(params![id as i64, period.0, body])?;
    }
    Ok(())
}

impl Store for Sqlite {
    fn write(&self, period: Period, batches: &[Parts], symbols: &Bodies) -> Result<()> {
        let mut writer = lock(&self.writer);
        let transaction = writer.transaction_with_behavior(Immediate)?;
        let mut series = Bodies::default();
        for batch in batches {
            insert_batch(&transaction, period, batch, &mut series)?;
        }
        insert_symbols(&transaction, period, symbols)?;
        insert_symbols(&transaction, period, &series)?;
        Ok(transaction.commit()?)
    }

    fn write_interval(&self) -> Duration {
        Duration::ZERO
    }

    fn sum(&self, scope: &Scope, grouping: &Grouping) -> Result<Sums> {
        self.read(|from| read::sum(from, scope, grouping))
    }

    fn list(&self, scope: &Scope, listing: Listing) -> Result<Vec<Listed>> {
        self.read(|from| read::list(from, scope, listing))
    }

    fn details(&self, batches: &[Listed]) -> Result<Bodies> {
        let keys = batches.iter().map(|batch| batch.key);
        self.read(|from| read::blobs(from, "SELECT detail FROM batches WHERE key = ?", keys))
    }

    fn symbols(&self, ids: &[Id], _: Span) -> Result<Bodies> {
        self.read(|from| read::blobs(from, read::SYMBOL, ids.iter().copied()))
    }

    fn expire(&self, expired: Expired) -> Result<()> {
        for (table, period) in [("batches", expired.batches), ("symbols", expired.symbols)] {
            let delete = format!(
                "DELETE FROM {table} WHERE rowid IN
                 (SELECT rowid FROM {table} WHERE period <= ? LIMIT {EXPIRY_ROWS})"
            );
            while lock(&self.writer).execute(&delete, [period.0])? > 0 {
                std::thread::sleep(Duration::from_millis(10));
            }
        }
        Ok(())
    }

    fn settle(&self) -> Result<()> {
        Ok(lock(&self.writer).execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?)
    }

    fn size_bytes(&self) -> Result<u64> {
        let size = "SELECT (page_count - freelist_count) * page_size
                    FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
        self.read(|from| Ok(from.query_row(size, [], |row| row.get(0))?))
    }
}
