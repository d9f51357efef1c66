//! The tables. Each server has its own. In a cluster without replicas, a `Distributed` table stands
//! over each.

use anyhow::{Result, ensure};
use reqwest::Url;

use super::client::{Client, Refused};
use crate::parts::labels::Dimension;
use crate::store::check_version;

/// Version 2 has the tables of version 1, and [another form](super::stack_order) of new details. A table that
/// older collectors can ignore is added without raising this.
const VERSION: u64 = 2;
/// Other collectors may be raising the version too, and the view that holds it is missing meanwhile.
const VERSION_TRIES: usize = 5;

/// With these an insert is on disk when it is answered, and stays so. ClickHouse 18 has none.
const SYNCS: [&str; 3] =
    ["fsync_after_insert", "fsync_part_directory", "min_rows_to_fsync_after_merge"];

/// Where the tables are.
#[derive(Clone)]
pub struct Tables {
    pub database: String,
    /// The cluster that `Distributed` tables span, if there are any.
    pub distributed_over: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Table {
    Symbols,
    Sums,
    Batches,
    DebugPieces,
    Digests,
}

impl Table {
    pub const ALL: [Self; 5] =
        [Self::Symbols, Self::Sums, Self::Batches, Self::DebugPieces, Self::Digests];

    pub fn name(self) -> &'static str {
        match self {
            Self::Symbols => "symbols",
            Self::Sums => "sums",
            Self::Batches => "batches",
            Self::DebugPieces => "debug_pieces",
            Self::Digests => "digests",
        }
    }

    /// One server's share.
    pub fn local(self, tables: &Tables) -> String {
        format!("`{}`.{}", tables.database, self.name())
    }

    /// All that one server can speak for.
    pub fn whole(self, tables: &Tables) -> String {
        self.local(tables) + if tables.distributed_over.is_some() { "_all" } else { "" }
    }

    /// It ends in a list of settings. `engine` is given the engine's plain name.
    pub fn definition(self, engine: impl Fn(&str) -> String) -> String {
        let engine = engine(if self == Self::Symbols { "ReplacingMergeTree" } else { "MergeTree" });
        // `hour` is that of `end_ns`. With `start_ns` after it, the key bounds both ends of a range.
        let head = "period UInt64, lot UInt64, attempt UInt64, \
                    hour UInt64, start_ns UInt64, end_ns UInt64, reach_ns UInt64";
        let labels = Dimension::ALL.map(|it| format!("{} UInt64", column(it))).join(", ");
        match self {
            Self::Symbols => format!(
                "(period UInt64, id UInt64, body String) ENGINE = {engine} \
                 PARTITION BY period ORDER BY id SETTINGS index_granularity = 128"
            ),
            Self::DebugPieces => format!(
                "(period UInt64, build UInt64, upload UInt64, number UInt64, body String) \
                 ENGINE = {engine} PARTITION BY period ORDER BY (build, number) \
                 SETTINGS index_granularity = 32"
            ),
            Self::Digests => format!(
                "(period UInt64, first_minute UInt64, digest UInt64, section UInt64, \
                 family UInt64, body String) ENGINE = {engine} PARTITION BY period \
                 ORDER BY (section, family, first_minute) SETTINGS index_granularity = 4"
            ),
            Self::Sums => format!(
                "({head}, family UInt64, {labels}, tags Array(UInt64), \
                 stacks Array(UInt64), counts Array(UInt64), weights Array(UInt64)) \
                 ENGINE = {engine} PARTITION BY period ORDER BY (family, hour, start_ns) \
                 SETTINGS index_granularity = 1024"
            ),
            Self::Batches => format!(
                "({head}, id String, tags Array(UInt64), detail String) \
                 ENGINE = {engine} PARTITION BY period ORDER BY (hour, start_ns) \
                 SETTINGS index_granularity = 128"
            ),
        }
    }

    fn sharding_key(self) -> &'static str {
        match self {
            Self::Symbols => "intHash32(id)",
            Self::Sums | Self::Batches => "lot",
            Self::DebugPieces => "intHash32(build)",
            Self::Digests => "digest",
        }
    }
}

pub fn column(dimension: Dimension) -> String {
    format!("{}_label", dimension.name().replace('-', "_"))
}

/// Creates the database, or raises its version. Gives the settings to add to each definition.
pub fn prepare(client: &Client, tables: &Tables, server: &Url) -> Result<String> {
    let (database, run) = (&tables.database, |sql: &str| client.query(server, sql));
    run(&format!("CREATE DATABASE IF NOT EXISTS `{database}`"))?;
    let view = format!("`{database}`.schema_version");
    let version = || {
        run(&format!("CREATE VIEW IF NOT EXISTS {view} AS SELECT toUInt64({VERSION}) AS version"))?;
        run(&format!("SELECT version FROM {view}"))?.first::<u64>()
    };
    for _ in 1..VERSION_TRIES {
        match version() {
            Ok(VERSION..) => break,
            Ok(_) => drop(run(&format!("DROP TABLE IF EXISTS {view}"))),
            Err(error) if error.is::<Refused>() => {}
            Err(error) => return Err(error),
        }
    }
    let version = version()?;
    ensure!(version >= VERSION, "cannot upgrade it: let the user drop {view}");
    check_version(version, VERSION)?;
    let known: Vec<String> = run("SELECT name FROM system.merge_tree_settings")?.all()?;
    let syncs = SYNCS.iter().filter(|&name| known.iter().any(|known| known == name));
    Ok(syncs.map(|name| format!(", {name} = 1")).collect())
}

/// Without replicas. Any number of collectors may do this at once.
pub fn create(client: &Client, tables: &Tables, server: &Url) -> Result<()> {
    let (syncs, run) = (prepare(client, tables, server)?, |sql: &str| client.query(server, sql));
    for table in Table::ALL {
        let (local, whole) = (table.local(tables), table.whole(tables));
        let definition = table.definition(str::to_owned);
        run(&format!("CREATE TABLE IF NOT EXISTS {local} {definition}{syncs}"))?;
        if let Some(cluster) = &tables.distributed_over {
            let (database, name, key) = (&tables.database, table.name(), table.sharding_key());
            run(&format!(
                "CREATE TABLE IF NOT EXISTS {whole} AS {local} \
                 ENGINE = Distributed('{cluster}', '{database}', '{name}', {key})"
            ))?;
        }
    }
    Ok(())
}

/// The periods of which this server's table has data.
pub fn partitions(client: &Client, tables: &Tables, server: &Url, table: &str) -> Result<Vec<u64>> {
    let sql = format!(
        "SELECT DISTINCT toUInt64(partition) FROM system.parts \
         WHERE active AND database = '{}' AND table = '{table}'",
        tables.database
    );
    client.query(server, &sql)?.all()
}
