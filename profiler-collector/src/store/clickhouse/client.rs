//! ClickHouse's HTTP interface.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use reqwest::Url;
use reqwest::blocking::RequestBuilder;

use super::Address;
use super::row_binary::take;

pub const PASSWORD_VARIABLE: &str = "PHASEPROF_CLICKHOUSE_PASSWORD";

const INSERT_TIMEOUT: Duration = Duration::from_secs(20);
const QUERY_TIMEOUT: Duration = Duration::from_secs(120);

/// The store's promises rest on these, so they go with every statement, whatever the user's profile.
const SETTINGS: &[(&str, &str)] = &[
    ("default_format", "RowBinary"),
    // Otherwise an error can follow the status 200 and half an answer.
    ("wait_end_of_query", "1"),
    ("send_progress_in_http_headers", "0"),
    ("insert_distributed_sync", "1"),
    ("skip_unavailable_shards", "0"),
    ("connect_timeout_with_failover_ms", "2000"),
    ("max_execution_time", "120"),
    ("max_query_size", "4194304"),
    // A limit in the profile must fail a query, and not shorten its answer.
    ("group_by_overflow_mode", "throw"),
    ("read_overflow_mode", "throw"),
    ("result_overflow_mode", "throw"),
    ("set_overflow_mode", "throw"),
    ("sort_overflow_mode", "throw"),
    ("timeout_overflow_mode", "throw"),
];

/// The same, of later versions. A server refuses a setting that it does not know.
const LATER_SETTINGS: &[(&str, &str)] = &[
    ("async_insert", "0"),
    ("use_query_cache", "0"),
    ("use_query_condition_cache", "0"),
    // Each shard must look for commits in its own table.
    ("prefer_global_in_and_join", "0"),
    ("read_overflow_mode_leaf", "throw"),
    ("timeout_overflow_mode_leaf", "throw"),
    // By default a partition of over 50 GB cannot be dropped, and so would never expire.
    ("max_partition_size_to_drop", "0"),
];

pub struct Client {
    http: reqwest::blocking::Client,
    pub servers: Vec<Url>,
    user: String,
    password: Option<String>,
    settings: Vec<(&'static str, &'static str)>,
    turn: AtomicUsize,
}

impl Client {
    pub fn new(address: &Address) -> Result<Self> {
        let http = reqwest::blocking::Client::builder()
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(Duration::from_secs(5))
            // Below the 3 s after which a server closes an idle connection.
            .pool_idle_timeout(Duration::from_secs(1))
            .tls_built_in_root_certs(address.servers[0].scheme() == "https")
            .build()?;
        let mut client = Self {
            http,
            servers: address.servers.clone(),
            user: address.user.clone().unwrap_or_else(|| "default".into()),
            password: std::env::var(PASSWORD_VARIABLE).ok(),
            settings: SETTINGS.into(),
            turn: AtomicUsize::new(0),
        };
        let mut later = LATER_SETTINGS.to_vec();
        for server in &client.servers {
            let known = client.strings_on(server, "SELECT name FROM system.settings")?;
            later.retain(|(name, _)| known.iter().any(|known| known == name));
        }
        client.settings.extend(later);
        Ok(client)
    }

    /// The servers take turns at leading a statement.
    fn next_server(&self) -> &Url {
        &self.servers[self.turn.fetch_add(1, Ordering::Relaxed) % self.servers.len()]
    }

    pub fn query(&self, sql: &str) -> Result<Vec<u8>> {
        self.query_on(self.next_server(), sql)
    }

    pub fn query_on(&self, server: &Url, sql: &str) -> Result<Vec<u8>> {
        self.send(server, |request| request.timeout(QUERY_TIMEOUT).body(sql.to_owned()))
    }

    /// The answer to a query for one column of text.
    pub fn strings_on(&self, server: &Url, sql: &str) -> Result<Vec<String>> {
        let mut answer = &self.query_on(server, sql)?[..];
        std::iter::from_fn(|| (!answer.is_empty()).then(|| take(&mut answer))).collect()
    }

    /// Never tried again here: an insert that failed may have stored some of its rows.
    pub fn insert(&self, table: &str, rows: Vec<u8>) -> Result<()> {
        if !rows.is_empty() {
            let sql = [("query", format!("INSERT INTO {table} FORMAT RowBinary"))];
            self.send(self.next_server(), |it| it.timeout(INSERT_TIMEOUT).query(&sql).body(rows))?;
        }
        Ok(())
    }

    fn send(
        &self,
        server: &Url,
        complete: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<Vec<u8>> {
        let request = self.http.post(server.clone()).query(&self.settings);
        let request = complete(request.basic_auth(&self.user, self.password.as_ref()));
        let answer = request.send().and_then(|answer| {
            let has_failed = answer.headers().contains_key("x-clickhouse-exception-code");
            Ok((answer.status().is_success() && !has_failed, answer.bytes()?))
        });
        let (is_success, body) = answer
            .map_err(reqwest::Error::without_url)
            .with_context(|| format!("ClickHouse at {server} does not answer"))?;
        if !is_success {
            let message = String::from_utf8_lossy(&body[..body.len().min(600)]);
            bail!("ClickHouse at {server} says: {}", message.trim().replace('\n', " "));
        }
        Ok(body.into())
    }
}
