//! What the page shows for one selection, or for two.

use anyhow::Result;
use profiler_report::frames::{Frames, Mine};
use profiler_report::page::{Document, Page, Part};
use profiler_report::{Filter, with_last_levels};

use super::{Source, Stored, Sum, scope};
use crate::digest;
use crate::parts::MINUTE_NS;
use crate::parts::labels::Dimension;
use crate::store::{Grouping, Listing};

/// What the page can select by, with no further query.
const KEPT: [Dimension; 5] =
    [Dimension::Type, Dimension::Thread, Dimension::Phase, Dimension::Activity, Dimension::Wait];
const TIMELINE_STEPS: u64 = 150;
/// With steps that are multiples of the usual window, each holds as many of a host's batches.
const USUAL_WINDOW_NS: u64 = 10_000_000_000;

/// `by` is the attribute whose values are the top lanes.
pub fn document(
    source: Source,
    filter: &Filter,
    baseline: Option<&Filter>,
    by: Option<&str>,
    mine: Mine,
) -> Result<Document> {
    let page = match baseline {
        Some(baseline) => Page::comparison(&title(baseline), &title(filter), filter),
        None => Page::new(&title(filter), filter),
    };
    let mut page = page.by(by).opening_on(&Frames { level: None, mine });
    // The store keeps no sums of memory.
    if filter.memory_kind().is_some() {
        for (part, filter) in
            [(Part::Selection, filter)].into_iter().chain(baseline.map(|it| (Part::Baseline, it)))
        {
            let batches = Stored::find(source.store, &[scope::of_batches(filter)], Listing::All)?;
            with_last_levels(filter, page.part(part), |page| {
                source.read(&batches, |batch| Ok(filter.visit(&batch, page).map(drop)?))
            })?;
        }
        return Ok(page.finish());
    }
    let mut show = |part, filter: &Filter, step_ns: Option<u64>| {
        let tested = filter.attributes.iter().map(|(key, _)| key.clone());
        let grouping = Grouping {
            dimensions: KEPT.into_iter().chain(by.map(|_| Dimension::Attribute)).collect(),
            attribute_keys: by.map(|by| tested.chain([by.to_owned()]).collect()),
            stacks: step_ns.is_none(),
            step_ns,
            spread: false,
            labels_only: false,
            without_books: part == Part::Timeline,
        };
        let sum = Sum::of(source, filter, &grouping)?;
        let filter = filter.without_requests();
        source.read(&sum, |batch| Ok(filter.visit(&batch, page.part(part)).map(drop)?))?;
        anyhow::Ok(sum.span())
    };
    let span = show(Part::Selection, filter, None)?;
    if let Some(baseline) = baseline {
        show(Part::Baseline, baseline, None)?;
    } else if let Some(span) = span {
        let step_ns = ((span.end_ns - span.start_ns) / TIMELINE_STEPS).max(1);
        // Digests serve a timeline only where each lies in one step.
        let lengths = digest::LENGTHS.map(|minutes| minutes * MINUTE_NS);
        let unit_ns = lengths.into_iter().rfind(|&it| it <= 2 * step_ns).unwrap_or(USUAL_WINDOW_NS);
        show(Part::Timeline, filter, Some(step_ns.next_multiple_of(unit_ns)))?;
    }
    Ok(page.finish())
}

/// The pickers show the time.
fn title(filter: &Filter) -> String {
    let pairs = Filter { since_unix_ns: None, until_unix_ns: None, ..filter.clone() }.to_pairs();
    let words: Vec<_> = pairs.iter().map(|(name, value)| format!("{name} {value}")).collect();
    if words.is_empty() { "All hosts".into() } else { words.join(", ") }
}
