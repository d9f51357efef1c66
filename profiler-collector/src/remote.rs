//! Talks to a collector, for the commands that take its URL.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};
use profiler_proto::file::{Reader, Writer};
use profiler_report::summary::{Markers, Totals};
use profiler_report::text::printable;
use profiler_report::{Filter, Key};
use reqwest::blocking::{Client, RequestBuilder, Response};
use reqwest::header::CONTENT_TYPE;
use reqwest::{StatusCode, Url};

use crate::COUNT_HEADER;
use crate::credentials::tokens;
use crate::parts::labels::Dimension;

const TOKEN_VARIABLE: &str = "PHASEPROF_TOKEN";
const TOKEN_FILE_VARIABLE: &str = "PHASEPROF_TOKEN_FILE";
/// For all of a debug file's upload.
const UPLOAD_TIMEOUT: Duration = Duration::from_secs(3600);
/// For the answer to start, and for each read after that.
const TIMEOUT: Duration = Duration::from_secs(150);
const MAX_MESSAGE_BYTES: u64 = 1000;
/// What a report's tables tell apart, whatever it groups by.
const IN_REPORT: [Dimension; 4] =
    [Dimension::Type, Dimension::Thread, Dimension::Phase, Dimension::Wait];

/// What a reader wants summed.
#[derive(Clone, Copy)]
pub struct Question<'a> {
    /// What it groups by.
    pub keys: &'a [Key],
    pub purpose: Purpose,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// Their totals are left empty.
    Stacks,
    Report,
    Diff,
}

#[derive(Debug, thiserror::Error)]
#[error("{status}: {message}")]
struct Refused {
    status: StatusCode,
    message: String,
}

/// A collector's answer, as the bytes of a batch file. Reading fails where a file would only get a
/// warning: an answer that is cut short or damaged must not pass for a smaller one.
pub struct Download {
    /// The collector's URL, with no password.
    pub name: String,
    records: Reader<Response>,
    batches_left: u64,
    unread: Writer<Vec<u8>>,
}

impl Download {
    /// Asks for the batches that `filter` may select from.
    pub fn start(url: &str, filter: &Filter) -> Result<Self> {
        Self::from_route(url, "batches", &filter.without_requests().to_pairs())
    }

    /// Has the store add up what `filter` selects. `None` says that only whole batches can answer.
    pub fn start_sum(
        url: &str,
        filter: &Filter,
        Question { keys, purpose }: Question,
    ) -> Result<Option<(Self, Totals)>> {
        let kept: Option<Vec<_>> = keys.iter().map(dimension_of).collect();
        let Some(mut kept) = kept else { return Ok(None) };
        let mut parameters = filter.to_pairs();
        match purpose {
            Purpose::Stacks => {}
            Purpose::Report => kept.extend(IN_REPORT),
            Purpose::Diff => parameters.push(("spread", "true".into())),
        }
        let attributes = keys.iter().filter(|key| dimension_of(key) == Some(Dimension::Attribute));
        let named = attributes.map(|key| Some(("attribute-key", key.attribute()?.to_owned())));
        parameters.extend(named.collect::<Option<Vec<_>>>().unwrap_or_default());
        let names = kept.into_iter().map(Dimension::name).chain(["stack"]);
        parameters.extend(names.map(|name| ("keep", name.into())));
        let (sum, totals) = std::thread::scope(|scope| {
            let sum = scope.spawn(|| Self::from_route(url, "sum", &parameters));
            let totals = fetch_totals(url, filter, purpose);
            (sum.join().expect("a request does not panic"), totals)
        });
        let answer = totals.and_then(|totals| Ok((sum?, totals)));
        let refused = answer.as_ref().err().and_then(|error| error.downcast_ref::<Refused>());
        match refused {
            // Release 0.1 has no totals, and fewer parameters.
            Some(Refused { status: StatusCode::NOT_FOUND | StatusCode::BAD_REQUEST, .. }) => {
                Ok(None)
            }
            Some(Refused { status: StatusCode::UNPROCESSABLE_ENTITY, message })
                if purpose != Purpose::Stacks =>
            {
                log::warn!("reading whole batches, since the collector cannot sum them: {message}");
                Ok(None)
            }
            _ => answer.map(Some),
        }
    }

    fn from_route(url: &str, route: &str, parameters: &[(&str, String)]) -> Result<Self> {
        let (url, name) = locate(url, route)?;
        let open = || {
            let request = client_for(&url, TIMEOUT)?.get(url).query(parameters);
            let response = send(request, token_in_environment()?, "read")?;
            let count = response.headers().get(COUNT_HEADER);
            let count = count.and_then(|count| count.to_str().ok()?.parse().ok());
            let count = count.context("it is not a phaseprof collector")?;
            anyhow::Ok((count, Reader::new(response)?))
        };
        let (batches_left, records) = open().with_context(|| format!("cannot read {name}"))?;
        Ok(Self { name, records, batches_left, unread: Writer::new(Vec::new())? })
    }

    fn fetch_batch(&mut self) -> io::Result<()> {
        let record = self.records.next_record().transpose().map_err(|error| error.to_string());
        let record = record.and_then(|record| record.ok_or_else(|| "it ended".into()));
        let record = record.map_err(|reason| {
            let left = self.batches_left;
            io::Error::other(format!("the answer lacks {left} batches ({reason}): ask again"))
        })?;
        self.batches_left -= 1;
        self.unread.write_body(&record.body)
    }
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.unread.get_mut().is_empty() && self.batches_left > 0 {
            self.fetch_batch()?;
        }
        let unread = self.unread.get_mut();
        let length = unread.as_slice().read(buffer)?;
        unread.drain(..length);
        Ok(length)
    }
}

/// By name, whatever the filter says of requests. `None` says that only whole batches can answer.
pub fn fetch_intervals(url: &str, filter: &Filter) -> Result<Option<BTreeMap<String, Markers>>> {
    match fetch_totals(url, &filter.without_requests(), Purpose::Report) {
        Err(error) if error.is::<Refused>() => Ok(None),
        totals => Ok(Some(totals?.intervals)),
    }
}

fn fetch_totals(url: &str, filter: &Filter, purpose: Purpose) -> Result<Totals> {
    let mut parameters = filter.to_pairs();
    match purpose {
        Purpose::Stacks => return Ok(Totals::default()),
        Purpose::Report => {}
        Purpose::Diff => parameters.push(("exposure", "true".into())),
    }
    let (url, name) = locate(url, "totals")?;
    let fetch = || {
        let request = client_for(&url, TIMEOUT)?.get(url).query(&parameters);
        let response = send(request, token_in_environment()?, "read")?;
        serde_json::from_reader(io::BufReader::new(response))
            .context("its answer is cut short, or it is not a phaseprof collector")
    };
    fetch().with_context(|| format!("cannot read {name}"))
}

fn dimension_of(key: &Key) -> Option<Dimension> {
    Some(match key {
        Key::Host => Dimension::Host,
        Key::Type => Dimension::Type,
        Key::Thread | Key::RuntimeThread | Key::ShownThread | Key::ThreadType => Dimension::Thread,
        Key::Phase => Dimension::Phase,
        Key::ParentPhase => Dimension::ParentPhase,
        Key::Activity => Dimension::Activity,
        Key::Attribute(_) | Key::Location(_) => Dimension::Attribute,
        Key::Waker | Key::WaitClass => Dimension::Wait,
        // Every sum of stacks has these.
        Key::Trigger | Key::Module | Key::Line | Key::StackEnd | Key::RuntimeGap | Key::Lock => {
            Dimension::Source
        }
        Key::Pid
        | Key::Process
        | Key::Executable
        | Key::Tid
        | Key::Value(_)
        | Key::Label(_)
        | Key::Trace => return None,
    })
}

/// A proxy would take such a URL for its own host.
pub fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

pub(crate) fn client_for(url: &Url, timeout: Duration) -> Result<Client> {
    let client = Client::builder().timeout(timeout).connect_timeout(Duration::from_secs(10));
    let client = client.tls_built_in_root_certs(url.scheme() == "https");
    Ok(if is_loopback(url) { client.no_proxy() } else { client }.build()?)
}

pub fn upload_debug_file(url: &str, build_id: &str, file: File) -> Result<()> {
    let (url, _) = locate(url, "symbols")?;
    let token = match std::env::var_os(TOKEN_FILE_VARIABLE) {
        Some(path) => Some(tokens::read_one(path.as_ref())?.secret),
        None => token_in_environment()?,
    };
    let client = client_for(&url, UPLOAD_TIMEOUT)?;
    let request = || {
        let request = client.post(url.clone()).query(&[("build-id", build_id)]);
        request.header(CONTENT_TYPE, "application/octet-stream")
    };
    // A refusal that comes while the file is being sent would show only as a broken connection.
    send(request().query(&[("trial-size", file.metadata()?.len())]), token.clone(), "write")?;
    send(request().body(file), token, "write").map(drop)
}

/// The route's URL, and the collector's with no password.
fn locate(url: &str, route: &str) -> Result<(Url, String)> {
    let mut url = Url::parse(url).context("the collector's URL is not valid")?;
    ensure!(url.query().is_none(), "give the collector's URL alone, and filters as flags");
    let path = url.path().trim_end_matches('/').to_owned();
    let name = url.origin().ascii_serialization() + &path;
    url.set_path(&format!("{path}/v1/{route}"));
    Ok((url, name))
}

fn token_in_environment() -> Result<Option<String>> {
    // It is often a file's content, as in `PHASEPROF_TOKEN=$(cat FILE)`.
    let token = std::env::var_os(TOKEN_VARIABLE).unwrap_or_default();
    let token = Some(token.to_string_lossy()).filter(|token| !token.trim().is_empty());
    token.map(|token| Ok(tokens::parse_one(&token, TOKEN_VARIABLE)?.secret)).transpose()
}

/// `kind` is that of the token that the request needs.
fn send(request: RequestBuilder, token: Option<String>, kind: &str) -> Result<Response> {
    let request = token.into_iter().fold(request, RequestBuilder::bearer_auth);
    let response = request.send().map_err(reqwest::Error::without_url)?;
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    ensure!(status != StatusCode::UNAUTHORIZED, "put one of its {kind} tokens in {TOKEN_VARIABLE}");
    let mut message = Vec::new();
    response.take(MAX_MESSAGE_BYTES).read_to_end(&mut message)?;
    bail!(Refused { status, message: printable(String::from_utf8_lossy(&message).trim()).into() })
}
