//! The report's tables.

use std::cmp::Reverse;
use std::io;

use super::names::{brief, collapsed};
use super::numbers::{bar, bytes, count, duration, percent, share};
use super::table::Column::{Bar, Name, Note, Number, Path};
use super::table::Page;
use crate::stacks::{FunctionId, file_name};
use crate::summary::{Counters, Distribution, PhaseRow, Weight};
use crate::{Key, Summary};

/// How many functions a group's or a phase's row names.
const FUNCTIONS_IN_ROW: usize = 3;

fn top_functions(
    summary: &Summary,
    own: impl IntoIterator<Item = (FunctionId, Weight)>,
    whole: u64,
) -> String {
    let own = own.into_iter().take(FUNCTIONS_IN_ROW).filter(|(_, own)| own.samples > 0);
    let entry = |(function, own): (FunctionId, Weight)| {
        let name = brief(&summary.stacks.function(function).name);
        format!("{name} {:.0}%", share(own.ns, whole) * 100.0)
    };
    own.map(entry).collect::<Vec<_>>().join(", ")
}

/// Empty for no time, so that the column is left out where no row has any.
fn time_if_any(ns: u64) -> String {
    if ns == 0 { String::new() } else { duration(ns) }
}

pub fn groups(page: &mut Page<'_>, summary: &Summary) -> io::Result<()> {
    let groups = summary.groups();
    if groups.len() < 2 && !page.options.always_groups {
        return Ok(());
    }
    let keys: Vec<String> = summary.keys().iter().map(ToString::to_string).collect();
    let (measure, amount): (_, fn(u64) -> String) =
        if summary.memory_kind().is_some() { ("memory", bytes) } else { ("CPU", duration) };
    let mut columns = vec![(Number, "share"), (Bar, ""), (Number, measure), (Number, "off CPU")];
    columns.extend([(Number, "samples"), (Number, "whole")]);
    let column_of = |key: &Key| if *key == Key::Line { Path } else { Name };
    columns.extend(summary.keys().iter().map(column_of).zip(keys.iter().map(String::as_str)));
    columns.push((Note, "top functions"));
    let rows = groups.iter().map(|(labels, group)| {
        let (cpu, part) = (&group.cpu, share(group.cpu.total.ns, summary.all.cpu.total.ns));
        let mut row = vec![percent(part), bar(part), amount(cpu.total.ns)];
        row.extend([time_if_any(group.off_cpu.total.ns), count(cpu.total.samples)]);
        row.push(cpu.whole_share().map(percent).unwrap_or_default());
        row.extend_from_slice(labels);
        let own = cpu.functions(&summary.stacks).into_iter().map(|time| (time.function, time.own));
        row.push(top_functions(summary, own, cpu.total.ns));
        row
    });
    page.table(
        &format!("By {}", keys.join(", ")),
        &columns,
        rows,
        page.options.top.saturating_mul(2),
    )
}

pub fn runtime_threads(page: &mut Page<'_>, summary: &Summary) -> io::Result<()> {
    let is_of_threads = |key: &Key| matches!(key, Key::ShownThread | Key::RuntimeThread);
    if summary.runtime_threads.len() < 2 || summary.keys().iter().any(is_of_threads) {
        return Ok(());
    }
    let mut threads = Vec::from_iter(&summary.runtime_threads);
    threads.sort_by_key(|&(_, weight)| Reverse(weight));
    let rows = threads.into_iter().map(|(name, weight)| {
        let part = share(weight.ns, summary.all.cpu.total.ns);
        vec![percent(part), bar(part), duration(weight.ns), name.clone()]
    });
    let columns = [(Number, "share"), (Bar, ""), (Number, "CPU"), (Name, "thread")];
    page.table("Threads", &columns, rows, page.options.top)
}

pub fn functions(page: &mut Page<'_>, summary: &Summary) -> io::Result<()> {
    let cpu = &summary.all.cpu;
    let mut functions = cpu.functions(&summary.stacks);
    functions.retain(|time| time.own.samples > 0);
    let rows = functions.iter().map(|time| {
        let (function, own) =
            (summary.stacks.function(time.function), share(time.own.ns, cpu.total.ns));
        let total = percent(share(time.total.ns, cpu.total.ns));
        // A script's file says more than its runtime does.
        let home = Some(file_name(function.place().script_file())).filter(|it| !it.is_empty());
        let (name, module) = (collapsed(&function.name), home.unwrap_or(&function.module).into());
        vec![percent(own), bar(own), duration(time.own.ns), total, name, module]
    });
    let columns = [
        (Number, "self"),
        (Bar, ""),
        (Number, "CPU"),
        (Number, "total"),
        (Name, "function"),
        (Note, "in"),
    ];
    page.table("Functions", &columns, rows, page.options.top)
}

pub fn phases(page: &mut Page<'_>, summary: &Summary) -> io::Result<()> {
    let phases = summary.phases();
    let is_many = phases.iter().any(|row| row.reached_ns.count > 1);
    let spread = |values: &Distribution| {
        let p95 = (values.count > 1).then(|| duration(values.percentile(95)));
        [duration(values.percentile(50)), p95.unwrap_or_default()]
    };
    let rows = phases.iter().enumerate().map(|(index, row): (usize, &PhaseRow)| {
        let is_first = index == 0 || phases[index - 1].process_type != row.process_type;
        let mut cells = vec![if is_first { row.process_type.clone() } else { String::new() }];
        cells.push(row.phase.clone().unwrap_or("(before any)".into()));
        cells.push(if is_many { count(row.reached_ns.count) } else { String::new() });
        cells.extend(if row.phase.is_some() {
            spread(&row.reached_ns)
        } else {
            Default::default()
        });
        cells.extend(spread(&row.cpu_ns));
        cells.push(top_functions(summary, row.functions(&summary.stacks), row.cpu.ns));
        cells
    });
    let columns = [
        (Name, "type"),
        (Name, "phase"),
        (Number, "processes"),
        (Number, "reached"),
        (Number, "p95"),
        (Number, "CPU"),
        (Number, "p95"),
        (Note, "top functions"),
    ];
    let title = if is_many { "Phases, in the median process" } else { "Phases" };
    page.table(title, &columns, rows, page.options.top.saturating_mul(3))
}

pub fn markers(page: &mut Page<'_>, summary: &Summary) -> io::Result<()> {
    let mut markers: Vec<_> = summary.markers.iter().collect();
    markers.sort_by_key(|(_, markers)| Reverse((markers.durations_ns.sum, markers.count)));
    let rows = markers.iter().map(|(name, markers)| {
        let durations = &markers.durations_ns;
        let mut row = vec![name.to_string(), count(markers.count)];
        row.extend([50, 95, 99].map(|percent| time_if_any(durations.percentile(percent))));
        row.extend([durations.max, durations.sum].map(time_if_any));
        row.push(if markers.late == 0 { String::new() } else { count(markers.late) });
        row
    });
    let mut columns = vec![(Name, "marker")];
    columns.extend(["count", "p50", "p95", "p99", "max", "total", "late"].map(|it| (Number, it)));
    page.table("Markers", &columns, rows, page.options.top)
}

pub fn counters(page: &mut Page<'_>, summary: &Summary) -> io::Result<()> {
    let row = |name: String, counters: &Counters| {
        let time = |ns: Option<u64>| ns.map(duration).unwrap_or_default();
        let longest = counters.longest_ms().map(|ms| format!("≥ {} ms", count(ms)));
        let (user, system) = (time(counters.user_ns), time(counters.system_ns));
        vec![
            name,
            user,
            system,
            count(counters.ticks),
            longest.unwrap_or_default(),
            time(counters.blocked_ns),
        ]
    };
    let mut types: Vec<_> = summary.counters.iter().collect();
    types.sort_by_key(|(_, it)| Reverse((it.user_ns, it.ticks)));
    let mut rows = Vec::new();
    for (name, counters) in types {
        rows.push(row(name.clone(), counters));
        if counters.children.len() > 1 {
            rows.extend(counters.children.iter().map(|(name, it)| row(format!("  {name}"), it)));
        }
    }
    let mut columns = vec![(Name, "type")];
    columns.extend(["user", "system", "activations", "longest", "blocked"].map(|it| (Number, it)));
    page.table("Exact counters", &columns, rows.into_iter(), page.options.top.saturating_mul(2))
}
