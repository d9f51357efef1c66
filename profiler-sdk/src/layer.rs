//! Makes activities of the spans that a program has already.

use tracing::Subscriber;
use tracing::span::Id;
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::registry::LookupSpan;

use crate::calls;

/// A `tracing` layer: while a thread is inside a span, it has an activity of the span's name.
///
/// An instrumented future enters its span for each poll, so the activity follows its task. A thread
/// has at most 16 activities: choose among the spans with [`Layer::with_filter`].
#[derive(Clone, Copy, Debug, Default)]
pub struct ActivityLayer;

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for ActivityLayer {
    fn on_enter(&self, span: &Id, context: Context<'_, S>) {
        if let Some(metadata) = context.metadata(span) {
            calls::activity_begin(metadata.name());
        }
    }

    fn on_exit(&self, span: &Id, context: Context<'_, S>) {
        if let Some(metadata) = context.metadata(span) {
            calls::activity_end(metadata.name());
        }
    }
}
