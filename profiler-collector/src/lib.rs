//! Receives batches over HTTP, stores them in SQLite or ClickHouse, and serves them.
//!
//! ```text
//! upload ─► parts ─► ingest ─► store ─► query ─► naming ─► batch files, totals, labels, the page
//!                               ▲  │
//!                               └─ digester
//! ```
#![forbid(unsafe_code)]

pub mod credentials;
mod digest;
mod digester;
mod expiry;
mod http;
mod ingest;
mod naming;
mod parts;
mod query;
mod remote;
mod retention;
mod store;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

use self::http::Limits;
pub use self::http::secrets::{SecretFiles, Secrets};
use self::ingest::Ingest;
use self::naming::DebugFiles;
pub use self::naming::{NamingOptions, parser};
pub use self::remote::{
    Download, Purpose, Question, fetch_intervals, is_loopback, upload_debug_file,
};
use self::retention::{Retention, SizeLimit};
pub use self::store::Location;

/// Says how many batches an answer holds.
const COUNT_HEADER: &str = "phaseprof-batches";

pub struct Options {
    pub listen: SocketAddr,
    pub store: Location,
    pub retention: Duration,
    pub max_store_bytes: Option<u64>,
    pub secrets: Secrets,
    pub max_uploads: usize,
    pub max_query_bytes: usize,
    /// 0 makes no digests.
    pub least_digest_batches: u64,
    pub naming: NamingOptions,
}

/// Serves until SIGINT or SIGTERM. Uploads that are under way then get no answer, and are sent again.
/// SIGHUP reads the tokens and certificates again.
pub fn run(options: Options) -> Result<()> {
    let Options { listen, store, retention, secrets, max_uploads, max_query_bytes, .. } = options;
    // The usual soft limit is below the number of connections that we accept.
    let maximum = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });

    let runtime = tokio::runtime::Runtime::new()?;
    let listener = runtime
        .block_on(tokio::net::TcpListener::bind(listen))
        .with_context(|| format!("cannot listen on {listen} (--listen chooses the address)"))?;
    let scheme = if secrets.files.tls.is_some() { "https" } else { "http" };
    let (reloaded, secrets) = watch::channel(secrets);
    // Before the store is opened, which takes long if it has to be upgraded.
    let mut hangup = runtime.block_on(async { signal(SignalKind::hangup()) })?;
    runtime.spawn(async move {
        while hangup.recv().await.is_some() {
            tokio::task::block_in_place(|| reload(&reloaded));
        }
    });
    let (store, retention) = (store::open(&store)?, Retention(retention));
    let size_limit = options.max_store_bytes.map(SizeLimit);
    expiry::start(Arc::clone(&store), retention, size_limit, Retention(options.naming.retention))?;
    let debug_files = DebugFiles::start(Arc::clone(&store), options.naming)?;
    let ingest = Ingest::start(Arc::clone(&store), retention, size_limit)?;
    let digests =
        digester::start(Arc::clone(&store), options.least_digest_batches, max_query_bytes)?;
    let limits = Limits { max_uploads, max_query_bytes };
    let routes =
        http::routes(Arc::clone(&store), ingest, debug_files, digests, secrets.clone(), limits);
    let served = runtime.block_on(async {
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut terminate = signal(SignalKind::terminate())?;
        log::info!("listening on {scheme}://{}", listener.local_addr()?);
        tokio::select! {
            served = http::listen::serve(listener, secrets, routes) => served,
            _ = interrupt.recv() => Ok(()),
            _ = terminate.recv() => Ok(()),
        }
    });
    runtime.shutdown_background();
    served.and(store.settle())
}

fn reload(secrets: &watch::Sender<Secrets>) {
    let files = secrets.borrow().files.clone();
    match files.read() {
        Ok(read) => {
            secrets.send_replace(read);
            log::info!("reloaded the tokens and certificates");
        }
        Err(error) => log::warn!("keeping the old tokens and certificates: {error:#}"),
    }
}
