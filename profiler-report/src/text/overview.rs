//! The report's first lines: how much was sampled, and how far it can be trusted.

use std::io;

use super::numbers::{bytes, count, counted, duration, percent, share};
use super::table::{Page, Style};
use crate::Summary;
use crate::filter::timestamp;

/// Beyond this share of the samples, broken stacks are pointed out.
const NOTABLE_BROKEN: f64 = 0.01;

pub fn write(page: &mut Page<'_>, summary: &Summary) -> io::Result<()> {
    let (books, cpu) = (&summary.books, &summary.all.cpu);
    if books.batches == 0 {
        return page.line(&[(Style::Strong, "No samples")]);
    }
    let amount = match summary.memory_kind() {
        Some(kind) => format!("{} {}", bytes(cpu.total.ns), kind.name()),
        None if cpu.total.samples == 0 => "No CPU time".into(),
        None => duration(cpu.total.ns) + " of CPU time",
    };
    let samples = counted(cpu.total.samples, "sample", "samples");
    let window = duration(books.end_unix_ns.saturating_sub(books.start_unix_ns));
    let rest = format!(" in {samples}, over {window}");
    page.line(&[(Style::Strong, &amount), (Style::Plain, &rest)])?;
    let hosts = match books.hosts.first() {
        Some(host) if books.hosts.len() == 1 => host.clone(),
        _ => counted(books.hosts.len() as u64, "host", "hosts"),
    };
    let start = timestamp(books.start_unix_ns).strftime("%F %T UTC");
    fact(page, "from", Style::Plain, &format!("{hosts}, {start}"))?;
    stacks(page, summary)?;
    losses(page, summary)
}

fn fact(page: &mut Page<'_>, name: &str, style: Style, text: &str) -> io::Result<()> {
    page.line(&[(Style::Faint, &format!("  {name:<8}")), (style, text)])
}

/// The greatest first: `no_table 12, copy_limit 3`.
fn by_reason<'a>(counts: impl Iterator<Item = (&'a String, u64)>) -> String {
    let mut counts: Vec<_> = counts.collect();
    counts.sort_by_key(|&(_, number)| std::cmp::Reverse(number));
    let entries = counts.iter().map(|(reason, number)| format!("{reason} {}", count(*number)));
    entries.collect::<Vec<_>>().join(", ")
}

fn stacks(page: &mut Page<'_>, summary: &Summary) -> io::Result<()> {
    let cpu = &summary.all.cpu;
    let Some(whole) = cpu.whole_share() else { return Ok(()) };
    let mut text = percent(whole) + " whole";
    if !cpu.broken.is_empty() {
        text += &format!(" ({})", by_reason(cpu.broken.iter().map(|(reason, &it)| (reason, it))));
    }
    if !cpu.runtime_gaps.is_empty() {
        let reasons = by_reason(cpu.runtime_gaps.iter().map(|(reason, &it)| (reason, it)));
        text +=
            &format!(", {} lack a runtime's frames ({reasons})", percent(cpu.runtime_gap_share()));
    }
    if let Some(in_kernel) = summary.books.in_kernel_share() {
        text += &format!(", {} unwound in the kernel", percent(in_kernel));
    }
    fact(
        page,
        "stacks",
        if (1.0 - whole).max(cpu.runtime_gap_share()) > NOTABLE_BROKEN {
            Style::Warning
        } else {
            Style::Plain
        },
        &text,
    )
}

fn losses(page: &mut Page<'_>, summary: &Summary) -> io::Result<()> {
    let books = &summary.books;
    let mut name = "lost";
    for (one, unit) in
        [("sample", "samples"), ("marker", "markers"), ("batch", "batches"), ("event", "events")]
    {
        let lost = books.lost.iter().filter(|(_, lost)| lost.unit == unit && lost.count > 0);
        let lost = lost.map(|(reason, lost)| (reason, lost.count));
        let total = lost.clone().map(|(_, count)| count).fold(0, u64::saturating_add);
        if total > 0 {
            let mut text = counted(total, one, unit);
            if unit == "samples" {
                text += &format!(", {} of all taken", percent(share(total, books.samples_taken)));
            }
            let text = format!("{text} ({})", by_reason(lost));
            fact(page, std::mem::take(&mut name), Style::Warning, &text)?;
        }
    }
    if name.is_empty() { Ok(()) } else { fact(page, name, Style::Plain, "nothing") }
}
