//! The HTTP API of docs/collector-api.md.

mod access;
mod batch_file;
mod body;
pub mod listen;
mod metrics;
mod parameters;
mod read;
mod refusal;
pub mod secrets;
mod symbols;
mod upload;

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};
use axum::Router;
use axum::extract::{Request, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use tokio::sync::{Semaphore, watch};

use self::metrics::{Health, Metrics};
use self::refusal::Refusal;
use self::secrets::Secrets;
use self::upload::Capacity;
use crate::digester::Progress;
use crate::ingest::Ingest;
use crate::naming::DebugFiles;
use crate::store::Store;

const HEALTH_TIMEOUT: Duration = Duration::from_secs(5);

/// No other site may frame, embed or reinterpret an answer, and no cache may keep one.
const HEADERS: [(&str, &str); 5] = [
    ("cache-control", "no-store"),
    ("content-security-policy", "frame-ancestors 'none'"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "no-referrer"),
    ("x-content-type-options", "nosniff"),
];

/// A test holds it to what the routes do.
const OPENAPI: &str = include_str!("openapi.json");

pub struct Limits {
    pub max_uploads: usize,
    pub max_query_bytes: usize,
}

struct Shared {
    store: Arc<dyn Store>,
    ingest: Ingest,
    debug_files: DebugFiles,
    symbol_uploads: Arc<Semaphore>,
    secrets: watch::Receiver<Secrets>,
    max_query_bytes: usize,
    capacity: Capacity,
    queries: Arc<Semaphore>,
    /// One at a time, since anyone may ask for one.
    health_checks: Arc<Semaphore>,
    metrics: Metrics,
}

pub fn routes(
    store: Arc<dyn Store>,
    ingest: Ingest,
    debug_files: DebugFiles,
    digests: Progress,
    secrets: watch::Receiver<Secrets>,
    limits: Limits,
) -> Router {
    let shared = Arc::new(Shared {
        store,
        ingest,
        debug_files,
        symbol_uploads: Arc::new(Semaphore::new(symbols::MAX_UPLOADS)),
        secrets,
        max_query_bytes: limits.max_query_bytes,
        capacity: Capacity::new(limits.max_uploads),
        queries: Arc::new(Semaphore::new(read::MAX_QUERIES)),
        health_checks: Arc::new(Semaphore::new(1)),
        metrics: Metrics::new(digests),
    });
    Router::new()
        .route("/v1/batches", get(read::batches))
        .route("/v1/sum", get(read::sum))
        .route("/v1/totals", get(read::totals))
        .route("/v1/labels", get(read::labels))
        .route("/v1/page", get(read::page_document))
        .route("/metrics", get(prometheus))
        .route_layer(from_fn_with_state(Arc::clone(&shared), admit_readers))
        .route("/v1/batches", post(upload::upload))
        .route("/v1/symbols", post(symbols::upload))
        .route("/", get(read::page_html))
        .route("/v1/openapi.json", get(async || ([(CONTENT_TYPE, "application/json")], OPENAPI)))
        .route("/healthz", get(health))
        .fallback(async || Refusal::new(StatusCode::NOT_FOUND, "the collector has no such route"))
        .layer(from_fn_with_state(Arc::clone(&shared), count_and_guard))
        .with_state(shared)
}

async fn admit_readers(
    State(shared): State<Arc<Shared>>,
    request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    shared.secrets.borrow().access.check_read(request.headers())?;
    Ok(next.run(request).await)
}

async fn count_and_guard(
    State(shared): State<Arc<Shared>>,
    request: Request,
    next: Next,
) -> Response {
    let started = Instant::now();
    let route = match (request.method().as_str(), request.uri().path()) {
        (method @ ("GET" | "POST"), path) => format!("{method} {path}"),
        _ => "other".into(),
    };
    let mut response = next.run(request).await;
    // Clients must not be able to invent labels.
    let route = if response.status() == StatusCode::NOT_FOUND { "other".into() } else { route };
    shared.metrics.count_request(route, response.status(), started.elapsed());
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

/// It fails where the store does not answer.
async fn store_health(shared: &Shared) -> Result<Health> {
    let check = async {
        let turn = Arc::clone(&shared.health_checks).acquire_owned().await;
        let (store, is_failing) = (Arc::clone(&shared.store), shared.ingest.is_failing());
        let health = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            let takes_batches = !is_failing && store.check_room().is_ok();
            Ok(Health { bytes: store.size_bytes()?, takes_batches })
        });
        health.await?
    };
    tokio::time::timeout(HEALTH_TIMEOUT, check).await.context("the store does not answer")?
}

async fn health(State(shared): State<Arc<Shared>>) -> Result<&'static str, Refusal> {
    // The reason would tell someone with no token where the store is.
    match store_health(&shared).await {
        Ok(health) if health.takes_batches => Ok("ok\n"),
        Ok(_) => Err(Refusal::unavailable("the store takes no batches: its disk may be full")),
        Err(_) => Err(Refusal::unavailable("the store does not answer")),
    }
}

async fn prometheus(State(shared): State<Arc<Shared>>) -> impl IntoResponse {
    let text = shared.metrics.text(store_health(&shared).await.ok());
    ([(CONTENT_TYPE, metrics::CONTENT_TYPE)], text)
}
