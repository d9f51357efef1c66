//! The routes that read the store.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::Json;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::{Html, IntoResponse as _, Response};
use profiler_report::Filter;
use profiler_report::page::collector_html;
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::parameters::Parameters;
use super::refusal::Refusal;
use super::{Shared, batch_file};
use crate::query::totals::with_fixed_lengths;
use crate::query::{Answer, Choices, Source, Stored, Sum, page, scope, totals};
use crate::store::Listing;

pub const MAX_QUERIES: usize = 8;
const WAIT_FOR_TURN: Duration = Duration::from_secs(5);

enum Found<'a> {
    Batches(Box<dyn Answer + 'a>),
    Other(Response),
}

/// Runs a query on a thread of its own, which keeps its turn until the answer has been made.
async fn answer(
    shared: Arc<Shared>,
    query: impl FnOnce(Source<'_>) -> Result<Found<'_>> + Send + 'static,
) -> Result<Response, Refusal> {
    let turn = timeout(WAIT_FOR_TURN, Arc::clone(&shared.queries).acquire_owned()).await;
    let turn = turn.map_err(|_| Refusal::busy())?;
    let (sender, response) = oneshot::channel();
    tokio::task::spawn_blocking(move || {
        let _turn = turn;
        let respond = |response| drop(sender.send(response));
        let (store, debug_files) = (&*shared.store, &shared.debug_files);
        let source = Source { store, memory_bytes: shared.max_query_bytes, debug_files };
        match query(source) {
            Ok(Found::Batches(batches)) => batch_file::stream(source, &*batches, respond),
            Ok(Found::Other(response)) => respond(response),
            Err(error) => respond(Refusal::from(error).into_response()),
        }
    });
    response.await.map_err(|_| Refusal::unavailable("the query failed: see the collector's log"))
}

pub async fn batches(
    State(shared): State<Arc<Shared>>,
    parameters: Parameters,
) -> Result<Response, Refusal> {
    let scope = scope::of_batches(&parameters.into_filter()?);
    answer(shared, move |source| {
        Ok(Found::Batches(Box::new(Stored::find(source.store, &[scope], Listing::All)?)))
    })
    .await
}

pub async fn sum(
    State(shared): State<Arc<Shared>>,
    mut parameters: Parameters,
) -> Result<Response, Refusal> {
    let (grouping, filter) = (parameters.take_grouping()?, parameters.into_filter()?);
    answer(shared, move |source| {
        let filter = with_fixed_lengths(source, filter)?;
        Ok(Found::Batches(Box::new(Sum::of(source, &filter, &grouping)?)))
    })
    .await
}

pub async fn totals(
    State(shared): State<Arc<Shared>>,
    mut parameters: Parameters,
) -> Result<Response, Refusal> {
    let (with_exposure, filter) = (parameters.take_switch("exposure")?, parameters.into_filter()?);
    answer(shared, move |source| {
        let filter = with_fixed_lengths(source, filter)?;
        Ok(Found::Other(Json(totals::of(source, &filter, with_exposure)?).into_response()))
    })
    .await
}

pub async fn labels(
    State(shared): State<Arc<Shared>>,
    parameters: Parameters,
) -> Result<Response, Refusal> {
    let filter = parameters.into_filter()?;
    answer(shared, move |source| {
        let filter = with_fixed_lengths(source, filter)?;
        Ok(Found::Other(Json(Choices::of(source, &filter)?).into_response()))
    })
    .await
}

pub async fn page_document(
    State(shared): State<Arc<Shared>>,
    mut parameters: Parameters,
) -> Result<Response, Refusal> {
    let (by, mine, kind) =
        (parameters.take("by"), parameters.take_mine()?, parameters.take_kind()?);
    let (baseline, filter) = (parameters.take_baseline()?, parameters.into_filter()?);
    answer(shared, move |source| {
        let complete = |filter| with_fixed_lengths(source, filter).map(|it| Filter { kind, ..it });
        let (filter, baseline) = (complete(filter)?, baseline.map(complete).transpose()?);
        let document = page::document(source, &filter, baseline.as_ref(), by.as_deref(), mine)?;
        Ok(Found::Other(Json(document).into_response()))
    })
    .await
}

pub async fn page_html(
    State(shared): State<Arc<Shared>>,
    headers: HeaderMap,
) -> Result<Html<String>, Refusal> {
    shared.secrets.borrow().access.check_sign_in(&headers)?;
    Ok(Html(collector_html()))
}
