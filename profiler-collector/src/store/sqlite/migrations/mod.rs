//! Takes a file from any earlier version to the latest. A new file starts at version 0.
//!
//! A migration changes the tables and the version in one transaction, and then moves the data in
//! many short ones. What is left to move can be seen in the file, so after a kill the next start
//! goes on from there. A migration that has been released is never edited.

mod into_volumes;

use anyhow::{Result, ensure};
use rusqlite::Connection;
use rusqlite::TransactionBehavior::Immediate;

use crate::store::check_version;

const APPLICATION_ID: u32 = u32::from_be_bytes(*b"PhPr");

struct Migration {
    tables: &'static str,
    /// It runs again at every start, until a later migration has begun.
    move_data: fn(&mut Connection) -> Result<()>,
}

/// The first leads to version 1.
const MIGRATIONS: [Migration; 3] = [
    Migration { tables: include_str!("1.sql"), move_data: |_| Ok(()) },
    Migration { tables: include_str!("2.sql"), move_data: into_volumes::move_data },
    Migration { tables: include_str!("3.sql"), move_data: |_| Ok(()) },
];

fn number(store: &Connection, sql: &str) -> Result<u64> {
    Ok(store.query_row(sql, [], |row| row.get(0))?)
}

/// Writes nothing.
pub fn check(store: &mut Connection) -> Result<()> {
    let store = store.transaction()?;
    ensure!(
        number(&store, "PRAGMA application_id")? == u64::from(APPLICATION_ID)
            || number(&store, "SELECT count(*) FROM sqlite_schema")? == 0,
        "it is another program's database: choose another path"
    );
    check_version(number(&store, "PRAGMA user_version")?, MIGRATIONS.len() as u64)
}

/// Several collectors may do this at once.
pub fn run(store: &mut Connection) -> Result<()> {
    for (version, migration) in (1..).zip(MIGRATIONS) {
        let change = store.transaction_with_behavior(Immediate)?;
        let found = number(&change, "PRAGMA user_version")?;
        if found < version {
            change.execute_batch(migration.tables)?;
            change.pragma_update(None, "application_id", APPLICATION_ID)?;
            change.pragma_update(None, "user_version", version)?;
        }
        change.commit()?;
        if found <= version {
            (migration.move_data)(store)?;
        }
    }
    Ok(())
}
