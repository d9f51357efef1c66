//! Folded stacks, for flame graph tools: `main;serve;render 70`.

use std::io::{self, Write};

use profiler_proto::frame::Kind;

use crate::Summary;
use crate::stacks::Call;
use crate::text::printable;

/// Writes sorted lines, with the summary's labels as their first frames. The numbers are samples,
/// or microseconds with `off_cpu`, since waits differ in length, or bytes of memory.
pub fn write(summary: &Summary, off_cpu: bool, out: &mut dyn Write) -> io::Result<()> {
    let stacks = &summary.stacks;
    let names: Vec<String> = stacks.functions().iter().map(|it| fold(&it.name)).collect();
    let text = |call: &Call| {
        let suffix = match stacks.function(call.function()).kind {
            Kind::Kernel => "_[k]",
            Kind::Jit => "_[j]",
            Kind::User if call.is_inlined() => "_[i]",
            Kind::User => "",
        };
        (names[call.function().0 as usize].as_str(), suffix)
    };
    let frames = |stack| stacks.calls(stack).iter().rev().map(text);
    let mut groups = summary.groups();
    groups.sort_by_key(|&(labels, _)| labels);
    if summary.keys().is_empty() {
        groups.push((&[], &summary.all));
    }
    for (labels, group) in groups {
        let prefix: String = labels.iter().map(|label| fold(label) + ";").collect();
        let tally = if off_cpu { &group.off_cpu } else { &group.cpu };
        let mut lines: Vec<_> = tally.by_stack.iter().map(|(&id, &weight)| (id, weight)).collect();
        lines.sort_unstable_by(|a, b| frames(a.0).cmp(frames(b.0)));
        // Functions of one name in two files fold to the same text.
        for same in lines.chunk_by(|a, b| frames(a.0).eq(frames(b.0))) {
            let mut weight = same[0].1;
            same[1..].iter().for_each(|&(_, more)| weight += more);
            out.write_all(prefix.as_bytes())?;
            for (depth, (name, suffix)) in frames(same[0].0).enumerate() {
                write!(out, "{}{name}{suffix}", if depth == 0 { "" } else { ";" })?;
            }
            let number = match summary.memory_kind() {
                Some(_) => weight.ns,
                None if off_cpu => weight.ns.div_ceil(1000),
                None => weight.samples,
            };
            writeln!(out, " {number}")?;
        }
    }
    Ok(())
}

/// The format has no escapes.
fn fold(name: &str) -> String {
    printable(name).replace(';', ":")
}
