//! The file's top level.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Deserializer};
use toml::Spanned;

use super::attributes::AttributeTable;
use super::kubernetes::{self, KubernetesTable};
use super::mistake::{Mistake, line_of};
use super::rule_sets::RuleSet;
use super::types::{self, TypeTable};
use super::upload::{Upload, UploadTable};
use super::values::{FilePath, Frequency, Percent, Size, Span, parsed};
use super::{
    BATCH_INTERVALS, Budget, Config, DEFAULT_CONTROL_SOCKET, DEFAULT_FREQUENCY,
    DEFAULT_HEAP_BUDGET, DEFAULT_METRICS_ADDRESS,
};
use crate::usage::Usage;

/// A few of the disk's blocks.
const LEAST_SPOOL: u64 = 16 << 10;
/// TOML gives a key to the table above it, so these are often written in the wrong place.
#[rustfmt::skip]
const TOP_KEYS: [&str; 16] = [
    "frequency", "batch_interval", "host", "spool_dir", "spool_limit", "snapshot_memory",
    "snapshot_age", "control_socket", "metrics_listen", "cpu_budget", "memory_budget", "rule_sets",
    "runtimes", "attributes", "environment_attributes", "heap_budget",
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    frequency: Option<Frequency>,
    batch_interval: Option<Spanned<Span>>,
    host: Option<String>,
    spool_dir: Option<FilePath>,
    spool_limit: Option<Spanned<Size>>,
    snapshot_memory: Option<Size>,
    snapshot_age: Option<Span>,
    control_socket: Option<FilePath>,
    #[serde(default = "default_listen_address", deserialize_with = "listen_address")]
    metrics_listen: Option<SocketAddr>,
    cpu_budget: Option<Percent>,
    memory_budget: Option<Size>,
    heap_budget: Option<Percent>,
    runtimes: Option<bool>,
    #[serde(default)]
    rule_sets: Vec<RuleSet>,
    attributes: Option<AttributeTable>,
    #[serde(default)]
    environment_attributes: bool,
    kubernetes: Option<Spanned<KubernetesTable>>,
    defaults: Option<TypeTable>,
    #[serde(default)]
    upload: Vec<Spanned<UploadTable>>,
    #[serde(default)]
    r#type: Vec<Spanned<TypeTable>>,
}

/// Takes the text as editors save it: with any byte order mark, and any line ending.
pub(super) fn decode(bytes: &[u8], path: &Path) -> Result<String, Usage> {
    let (text, encoding, is_damaged) = encoding_rs::UTF_8.decode(bytes);
    if is_damaged && encoding == encoding_rs::UTF_8 {
        let line = line_of(&text, text.find(char::REPLACEMENT_CHARACTER).unwrap_or(0));
        let path = path.display();
        return Err(Usage(format!("{path}, line {line}: this is not UTF-8; save it as UTF-8")));
    }
    // `echo >> FILE` leaves half a character at the end of UTF-16.
    let text = text.trim_start_matches('\u{feff}').trim_end_matches(char::REPLACEMENT_CHARACTER);
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

pub(super) fn parse(text: &str, path: &Path) -> Result<Config, Mistake> {
    let file: File =
        toml::from_str(text).map_err(|error| Mistake::of_toml(&error, text, &TOP_KEYS))?;
    let folder = path.parent().unwrap_or(Path::new(""));
    let located =
        |path: Option<FilePath>, default: &str| folder.join(path.map_or(default.into(), |it| it.0));
    let file_name = path.file_name().unwrap_or_default().to_string_lossy();
    let kubernetes = file.kubernetes.map(|table| kubernetes::check(table, folder)).transpose()?;
    let mut types = types::entries(file.r#type, text, &file_name, kubernetes.is_some())?;
    let names_services = file.rule_sets.contains(&RuleSet::Services);
    // In a pod, the host's name is the pod's.
    let node = kubernetes.as_ref().map(|kubernetes| kubernetes.node.clone());
    let mut defaults = file.defaults.map(TypeTable::defaults).transpose()?.unwrap_or_default();
    file.rule_sets
        .into_iter()
        .for_each(|set| set.add_to(&mut types, &mut defaults, names_services));
    Ok(Config {
        frequency: file.frequency.map_or(DEFAULT_FREQUENCY, |frequency| frequency.0),
        batch_interval: batch_interval(file.batch_interval)?,
        host: file.host.filter(|host| !host.is_empty()).or(node),
        spool_dir: located(file.spool_dir, "/var/lib/phaseprof/spool"),
        spool_limit: spool_limit(file.spool_limit)?,
        snapshot_memory: file.snapshot_memory.map_or(16 << 20, |size| size.0),
        snapshot_age: file.snapshot_age.map_or(Duration::from_mins(5), |span| span.0),
        control_socket: located(file.control_socket, DEFAULT_CONTROL_SOCKET),
        metrics_listen: file.metrics_listen,
        budget: Budget {
            cpu: file.cpu_budget.map_or(0.1, |budget| budget.0),
            memory: file.memory_budget.map_or(512 << 20, |budget| budget.0),
        },
        heap_budget: file.heap_budget.map_or(DEFAULT_HEAP_BUDGET, |budget| budget.0),
        runtimes: file.runtimes.unwrap_or(true),
        uploads: uploads(file.upload, folder)?,
        types,
        names_services,
        attributes: file.attributes.map(|table| table.0).unwrap_or_default(),
        environment_attributes: file.environment_attributes,
        kubernetes,
        defaults,
    })
}

fn batch_interval(written: Option<Spanned<Span>>) -> Result<Duration, Mistake> {
    match written {
        None => Ok(Duration::from_secs(10)),
        Some(interval) if BATCH_INTERVALS.contains(&interval.get_ref().0) => {
            Ok(interval.get_ref().0)
        }
        Some(interval) => {
            let help = r#"use from "100ms" to "10m""#;
            Err(Mistake::new(interval.span(), "this interval is out of range", help))
        }
    }
}

fn spool_limit(written: Option<Spanned<Size>>) -> Result<u64, Mistake> {
    match written {
        None => Ok(256 << 20),
        Some(limit) if limit.get_ref().0 >= LEAST_SPOOL => Ok(limit.get_ref().0),
        Some(limit) => {
            Err(Mistake::new(limit.span(), "batches would not fit", r#"use at least "16KiB""#))
        }
    }
}

fn uploads(tables: Vec<Spanned<UploadTable>>, folder: &Path) -> Result<Vec<Upload>, Mistake> {
    let mut uploads: Vec<Upload> = Vec::new();
    for table in tables {
        let span = table.span();
        let upload = table.into_inner().check(folder)?;
        // The spool knows a receiver without its query, which may hold a key that changes.
        let place = |it: &Upload| (it.url.origin(), it.url.path().to_owned());
        if uploads.iter().any(|earlier| place(earlier) == place(&upload)) {
            let help = "remove one: a URL's query does not tell receivers apart";
            return Err(Mistake::new(span, "this receiver is listed twice", help));
        }
        uploads.push(upload);
    }
    Ok(uploads)
}

fn default_listen_address() -> Option<SocketAddr> {
    Some(DEFAULT_METRICS_ADDRESS)
}

/// A bare port is on loopback.
fn listen_address<'de, D: Deserializer<'de>>(from: D) -> Result<Option<SocketAddr>, D::Error> {
    parsed(from, |text| {
        if text == "off" {
            return Ok(None);
        }
        let port = text.trim_start_matches("localhost:").parse();
        let address = port.map(|port: u16| (Ipv4Addr::LOCALHOST, port).into()).or(text.parse());
        let advice = r#"this is not an address; give a port on loopback, "0.0.0.0:4243" or "off""#;
        address.map(Some).map_err(|_| advice.to_owned())
    })
}
