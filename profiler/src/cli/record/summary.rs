//! What `record` says while it runs, and when it is done.

use std::time::Duration;

use indicatif::{HumanBytes, HumanCount, ProgressBar, ProgressFinish};
use profiler_report::text::{percent, printable};

use super::Args;
use super::keeper::Kept;
use crate::books::{Books, SampleCounts};
use crate::pipeline::Pipeline;
use crate::session::Session;

const TYPES_SHOWN: usize = 5;

/// One line, on a terminal only.
pub struct Progress(ProgressBar);

impl Progress {
    pub fn new() -> Self {
        Self(ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear))
    }

    /// How often it is worth waking up for.
    pub fn interval(&self) -> Duration {
        Duration::from_secs(if self.0.is_hidden() { 4 } else { 1 })
    }

    pub fn show(&self, session: &Session, elapsed: Duration) {
        if self.0.is_hidden() {
            return;
        }
        let figures = session.handle().with(|sampler| {
            let Pipeline { cx, labels, .. } = &sampler.pipeline;
            let typed = cx.processes.iter_living().filter_map(|image| labels.types.typed(image.id));
            (cx.books.total, cx.books.lost.values().sum::<u64>(), typed.count())
        });
        if let Ok((total, lost, typed)) = figures {
            let seconds = elapsed.as_secs();
            self.0.set_message(format!(
                "{seconds} s: {}, {lost} lost; processes: {typed}",
                samples(total)
            ));
        }
    }
}

fn samples(counts: SampleCounts) -> String {
    let whole = counts.whole_share().map(|share| format!(", {} whole", percent(share)));
    format!("{} samples{}", HumanCount(counts.samples), whole.unwrap_or_default())
}

pub fn print(args: &Args, books: &Books, kept: &Kept, elapsed: Duration) {
    let lost: Vec<_> = kept
        .lost
        .iter()
        .map(|(reason, count)| format!("{reason} {}", HumanCount(*count)))
        .collect();
    let lost =
        if lost.is_empty() { "nothing lost".into() } else { format!("lost: {}", lost.join(", ")) };
    log::info!("{:.1} s, {}, {lost}", elapsed.as_secs_f64(), samples(books.total));

    let mut types: Vec<_> =
        books.by_type.iter().map(|(name, counts)| (counts.samples, name)).collect();
    types.sort_by_key(|(samples, _)| std::cmp::Reverse(*samples));
    let share = |(samples, name): &(u64, &std::sync::Arc<str>)| {
        format!("{} {:.0}%", printable(name), 100.0 * *samples as f64 / books.total.samples as f64)
    };
    let shown: Vec<_> = types.iter().take(TYPES_SHOWN).map(share).collect();
    match types.len() {
        0 if args.targets.config.is_some() && args.targets.process_type.is_none() => {
            log::warn!(
                "no process of a listed type used the CPU: `phaseprof explain PID --config FILE` says which type one gets"
            );
        }
        0 if args.off_cpu || args.memory || args.heap => {}
        0 => log::warn!(
            "the targets used too little CPU time to be sampled: run them for longer, or raise -F"
        ),
        count if count > TYPES_SHOWN => {
            log::info!("types: {}, and {} more", shown.join(", "), count - TYPES_SHOWN)
        }
        _ => log::info!("types: {}", shown.join(", ")),
    }
    let path = args.output.display();
    log::info!("wrote {}: see it with `phaseprof report {path}`", HumanBytes(kept.bytes));
    for (_, kinds) in [(args.memory, "resident`"), (args.heap, "live` or `--kind allocated`")]
        .iter()
        .filter(|it| it.0)
    {
        log::info!("for its memory, add `--kind {kinds}");
    }
}
