//! What each protocol sends, and how it says no.

use profiler_proto::Batch;
use reqwest::StatusCode;

use crate::config::Protocol;

pub(super) struct Request {
    pub headers: Vec<(&'static str, String)>,
    pub body: Vec<u8>,
}

/// The same batch always gives the same requests.
pub(super) fn requests(_protocol: Protocol, batch: &Batch, native_body: Vec<u8>) -> Vec<Request> {
    let id: String = batch.id.iter().map(|byte| format!("{byte:02x}")).collect();
    let headers = vec![
        ("content-type", "application/x-protobuf".to_owned()),
        ("content-encoding", "zstd".to_owned()),
        ("idempotency-key", id),
    ];
    vec![Request { headers, body: native_body }]
}

/// Whether sending the batch again cannot help.
pub(super) fn is_final(protocol: Protocol, status: StatusCode) -> bool {
    match protocol {
        Protocol::Otlp => !matches!(status.as_u16(), 429 | 502 | 503 | 504),
        // Other refusals, such as of a token, are not about the batch, and someone can mend them.
        _ => matches!(status.as_u16(), 400 | 409 | 413 | 415 | 422),
    }
}

/// What a successful answer says that it did not take.
pub(super) fn rejection(_protocol: Protocol, _body: &[u8]) -> Option<String> {
    None
}
