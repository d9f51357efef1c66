//! One attempt to hand a batch over by HTTP, and what its answer means.

use std::io::Read as _;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use anyhow::Context as _;
use backon::{BackoffBuilder as _, ExponentialBackoff, ExponentialBuilder};
use profiler_collector::credentials::pem;
use profiler_collector::credentials::tokens::{self, Token};
use profiler_proto::Batch;
use profiler_report::export::Ids;
use reqwest::blocking::{Client, RequestBuilder};
use reqwest::header::{AUTHORIZATION, DATE, HeaderMap, RETRY_AFTER};
use reqwest::{Certificate, StatusCode, redirect};

use super::wire::{self, Request};
use crate::config::Upload;
use crate::usage::Usage;

const FIRST_BACKOFF: Duration = Duration::from_millis(250);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);
/// Of an answer's body.
const READ_BYTES: u64 = 16 << 10;
const QUOTED_CHARACTERS: usize = 200;

pub struct Receiver {
    upload: Upload,
    client: Client,
    /// It has taken the token's whole line, with what looks like quotes or a comment.
    takes_whole_line: AtomicBool,
}

#[derive(Debug)]
pub(super) struct Failure {
    /// One line, with no secret in it.
    pub reason: String,
    pub cause: Cause,
    pub retry_after: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Cause {
    /// The receiver will never take this batch.
    Batch,
    /// It cannot be reached, or does not let us in, so every batch would fail.
    Access,
    /// It is busy or failing, or there is something about this batch that it does not say.
    Unclear,
}

impl Failure {
    pub fn is_final(&self) -> bool {
        self.cause == Cause::Batch
    }
}

/// How far a batch has got that takes several requests. Repeating one that was answered would count
/// its samples twice.
#[derive(Default)]
pub(super) struct Progress {
    pub answered: usize,
    refusal: Option<Failure>,
}

impl Progress {
    /// Takes the next request for refused. The others are still sent.
    pub fn give_up_on_request(&mut self, reason: &str) {
        let reason = format!("it keeps failing while later batches are taken: {reason}");
        self.refusal = Some(Failure { reason, cause: Cause::Batch, retry_after: Duration::ZERO });
        self.answered += 1;
    }
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        Self { reason: format!("{error:#}"), cause: Cause::Access, retry_after: Duration::ZERO }
    }
}

impl Receiver {
    /// Checks the files that `upload` names. It makes no connection.
    pub fn new(upload: Upload) -> anyhow::Result<Self> {
        let as_usage = |error: anyhow::Error| Usage(format!("{error:#}"));
        if let Some(path) = &upload.token_file {
            check_token(path, upload.user.is_some()).map_err(as_usage)?;
        }
        let mut client = Client::builder()
            .user_agent(concat!("phaseprof/", env!("CARGO_PKG_VERSION")))
            // A redirect can turn a POST into a GET, whose 200 would pass for "stored".
            .redirect(redirect::Policy::none())
            .tls_built_in_root_certs(upload.url.scheme() == "https" && upload.ca_file.is_none());
        if let Some(path) = &upload.ca_file {
            for authority in read_authorities(path).map_err(as_usage)? {
                client = client.add_root_certificate(authority);
            }
        }
        if profiler_collector::is_loopback(&upload.url) {
            client = client.no_proxy();
        }
        let origin = upload.url.origin().ascii_serialization();
        let client = client.build().with_context(|| format!("cannot set up {origin}"))?;
        Ok(Self { upload, client, takes_whole_line: false.into() })
    }

    /// Without the query, which may hold a key.
    pub fn url(&self) -> String {
        self.upload.url.as_str().split('?').next().unwrap_or_default().to_owned()
    }

    pub(super) fn backoff(&self) -> ExponentialBackoff {
        // Jitter adds up to as much again.
        let delays = ExponentialBuilder::new().with_min_delay(FIRST_BACKOFF).with_jitter();
        delays.with_max_delay(self.upload.max_backoff / 2).without_max_times().build()
    }

    pub(super) fn max_backoff(&self) -> Duration {
        self.upload.max_backoff
    }

    /// `body` is the batch in our own encoding.
    pub(super) fn pack(&self, batch: &Batch, body: Vec<u8>) -> Vec<Request> {
        let ids = if self.upload.ids { Ids::Kept } else { Ids::LeftOut };
        wire::requests(self.upload.protocol, ids, batch, body)
    }

    /// A request that is refused does not hold back the others, and the batch then counts as refused.
    pub(super) fn send(
        &self,
        requests: &[Request],
        progress: &mut Progress,
    ) -> Result<(), Failure> {
        let read = |path| read_token(path, self.upload.user.is_some());
        let token = self.upload.token_file.as_deref().map(read).transpose()?;
        for request in requests.iter().skip(progress.answered) {
            match self.offer(request, token.as_ref()) {
                Ok(()) => {}
                Err(failure) if failure.is_final() => progress.refusal = Some(failure),
                Err(failure) => return Err(failure),
            }
            progress.answered += 1;
        }
        progress.refusal.take().map_or(Ok(()), Err)
    }

    /// Quotes and a `#` can be parts of a secret, and release 0.1 took them so. The receiver tells.
    fn offer(&self, request: &Request, token: Option<&Token>) -> Result<(), Failure> {
        let Some(Token { secret, as_written, .. }) = token else {
            return self.exchange(request, None);
        };
        let is_whole = self.takes_whole_line.load(Ordering::Relaxed);
        let (first, second) = if is_whole { (as_written, secret) } else { (secret, as_written) };
        self.exchange(request, Some(first)).or_else(|failure| {
            let may_help = failure.cause == Cause::Access && first != second;
            if !may_help || self.exchange(request, Some(second)).is_err() {
                return Err(failure);
            }
            self.takes_whole_line.store(!is_whole, Ordering::Relaxed);
            Ok(())
        })
    }

    fn exchange(&self, request: &Request, token: Option<&str>) -> Result<(), Failure> {
        let post = self.post(request, token).build().map_err(|error| self.explain(error))?;
        let authorization = post.headers().get(AUTHORIZATION).cloned();
        let as_sent =
            authorization.as_ref().and_then(|it| it.to_str().ok()?.split(' ').next_back());
        let secrets = [as_sent, token];

        let response = self.client.execute(post).map_err(|error| Failure {
            cause: if error.is_connect() { Cause::Access } else { Cause::Unclear },
            ..self.explain(error).into()
        })?;
        let (status, retry_after) = (response.status(), retry_after(response.headers()));
        let mut body = Vec::new();
        // The status is the answer, even if the connection ends before the body does.
        let _ = response.take(READ_BYTES).read_to_end(&mut body);
        let protocol = self.upload.protocol;
        if status.is_success() {
            let Some(rejection) = wire::rejection(protocol, &body) else { return Ok(()) };
            return Err(Failure {
                reason: quote(&rejection, secrets),
                cause: Cause::Batch,
                retry_after,
            });
        }
        let complaint = quote(&wire::complaint(protocol, &body), secrets);
        let mut reason = format!("{status} {complaint}").trim_end().to_owned();
        let cause = if wire::is_final(protocol, status, &complaint) {
            Cause::Batch
        } else if matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
            reason.push_str("; check this receiver's token, `user` and `headers`");
            Cause::Access
        } else {
            Cause::Unclear
        };
        Err(Failure { reason, cause, retry_after })
    }

    fn post(&self, request: &Request, token: Option<&str>) -> RequestBuilder {
        let Upload { url, headers, timeout, user, .. } = &self.upload;
        let mut post = self.client.post(url.clone()).timeout(*timeout).body(request.body.clone());
        for (name, value) in &request.headers {
            post = post.header(*name, value);
        }
        post = post.headers(headers.clone());
        match (user, token) {
            (Some(user), password) => post.basic_auth(user, password),
            (None, Some(token)) => post.bearer_auth(token),
            (None, None) => post,
        }
    }

    fn explain(&self, error: reqwest::Error) -> anyhow::Error {
        if error.is_timeout() {
            let timeout = humantime::format_duration(self.upload.timeout);
            return anyhow::anyhow!("no answer within {timeout}");
        }
        let cause = anyhow::Error::from(error.without_url()).root_cause().to_string();
        if cause.contains("UnknownIssuer") {
            return anyhow::anyhow!("{cause}; name the receiver's CA in `ca_file`");
        }
        anyhow::anyhow!(cause)
    }
}

fn read_token(path: &Path, is_password: bool) -> anyhow::Result<Token> {
    if is_password { tokens::read_password(path) } else { tokens::read_one(path) }
}

/// Refuses or points out, at the start, what would otherwise show only as the receiver's 401.
fn check_token(path: &Path, is_password: bool) -> anyhow::Result<()> {
    let Token { line, secret, as_written } = read_token(path, is_password)?;
    let place = format!("{}, line {line}", path.display());
    if !is_password && secret == as_written && secret.contains(' ') {
        log::warn!("{place}: the whole line is the token, spaces included");
    }
    Ok(())
}

fn read_authorities(path: &Path) -> anyhow::Result<Vec<Certificate>> {
    let certificates = pem::read_certificates(path, "CA file")?;
    Ok(certificates.iter().map(|it| Certificate::from_der(it)).collect::<Result<_, _>>()?)
}

/// A date counts from the receiver's own clock where the answer gives that, since ours may be wrong.
fn retry_after(headers: &HeaderMap) -> Duration {
    let text = |name| headers.get(name)?.to_str().ok();
    let date = |name| httpdate::parse_http_date(text(name)?).ok();
    let seconds = text(RETRY_AFTER).and_then(|text| text.parse().ok()).map(Duration::from_secs);
    let now = date(DATE).unwrap_or_else(SystemTime::now);
    let wait = seconds.or_else(|| date(RETRY_AFTER)?.duration_since(now).ok());
    wait.unwrap_or_default().min(LONGEST_RETRY_AFTER)
}

/// The start of what a receiver said, fit for a log: some echo the token that they refuse.
fn quote(text: &str, secrets: [Option<&str>; 2]) -> String {
    let mut text = text.replace(char::is_control, " ");
    for secret in secrets.into_iter().flatten().filter(|secret| !secret.is_empty()) {
        text = text.replace(secret, "[token]");
    }
    text.trim().chars().take(QUOTED_CHARACTERS).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date_on_the_receivers_clock() {
        let wait = |value: &str| {
            let now = (DATE, "Sun, 06 Nov 1994 08:49:37 GMT".parse().unwrap());
            retry_after(&HeaderMap::from_iter([now, (RETRY_AFTER, value.parse().unwrap())]))
        };
        assert_eq!(wait("7").as_secs(), 7);
        assert_eq!(wait("Sun, 06 Nov 1994 08:50:07 GMT").as_secs(), 30);
        assert_eq!(wait("Sun, 06 Nov 1994 08:00:00 GMT").as_secs(), 0);
        assert_eq!(wait("99999999999"), LONGEST_RETRY_AFTER);
        assert_eq!(wait("soon").as_secs(), 0);
    }

    #[test]
    fn backoff_grows_with_jitter_up_to_its_limit() {
        let receiver = Receiver::new(Upload::native("http://127.0.0.1:1").unwrap()).unwrap();
        let delays: Vec<Duration> = receiver.backoff().take(20).collect();
        assert!(delays[0] <= 2 * FIRST_BACKOFF);
        assert!(delays[10..].iter().all(|delay| (30..=60).contains(&delay.as_secs())));
        assert!(delays[10..].iter().any(|delay| *delay != delays[10]));
    }
}
