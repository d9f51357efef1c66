//! The report of a kind of memory.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io;

use super::numbers::{bar, bytes, count, percent, share};
use super::table::Column::{Bar, Name, Number};
use super::table::{Page, Style};
use super::waits::place_of;
use super::{advice, overview, sections, tree};
use crate::Summary;
use crate::summary::{Grower, Growth};

pub fn write(page: &mut Page<'_>, summary: &Summary) -> io::Result<()> {
    advice::write(page, summary)?;
    overview::write(page, summary)?;
    sections::groups(page, summary)?;
    summary.growth.iter().try_for_each(|growth| growers(page, growth))?;
    places(page, summary)?;
    tree::write(page, summary)
}

/// For the report of time.
pub fn mention(page: &mut Page<'_>, summary: &Summary) -> io::Result<()> {
    let flags =
        Vec::from_iter(summary.memory_kinds.iter().map(|kind| format!("--kind {}", kind.name())));
    if flags.is_empty() {
        return Ok(());
    }
    page.line(&[])?;
    page.line(&[
        (Style::Strong, "Memory"),
        (Style::Faint, &format!(" was profiled too: {}", flags.join(", "))),
    ])
}

fn places(page: &mut Page<'_>, summary: &Summary) -> io::Result<()> {
    let (all, mut places) = (&summary.all.cpu, BTreeMap::<String, u64>::new());
    for (&stack, weight) in &all.by_stack {
        let sum = places.entry(place_of(&summary.stacks, stack, &page.options.mine)).or_default();
        *sum = sum.saturating_add(weight.ns);
    }
    let mut places = Vec::from_iter(places);
    places.sort_by_key(|(_, sum)| Reverse(*sum));
    let rows = places.into_iter().map(|(place, sum)| {
        let part = share(sum, all.total.ns);
        vec![percent(part), bar(part), bytes(sum), place]
    });
    let columns = [(Number, "share"), (Bar, ""), (Number, "memory"), (Name, "function ‹ callers")];
    page.table("Taken in", &columns, rows, page.options.top)
}

fn growers(page: &mut Page<'_>, growth: &Growth) -> io::Result<()> {
    let (growers, options) = (growth.growers(), page.options);
    if growers.is_empty() {
        let text = match growth.can_tell() {
            true => "No stack keeps growing.",
            false => {
                "Finding leaks takes four batches of one process: record for longer, or lower --batch-interval."
            }
        };
        page.line(&[])?;
        return page.line(&[(Style::Faint, text)]);
    }
    let mut places = BTreeMap::<String, Grower>::new();
    for new in growers {
        let place = place_of(&growth.stacks, new.stack, &options.mine);
        let add = |sum: &mut Grower| {
            *sum = Grower { processes: sum.processes.max(new.processes), ..sum.plus(new) }
        };
        places.entry(place).and_modify(add).or_insert(new);
    }
    let mut places = Vec::from_iter(places);
    places.sort_by_key(|(_, it)| Reverse(it.grown_bytes));
    let rows = places.into_iter().map(|(place, it)| {
        let processes = if it.processes > 1 { count(it.processes) } else { String::new() };
        let rate = bytes((it.bytes_per_second * 60.0) as u64);
        vec![bytes(it.grown_bytes), rate, bytes(it.last_bytes), processes, place]
    });
    let numbers = ["grown by", "a minute", "now", "processes"].map(|name| (Number, name));
    let columns = [&numbers[..], &[(Name, "function ‹ callers")]].concat();
    page.table("Still growing", &columns, rows, options.top)
}
