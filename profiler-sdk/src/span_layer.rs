//! Gives samples the ids that `tracing-opentelemetry` has for a program's spans.

use opentelemetry::trace::TraceContextExt as _;
use tracing::Subscriber;
use tracing::span::Id;
use tracing_subscriber::layer::{Context, Layer};

/// A `tracing` layer: a thread's samples and waits carry the ids of the span that it is in.
///
/// Add it after the layer of `tracing-opentelemetry`, which makes each span's ids current as it is entered.
#[derive(Clone, Copy, Debug, Default)]
pub struct SpanLayer;

impl<S: Subscriber> Layer<S> for SpanLayer {
    fn on_enter(&self, _: &Id, _: Context<'_, S>) {
        take_current_ids();
    }

    fn on_exit(&self, _: &Id, _: Context<'_, S>) {
        take_current_ids();
    }
}

fn take_current_ids() {
    opentelemetry::Context::map_current(|context| {
        let span = context.span();
        let ids = span.span_context();
        crate::set_span(ids.trace_id().to_bytes(), ids.span_id().to_bytes());
    });
}
