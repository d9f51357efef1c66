//! Fills a store with copies of the batches that it has, far sooner than uploads would.

use anyhow::{Result, bail};
use profiler_tests::collector::{Cluster, Store, in_parallel};
use profiler_tests::process::wait_for;

use super::HOUR_NS;
use super::fleet::Fleet;

const BATCHES_AT_ONCE: u64 = 120_000;

/// Copies the fleet's batches into the past, under new ids, until they fill `length_ns`.
pub fn fill(store: &Store, fleet: &Fleet, length_ns: u64) -> Result<()> {
    let most_ns = BATCHES_AT_ONCE / fleet.bodies.len() as u64 * fleet.length_ns;
    let mut filled_ns = fleet.length_ns;
    while filled_ns < length_ns {
        let more_ns = filled_ns.min(length_ns - filled_ns).min(most_ns);
        let source = format!("start_ns >= {}", fleet.end_unix_ns - more_ns);
        let shift_ns = -(filled_ns as i64);
        match store {
            Store::Sqlite(_) => in_sqlite(&store.location(), &source, shift_ns)?,
            Store::Cluster(cluster) => {
                in_parallel(2, 2, |shard| in_clickhouse(cluster, shard, &source, shift_ns));
            }
            Store::Chdb(_) => bail!("chdb is for tests"),
        }
        filled_ns += more_ns;
    }
    wait_for_merges(store);
    // So that the kernel's writing does not fall into a measurement.
    let _ = std::process::Command::new("sync").arg("-f").arg(std::env::temp_dir()).status();
    Ok(())
}

fn in_sqlite(path: &str, source: &str, shift_ns: i64) -> Result<()> {
    let store = rusqlite::Connection::open(path)?;
    let last: i64 = store.query_row("SELECT max(key) FROM batches", [], |row| row.get(0))?;
    let times = format!("start_ns + {shift_ns}, end_ns + {shift_ns}, reach_ns");
    let keys = format!("SELECT key FROM batches INDEXED BY batches_by_time WHERE {source}");
    // In order of time, as uploads would come.
    Ok(store.execute_batch(&format!(
        "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;
         CREATE TEMP TABLE copied AS {keys} ORDER BY end_ns;
         INSERT INTO batches SELECT {last} + copied.rowid, randomblob(16), volume, {times},
             tags, stacks, detail
         FROM copied CROSS JOIN batches USING (key);
         INSERT INTO sums SELECT {last} + copied.rowid, volume, family, {times}, rows
         FROM copied CROSS JOIN sums ON batch = copied.key"
    ))?)
}

fn in_clickhouse(cluster: &Cluster, shard: usize, source: &str, shift_ns: i64) {
    let shifted = |column: &str| format!("toUInt64({column} + {shift_ns})");
    for table in ["sums", "batches"] {
        let of_table = format!("database = 'phaseprof' AND table = '{table}'");
        let columns =
            cluster.sql(shard, &format!("SELECT name FROM system.columns WHERE {of_table}"));
        let values = columns.lines().map(|column| match column {
            "attempt" => format!("cityHash64(attempt, toInt64({shift_ns}))"),
            "id" => format!("toString(sipHash128(concat(id, '{shift_ns}')))"),
            "hour" => format!("intDiv({}, {HOUR_NS})", shifted("end_ns")),
            "start_ns" | "end_ns" => shifted(column),
            _ => column.into(),
        });
        let [columns, values] =
            [columns.trim().replace('\n', ","), Vec::from_iter(values).join(",")];
        let table = format!("phaseprof.{table}");
        let copy =
            format!("INSERT INTO {table} ({columns}) SELECT {values} FROM {table} WHERE {source}");
        cluster.sql(shard, &copy);
    }
}

pub fn wait_for_merges(store: &Store) {
    let Store::Cluster(cluster) = store else { return };
    let is_idle = |shard| cluster.sql(shard, "SELECT count() FROM system.merges") == "0\n";
    wait_for("ClickHouse's merges", || {
        std::thread::sleep(std::time::Duration::from_millis(500));
        (0..2).all(is_idle).then_some(())
    });
}
