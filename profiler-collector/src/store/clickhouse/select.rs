//! The queries' SQL, which runs unchanged on ClickHouse 18.16 and on today's.

use std::ops::RangeInclusive;

use super::HOUR_NS;
use super::schema::{Table, Tables, column};
use crate::parts::index::IS_INDEXED;
use crate::parts::labels::{BOOKS, Tag};
use crate::parts::symbols::Id;
use crate::parts::{MINUTE_NS, Span};
use crate::retention::Period;
use crate::store::{Condition, DigestQuery, Grouping, Listed, Listing, MAX_ANSWER_ROWS, Scope};

fn list(numbers: impl IntoIterator<Item = u64>) -> String {
    numbers.into_iter().map(|number| number.to_string()).collect::<Vec<_>>().join(",")
}

/// One long string parses sooner than thousands of literals.
fn long_list(numbers: impl IntoIterator<Item = u64>) -> String {
    format!("SELECT toUInt64(arrayJoin(splitByChar(',', '{}')))", list(numbers))
}

fn in_time(Scope { span, starts, .. }: &Scope) -> String {
    format!(
        "hour >= {} AND end_ns >= {} AND start_ns >= {} AND start_ns <= {}",
        span.start_ns.max(starts.start_ns) / HOUR_NS,
        span.start_ns,
        starts.start_ns,
        span.end_ns.min(starts.end_ns)
    )
}

/// ClickHouse's own sum wraps past 2^64. The same sum in floating point is then larger by that much.
fn saturating_sum(exact: &str, rough: &str) -> String {
    format!("if(sum({rough}) - toFloat64(sum({exact})) > 9e18, {}, sum({exact}))", u64::MAX)
}

fn is_edge(Span { start_ns, end_ns }: Span) -> String {
    format!("(reach_ns > 0 AND (start_ns < {start_ns} + reach_ns OR end_ns + reach_ns > {end_ns}))")
}

fn in_scope(scope: &Scope) -> String {
    let has_one = |tags: &[Tag]| {
        Vec::from_iter(tags.iter().map(|tag| format!("has(tags, toUInt64({tag}))"))).join(" OR ")
    };
    let holds = |Condition { tags, negated, .. }: &Condition| {
        format!(" AND {}({})", if *negated { "NOT " } else { "" }, has_one(tags))
    };
    let is_in_index =
        |tags: &Vec<Tag>| format!(" AND ({} OR NOT {})", has_one(tags), has_one(&[IS_INDEXED]));
    let tests = scope.conditions.iter().map(holds).chain(scope.in_index.iter().map(is_in_index));
    in_time(scope) + &tests.collect::<String>()
}

/// The rows that a sum covers.
fn counted(tables: &Tables, scope: &Scope) -> String {
    let families = match list(scope.families.iter().copied()) {
        families if families.is_empty() => format!("family != {BOOKS}"),
        families => format!("family IN ({families})"),
    };
    // Each shard asks its own table, which holds every attempt at the batches that it has rows of.
    let committed = format!(
        "SELECT min(attempt) FROM {} WHERE {} GROUP BY id",
        Table::Batches.local(tables),
        in_time(scope)
    );
    let (in_scope, is_edge) = (in_scope(scope), is_edge(scope.span));
    format!("PREWHERE {families} AND {in_scope} AND NOT {is_edge} AND attempt IN ({committed})")
}

/// What tells groups apart. Their hash is a group's number. `family` keeps the list from being empty.
fn group_keys(grouping: &Grouping) -> String {
    let labels = grouping.dimensions.iter().map(|&it| column(it));
    let step = grouping.step_ns.map(|step| format!("intDiv(start_ns, {step})"));
    Vec::from_iter(labels.chain(step).chain(["family".into()])).join(", ")
}

/// Gives number, start, end, count and weight, and then the grouping's labels. The amounts are 0
/// where they are not wanted, or come [by stack](stacks).
pub fn groups(tables: &Tables, scope: &Scope, grouping: &Grouping) -> String {
    let amounts = if grouping.stacks || grouping.labels_only {
        "toUInt64(0) AS no_count, toUInt64(0) AS no_weight".into()
    } else {
        let rough = |column| format!("arraySum(x -> toFloat64(x), {column})");
        let sum = |column| saturating_sum(&format!("arraySum({column})"), &rough(column));
        ["counts", "weights"].map(sum).join(", ")
    };
    let labels: String =
        grouping.dimensions.iter().map(|&it| format!(", {}", column(it))).collect();
    format!(
        "SELECT cityHash64({keys}), min(start_ns), max(end_ns), {amounts}{labels} FROM {} {} \
         GROUP BY {keys} LIMIT {}",
        Table::Sums.whole(tables),
        counted(tables, scope),
        MAX_ANSWER_ROWS + 1,
        keys = group_keys(grouping),
    )
}

/// Gives the group's number XOR the stack, and then stack, count, weight and squares.
///
/// Grouping by one number is several times as fast as by labels and stack. Blocks are small because
/// each row becomes hundreds.
pub fn stacks(tables: &Tables, scope: &Scope, grouping: &Grouping) -> String {
    let sum = |column| saturating_sum(column, &format!("toFloat64({column})"));
    let amounts = ["samples", "weight"].map(sum).join(", ");
    let squares = match grouping.spread {
        true => "sum(toFloat64(weight) * toFloat64(weight) / greatest(toFloat64(samples), 1))",
        false => "toFloat64(0) AS no_squares",
    };
    format!(
        "SELECT bitXor(cityHash64({}), stack) AS mixed, any(stack), {amounts}, {squares} FROM {} \
         ARRAY JOIN stacks AS stack, counts AS samples, weights AS weight {} \
         GROUP BY mixed LIMIT {} SETTINGS max_block_size = 256",
        group_keys(grouping),
        Table::Sums.whole(tables),
        counted(tables, scope),
        MAX_ANSWER_ROWS + 1
    )
}

/// Gives start, end, attempt and reach.
pub fn batches(tables: &Tables, scope: &Scope, listing: Listing) -> String {
    let wanted = if listing == Listing::Edges { is_edge(scope.span) } else { "1".into() };
    format!(
        "SELECT min(start_ns), max(end_ns), min(attempt), max(reach_ns) FROM {} WHERE {} AND {wanted} \
         GROUP BY id ORDER BY min(start_ns), id LIMIT {}",
        Table::Batches.whole(tables),
        in_scope(scope),
        MAX_ANSWER_ROWS + 1
    )
}

/// Gives the ids that have a commit, of the batches that began when one of these spans did.
pub fn committed(tables: &Tables, spans: &[Span]) -> String {
    format!(
        "SELECT DISTINCT id FROM {} PREWHERE hour IN ({}) AND start_ns IN ({})",
        Table::Batches.whole(tables),
        list(spans.iter().map(|span| span.end_ns / HOUR_NS)),
        list(spans.iter().map(|span| span.start_ns)),
    )
}

fn of_listed(batches: &[Listed]) -> String {
    let mut hours = Vec::from_iter(batches.iter().map(|batch| batch.span.end_ns / HOUR_NS));
    hours.dedup();
    let starts = || batches.iter().map(|batch| batch.span.start_ns);
    format!(
        "hour IN ({}) AND start_ns >= {} AND start_ns <= {} AND attempt IN ({})",
        list(hours),
        starts().min().unwrap_or(0),
        starts().max().unwrap_or(0),
        long_list(batches.iter().map(|batch| batch.key)),
    )
}

pub fn details(tables: &Tables, batches: &[Listed]) -> String {
    let (table, listed) = (Table::Batches.whole(tables), of_listed(batches));
    format!("SELECT attempt, detail FROM {table} PREWHERE {listed}")
}

/// Gives attempt and stacks, for each row of samples.
pub fn stacks_in_rows(tables: &Tables, batches: &[Listed]) -> String {
    let (table, listed) = (Table::Sums.whole(tables), of_listed(batches));
    format!("SELECT attempt, stacks FROM {table} PREWHERE family != {BOOKS} AND {listed}")
}

/// Gives minute, period and count. A batch that was committed twice counts twice, as it always will.
pub fn tallies(tables: &Tables, scope: &Scope) -> String {
    format!(
        "SELECT intDiv(start_ns, {MINUTE_NS}) AS minute, period, count() FROM {} WHERE {} \
         GROUP BY minute, period",
        Table::Batches.whole(tables),
        in_time(scope)
    )
}

pub fn digest_parts(tables: &Tables, query: &DigestQuery) -> String {
    format!(
        "SELECT first_minute, digest, section, family, body FROM {} PREWHERE {}",
        Table::Digests.whole(tables),
        query.condition(u64::to_string)
    )
}

pub fn symbols(tables: &Tables, ids: &[Id], periods: &RangeInclusive<Period>) -> String {
    let (Period(first), Period(last)) = (periods.start(), periods.end());
    let (table, ids) = (Table::Symbols.whole(tables), long_list(ids.iter().copied()));
    format!(
        "SELECT id, any(body) FROM {table} \
         PREWHERE period >= {first} AND period <= {last} AND id IN ({ids}) GROUP BY id"
    )
}
