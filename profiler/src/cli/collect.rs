//! `phaseprof collect`

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, ensure};
use profiler_collector::{Location, NamingOptions, Options, SecretFiles};

use super::Usage;
use crate::config::parse_size;

#[derive(clap::Args)]
pub struct Args {
    /// The address and port. Any but loopback needs both kinds of token, or --allow-anonymous
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:4242")]
    listen: SocketAddr,
    /// An SQLite file, or clickhouse://[USER@]HOST[:PORT][,HOST…][/DATABASE][?cluster=NAME]
    #[arg(long, value_name = "PATH|URL", default_value = "phaseprof.db")]
    store: String,
    /// How long to keep a batch, from its arrival
    #[arg(long, value_name = "TIME", default_value = "30d", value_parser = parse_retention)]
    retention: Duration,
    /// Remove the oldest data while the store holds more than this, such as 50GB
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    max_size: Option<u64>,
    /// A file of the tokens that may upload, one a line
    #[arg(long, value_name = "FILE")]
    write_tokens: Option<PathBuf>,
    /// A file of the tokens that may read, one a line
    #[arg(long, value_name = "FILE")]
    read_tokens: Option<PathBuf>,
    /// Let anyone who can connect do what no tokens were given for
    #[arg(long)]
    allow_anonymous: bool,
    /// A DNS name by which readers with no token may call the collector
    #[arg(long, value_name = "NAME")]
    host_name: Vec<String>,
    /// Serve TLS, with this PEM certificate chain
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's PEM private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Answer 429 while this many uploads are under way
    #[arg(long, value_name = "COUNT", default_value_t = 1024)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    max_uploads: u16,
    /// Refuse a query whose sums and names need more memory than this
    #[arg(long, value_name = "SIZE", default_value = "512MiB", value_parser = parse_size)]
    max_query_memory: u64,
    /// Sum older data ahead of queries, where a stretch of time has this many batches; 0 is never
    #[arg(long, value_name = "COUNT", default_value_t = 500)]
    digest_batches: u64,
    /// Refuse a debug file that is larger than this
    #[arg(long, value_name = "SIZE", default_value = "2GiB", value_parser = parse_size)]
    max_debug_file: u64,
    /// How long to keep a debug file, from its latest upload
    #[arg(long, value_name = "TIME", default_value = "180d", value_parser = parse_retention)]
    debug_file_retention: Duration,
    /// Download the debug files of stripped programs from this debuginfod server
    #[arg(long, value_name = "URL", value_parser = super::naming::server)]
    debuginfod: Vec<String>,
    /// Check the flags, the tokens and the certificate, and exit
    #[arg(long)]
    check: bool,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let only_checks = args.check;
    let options = options(args).map_err(|error| Usage(format!("{error:#}")))?;
    if !only_checks {
        profiler_collector::run(options)?;
    }
    Ok(ExitCode::SUCCESS)
}

fn options(args: Args) -> Result<Options> {
    let Args { listen, retention, write_tokens, read_tokens, .. } = args;
    let is_local = listen.ip().to_canonical().is_loopback();
    ensure!(
        is_local || args.allow_anonymous || (write_tokens.is_some() && read_tokens.is_some()),
        "other hosts can reach {listen}: give --write-tokens and --read-tokens, or --allow-anonymous"
    );
    let tls = args.tls_cert.zip(args.tls_key);
    if !is_local && tls.is_none() {
        log::warn!("without --tls-cert, tokens and profiles cross the network in the clear");
    }
    Ok(Options {
        listen,
        // Not parsed by clap, whose error would repeat a password.
        store: args.store.parse::<Location>().map_err(|why| anyhow::anyhow!("--store: {why}"))?,
        retention,
        max_store_bytes: args.max_size,
        secrets: SecretFiles { write_tokens, read_tokens, host_names: args.host_name, tls }
            .read()?,
        max_query_bytes: args.max_query_memory as usize,
        least_digest_batches: args.digest_batches,
        naming: NamingOptions {
            parser: super::symbols::PARSER.map(String::from).into(),
            max_file_bytes: args.max_debug_file,
            retention: args.debug_file_retention,
            debuginfod_urls: args
                .debuginfod
                .iter()
                .map(|url| url.parse())
                .collect::<Result<_, _>>()?,
        },
        max_uploads: args.max_uploads.into(),
    })
}

fn parse_retention(text: &str) -> Result<Duration> {
    let retention = humantime::parse_duration(text)?;
    ensure!(retention >= Duration::from_secs(1), "it must be 1s or more, such as 30d");
    Ok(retention)
}
