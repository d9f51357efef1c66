//! A diff for a terminal.

use std::io::{self, Write};

use super::blame::Blame;
use super::comparison::{Diff, FunctionChange, Scale};
use super::gate::Gate;
use super::noise::Change;
use super::sides::Function;
use crate::text::{bytes, counted, duration, printable};

/// `titles` say what A and B are. `slower` is [`Diff::slower`] of the user's own functions. At most
/// `top` functions are listed.
pub fn write_text(
    out: &mut dyn Write,
    diff: &Diff,
    slower: &[FunctionChange],
    gate: Option<&Gate>,
    titles: &[String; 2],
    top: usize,
) -> io::Result<()> {
    let (amount, noun, worse): (fn(u64) -> String, _, _) =
        if diff.in_bytes { (bytes, "Memory", "More") } else { (duration, "Time", "Slower") };
    for (letter, side, title) in [("A", &diff.a, &titles[0]), ("B", &diff.b, &titles[1])] {
        let (title, time) = (printable(title), amount(side.weight_ns));
        write!(out, "{letter}: {title}: {time} in {}", counted(side.samples, "sample", "samples"))?;
        for (reason, count) in &side.lost {
            write!(out, ", {count} lost to {}", printable(reason))?;
        }
        writeln!(out)?;
    }
    let value = |value: f64| match &diff.scale {
        Scale::Share => format!("{:.1}%", value * 100.0),
        _ => amount(value as u64),
    };
    let basis = match &diff.scale {
        Scale::Time => noun.into(),
        Scale::Share => "Share of each side".into(),
        Scale::Rate => format!("{noun} per second"),
        Scale::Marker(name) => format!("{noun} per `{}`", printable(name)),
    };
    let overall = &diff.overall;
    match diff.scale {
        Scale::Share => writeln!(out, "{basis}")?,
        _ => {
            let (a, b, change) = (value(overall.a), value(overall.b), starred(overall));
            writeln!(out, "{basis}: {a} to {b}, {} (noise {})", change.trim(), noise(overall))?;
        }
    }

    writeln!(out, "\n     self    noise    self A    self B      total  function")?;
    for row in diff.functions.iter().take(top) {
        let (own, total, noise) = (starred(&row.own), starred(&row.total), noise(&row.own));
        let (a, b, name) = (value(row.own.a), value(row.own.b), name(&row.function));
        writeln!(out, "{own:>9} {noise:>8} {a:>9} {b:>9}  {total:>9}  {name}")?;
    }
    if diff.functions.len() > top {
        writeln!(out, "and {} more: raise --top", diff.functions.len() - top)?;
    }
    writeln!(out, "\nChanges are percentages of all of A. A * marks those beyond sampling noise.")?;
    if !slower.is_empty() {
        writeln!(out, "\n{worse} in your code, with the other code that it calls:")?;
        for row in slower.iter().take(top) {
            let line = row.mine.as_ref().map(at_line).unwrap_or_default();
            writeln!(out, "{:>9}  {}{line}", starred(&row.own), name(&row.function))?;
        }
        if gate.is_some() {
            writeln!(out)?;
        }
    }
    gate.map_or(Ok(()), |gate| write_verdict(out, diff, gate))
}

fn write_verdict(out: &mut dyn Write, diff: &Diff, gate: &Gate) -> io::Result<()> {
    let limit = gate.limit;
    if gate.passed {
        return writeln!(out, "Passed: nothing grew by more than {limit}, beyond noise.");
    }
    let mut culprits = gate.regressions.iter().take(5).map(|row| {
        let growth = if limit.is_exceeded_by(&row.own) { row.own } else { row.total }.change;
        let caller = row.mine.as_ref().filter(|mine| mine.name != row.function.name);
        let caller = caller.map(|mine| format!(" (in {}{})", printable(&mine.name), at_line(mine)));
        format!(
            "{} grew by {:.1}%{}",
            name(&row.function),
            growth * 100.0,
            caller.unwrap_or_default()
        )
    });
    let overall = || format!("the whole grew by {:.1}%", diff.overall.change * 100.0);
    let first = culprits.next().unwrap_or_else(overall);
    let reasons = culprits.fold(first, |reasons, next| format!("{reasons}; {next}"));
    writeln!(out, "Failed the limit of {limit}: {reasons}.")
}

fn starred(change: &Change) -> String {
    format!("{:+.1}% {}", change.change * 100.0, if change.significant { '*' } else { ' ' })
}

fn noise(change: &Change) -> String {
    format!("±{:.1}%", change.noise * 100.0)
}

fn at_line(Blame { file, line, .. }: &Blame) -> String {
    let place = file.as_ref().zip(*line);
    place.map(|(file, line)| format!(" at {}:{line}", printable(file))).unwrap_or_default()
}

fn name(Function { name, kernel, file }: &Function) -> String {
    let home = if *kernel { "kernel" } else { file };
    printable(&if home.is_empty() { name.clone() } else { format!("{name} [{home}]") }).into()
}
