//! The tables. Each server has its own; in a cluster, a `Distributed` table stands over each.

use anyhow::{Result, ensure};
use reqwest::Url;

use super::Address;
use super::client::Client;
use super::row_binary::take;
use crate::parts::labels::Dimension;
use crate::store::{SCHEMA_VERSION, check_version};

/// With these an insert is on disk when it is answered, and stays so. ClickHouse 18 has none.
const SYNCS: [&str; 3] =
    ["fsync_after_insert", "fsync_part_directory", "min_rows_to_fsync_after_merge"];

#[derive(Clone, Copy)]
pub enum Table {
    Symbols,
    Sums,
    Batches,
}

impl Table {
    pub fn name(self) -> &'static str {
        match self {
            Self::Symbols => "symbols",
            Self::Sums => "sums",
            Self::Batches => "batches",
        }
    }

    /// One server's share.
    pub fn local(self, address: &Address) -> String {
        format!("`{}`.{}", address.database, self.name())
    }

    pub fn whole(self, address: &Address) -> String {
        self.local(address) + if address.cluster.is_some() { "_all" } else { "" }
    }

    /// It ends in a list of settings.
    fn definition(self) -> String {
        // `hour` is that of `end_ns`. With `start_ns` after it, the key bounds both ends of a range.
        let head = "period UInt64, lot UInt64, attempt UInt64, \
                    hour UInt64, start_ns UInt64, end_ns UInt64, reach_ns UInt64";
        let labels = Dimension::ALL.map(|it| format!("{} UInt64", column(it))).join(", ");
        match self {
            Self::Symbols => "(period UInt64, id UInt64, body String) ENGINE = ReplacingMergeTree \
                 PARTITION BY period ORDER BY id SETTINGS index_granularity = 128"
                .into(),
            Self::Sums => format!(
                "({head}, family UInt64, {labels}, tags Array(UInt64), \
                 stacks Array(UInt64), counts Array(UInt64), weights Array(UInt64)) \
                 ENGINE = MergeTree PARTITION BY period ORDER BY (family, hour, start_ns) \
                 SETTINGS index_granularity = 1024"
            ),
            Self::Batches => format!(
                "({head}, id String, tags Array(UInt64), detail String) \
                 ENGINE = MergeTree PARTITION BY period ORDER BY (hour, start_ns) \
                 SETTINGS index_granularity = 128"
            ),
        }
    }

    fn sharding_key(self) -> &'static str {
        match self {
            Self::Symbols => "intHash32(id)",
            Self::Sums | Self::Batches => "lot",
        }
    }
}

pub fn column(dimension: Dimension) -> String {
    format!("{}_label", dimension.name().replace('-', "_"))
}

/// Any number of collectors may do this at once.
pub fn create(client: &Client, address: &Address, server: &Url) -> Result<()> {
    let Address { database, cluster, servers, .. } = address;
    let run = |sql: String| client.query_on(server, &sql);
    let number = |sql: String| take::<u64>(&mut &run(sql)?[..]);
    if let Some(cluster) = cluster {
        let count = format!("SELECT count() FROM system.clusters WHERE cluster = '{cluster}'");
        // These tables do not replicate, so a query could meet a replica that lacks a batch.
        ensure!(
            number(format!("{count} AND replica_num > 1"))? == 0,
            "the cluster `{cluster}` has replicas: name one that has one server in each shard"
        );
        let members = number(count)?;
        ensure!(
            members == servers.len() as u64,
            "{server} knows {members} servers in the cluster `{cluster}`, and --store lists {}: \
             name a cluster of its remote_servers, and list every server",
            servers.len()
        );
    }
    run(format!("CREATE DATABASE IF NOT EXISTS `{database}`"))?;
    run(format!(
        "CREATE VIEW IF NOT EXISTS `{database}`.schema_version \
         AS SELECT toUInt64({SCHEMA_VERSION}) AS version"
    ))?;
    check_version(number(format!("SELECT version FROM `{database}`.schema_version"))?)?;
    let known = client.strings_on(server, "SELECT name FROM system.merge_tree_settings")?;
    let syncs = SYNCS.iter().filter(|&name| known.iter().any(|known| known == name));
    let syncs: String = syncs.map(|name| format!(", {name} = 1")).collect();
    for table in [Table::Symbols, Table::Sums, Table::Batches] {
        let (local, whole) = (table.local(address), table.whole(address));
        run(format!("CREATE TABLE IF NOT EXISTS {local} {}{syncs}", table.definition()))?;
        if let Some(cluster) = cluster {
            let (name, key) = (table.name(), table.sharding_key());
            run(format!(
                "CREATE TABLE IF NOT EXISTS {whole} AS {local} \
                 ENGINE = Distributed('{cluster}', '{database}', '{name}', {key})"
            ))?;
        }
    }
    Ok(())
}
