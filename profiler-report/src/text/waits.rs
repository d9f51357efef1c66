//! The report's tables of waits, and of the time of requests.

use std::io;

use profiler_proto::frame::Kind;

use super::names::brief;
use super::numbers::{bar, counted, duration, percent, share};
use super::table::Column::{Bar, Name, Number};
use super::table::{Page, Style};
use crate::Summary;
use crate::frames::Mine;
use crate::stacks::{Function, StackId, Stacks};
use crate::summary::Cause;

const CALLS_IN_PLACE: usize = 4;

fn timed(ns: u64, whole_ns: u64, names: impl IntoIterator<Item = String>) -> Vec<String> {
    let part = share(ns, whole_ns);
    [percent(part), bar(part), duration(ns)].into_iter().chain(names).collect()
}

pub fn wall_time(page: &mut Page<'_>, summary: &Summary) -> io::Result<()> {
    let Some(time) = summary.wall_time() else { return Ok(()) };
    let has_waits = time.queued_ns.is_some() || !time.waits.is_empty();
    let unknown = if has_waits {
        "in no sample or wait"
    } else {
        "not running: record waits with `off_cpu` to see why"
    };
    let mut parts = vec![
        (time.running_ns, "running".into()),
        (time.queued_ns.unwrap_or(0), "waiting for a CPU".into()),
    ];
    parts
        .extend(time.waits.iter().map(|wait| (wait.weight_ns, format!("waiting: {}", wait.title))));
    parts.extend([
        (time.sealed_ns, "in batches that were sealed already".into()),
        (time.unknown_ns, unknown.into()),
    ]);
    parts.retain(|&(ns, _)| ns > 0);
    parts.sort_by_key(|&(ns, _)| std::cmp::Reverse(ns));
    let title = match time.intervals {
        0 => format!("The selected requests took {}", duration(time.total_ns)),
        count => {
            format!("{} took {}", counted(count, "interval", "intervals"), duration(time.total_ns))
        }
    };
    let rows = parts.into_iter().map(|(ns, name)| timed(ns, time.total_ns, [name]));
    page.table(
        &title,
        &[(Number, "share"), (Bar, ""), (Number, "time"), (Name, "spent")],
        rows,
        usize::MAX,
    )
}

pub fn write(page: &mut Page<'_>, summary: &Summary) -> io::Result<()> {
    let (options, Summary { waiting, stacks, .. }) = (page.options, summary);
    let hidden_ns = if options.idle { 0 } else { waiting.idle().ns };
    let shown_ns = summary.all.off_cpu.total.ns.saturating_sub(hidden_ns);
    let is_shown = |cause: &Cause| options.idle || !cause.is_idle;
    let columns = |names: &[&'static str]| {
        let names = names.iter().map(|&name| (Name, name));
        Vec::from_iter([(Number, "share"), (Bar, ""), (Number, "time")].into_iter().chain(names))
    };

    let causes =
        waiting.by(|cause, _| is_shown(cause).then(|| [cause.title(), cause.waker.clone()]));
    let rows = causes.into_iter().map(|(names, time)| timed(time.ns, shown_ns, names));
    page.table(
        &format!("Off the CPU for {}", duration(shown_ns)),
        &columns(&["wait", "ended by"]),
        rows,
        options.top,
    )?;

    let places = waiting
        .by(|cause, wait| is_shown(cause).then(|| place_of(stacks, wait.stack, &options.mine)));
    let rows = places.into_iter().map(|(place, time)| timed(time.ns, shown_ns, [place]));
    page.table("Waiting in", &columns(&["function ‹ callers"]), rows, options.top)?;

    let own = |stack| brief(&own_function(stacks, stack, &options.mine).name);
    let holders = waiting.by(|cause, wait| {
        let holder = wait.waker.filter(|_| is_shown(cause) && cause.class == "lock")?;
        Some([format!("{} ← {}", own(wait.stack), own(holder)), cause.lock.clone()])
    });
    let rows = holders.into_iter().map(|(names, time)| timed(time.ns, shown_ns, names));
    page.table("Who held the lock", &columns(&["waiter ← holder", "lock"]), rows, options.top)?;

    if hidden_ns == 0 {
        return Ok(());
    }
    page.line(&[])?;
    let idle = format!("Idle for {}", duration(hidden_ns));
    page.line(&[
        (Style::Strong, &idle),
        (Style::Faint, ", with nothing to do: --idle shows those waits too"),
    ])
}

fn functions_of(stacks: &Stacks, stack: StackId) -> Vec<&Function> {
    stacks.calls(stack).iter().map(|call| stacks.function(call.function())).collect()
}

/// The innermost of the user's. In a stack with none, it is the innermost outside the kernel and the C library.
fn own_function<'a>(stacks: &'a Stacks, stack: StackId, mine: &Mine) -> &'a Function {
    let functions = functions_of(stacks, stack);
    let is_caller = |it: &&&Function| {
        it.kind != Kind::Kernel
            && !["libc.so", "libpthread", "ld-musl"].iter().any(|name| it.module.starts_with(name))
    };
    functions
        .iter()
        .find(|it| mine.holds(&it.place()))
        .or(functions.iter().find(is_caller))
        .unwrap_or(&functions[0])
}

/// Every wait ends in the scheduler, so a place is the call that the user's code made and the user's
/// functions that led to it. In a stack with none of those, it is the innermost calls outside the kernel.
pub fn place_of(stacks: &Stacks, stack: StackId, mine: &Mine) -> String {
    let functions = functions_of(stacks, stack);
    let own = Vec::from_iter(
        (0..functions.len()).filter(|&at| mine.holds(&functions[at].place())).take(CALLS_IN_PLACE),
    );
    let in_user = functions.iter().position(|it| it.kind != Kind::Kernel).unwrap_or(0);
    let kept: Vec<usize> = match own.first() {
        Some(&first) => (first > in_user).then(|| first - 1).into_iter().chain(own).collect(),
        None => (in_user..functions.len()).take(CALLS_IN_PLACE).collect(),
    };
    let mut names = Vec::new();
    for (index, &at) in kept.iter().enumerate().take(CALLS_IN_PLACE) {
        names.extend((index > 0 && kept[index - 1] + 1 < at).then(|| "…".to_owned()));
        names.push(brief(&functions[at].name));
    }
    names.join(" ‹ ")
}
