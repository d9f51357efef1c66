//! Turns filters into what a store can test.

use profiler_report::Filter;

use crate::parts::labels::{BOOKS, Dimension, Facet, family_of};
use crate::parts::rows::{HANG, SNAPSHOT};
use crate::parts::{MAX_UNIX_NS, Span, index};
use crate::store::{Condition, Scope};

fn any_of(facet: Facet, names: &[impl AsRef<str>]) -> Option<Condition> {
    let tags: Vec<_> = names.iter().map(|name| facet.tag(name.as_ref())).collect();
    (!tags.is_empty()).then_some(Condition { facet, tags, negated: false })
}

fn none_of(facet: Facet, names: &[impl AsRef<str>]) -> Option<Condition> {
    any_of(facet, names).map(|condition| Condition { negated: true, ..condition })
}

fn all_of(facet: Facet, names: &[String]) -> impl Iterator<Item = Condition> {
    names.iter().filter_map(move |name| any_of(facet, &[name]))
}

/// The stores' rows hold no ids of processes or threads, so only the batches' samples can answer this.
pub fn asks_for_ids(filter: &Filter) -> bool {
    !filter.pids.is_empty() || filter.threads.iter().any(|thread| thread.parse::<u32>().is_ok())
}

/// Nor do they hold anything of requests.
pub fn needs_batches(filter: &Filter) -> bool {
    asks_for_ids(filter) || !filter.requests.is_empty()
}

/// Every batch whose host and window are selected.
pub fn of_batches(filter: &Filter) -> Scope {
    // A window that only touches the range is not in it.
    let start_ns = filter.since_unix_ns.map_or(0, |since| since.saturating_add(1));
    let end_ns = filter.until_unix_ns.map_or(u64::MAX, |until| until.saturating_sub(1));
    let span = Span { start_ns: start_ns.min(MAX_UNIX_NS), end_ns: end_ns.min(MAX_UNIX_NS) };
    let conditions = Vec::from_iter(any_of(Facet::Host, &filter.hosts));
    Scope { span, starts: Span::ALL, families: vec![], conditions, in_index: vec![] }
}

/// Those of them in which the filter's requests may be.
pub fn of_candidates(filter: &Filter) -> Scope {
    Scope { in_index: index::wanted_by(&filter.requests), ..of_batches(filter) }
}

pub fn of_books(filter: &Filter) -> Scope {
    let mut scope = Scope { families: vec![BOOKS], ..of_batches(filter) };
    if !filter.triggers.iter().any(|trigger| trigger == SNAPSHOT) {
        scope.conditions.extend(none_of(Facet::Trigger, &[SNAPSHOT]));
    }
    scope
}

/// Tests every filter but those that [need batches](needs_batches).
pub fn of_samples(filter: &Filter) -> Scope {
    let mut scope = of_any_samples(filter);
    if filter.triggers.is_empty() {
        scope.conditions.extend(none_of(Facet::Trigger, &[HANG, SNAPSHOT]));
    }
    scope
}

/// The same, with the samples that repeat others.
pub fn of_any_samples(filter: &Filter) -> Scope {
    let mut scope = of_batches(filter);
    scope.families = filter.types.iter().map(|name| family_of(name)).collect();
    let conditions = [
        any_of(Facet::Trigger, &filter.triggers),
        any_of(Facet::Type, &filter.types),
        any_of(Facet::Thread, &filter.threads).filter(|_| !asks_for_ids(filter)),
        any_of(Facet::CurrentPhase, &filter.phases),
        none_of(Facet::ReachedPhase, &filter.before),
        any_of(Facet::CurrentParentPhase, &filter.parent_phases),
        none_of(Facet::ReachedParentPhase, &filter.parent_before),
        any_of(Facet::Activity, &filter.activities),
    ];
    scope.conditions.extend(conditions.into_iter().flatten());
    scope.conditions.extend(all_of(Facet::ReachedPhase, &filter.after));
    scope.conditions.extend(all_of(Facet::ReachedParentPhase, &filter.parent_after));
    let mut pairs: Vec<_> = filter.attributes.iter().collect();
    pairs.sort_unstable();
    for pairs in pairs.chunk_by(|one, other| one.0 == other.0) {
        let pairs: Vec<_> = pairs.iter().map(|(key, value)| format!("{key}={value}")).collect();
        scope.conditions.extend(any_of(Facet::Attribute, &pairs));
    }
    scope
}

/// Whether a sum must keep this apart, if the filter is to select it again.
pub fn is_tested(filter: &Filter, dimension: Dimension) -> bool {
    let any = |lists: &[&Vec<String>]| lists.iter().any(|list| !list.is_empty());
    match dimension {
        Dimension::Source => true,
        Dimension::Host => any(&[&filter.hosts]),
        Dimension::Type => any(&[&filter.types]) || !filter.pids.is_empty(),
        Dimension::Thread => any(&[&filter.threads]),
        Dimension::Phase => any(&[&filter.phases, &filter.after, &filter.before]),
        Dimension::ParentPhase => {
            any(&[&filter.parent_phases, &filter.parent_after, &filter.parent_before])
        }
        Dimension::Activity => any(&[&filter.activities]),
        Dimension::Attribute => !filter.attributes.is_empty(),
        Dimension::Wait => false,
    }
}
