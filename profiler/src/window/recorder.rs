//! The open window and the history, behind one door.

use std::sync::Arc;
use std::time::Duration;

use profiler_proto::loss::Unit;

use super::history::{History, Reach};
use super::open::OpenWindow;
use super::sealed::{Content, Purpose, Sealed, Span};
use crate::labels::annotations::{Activities, Annotations};
use crate::labels::logs::Logged;
use crate::model::{Aside, Sample};

#[derive(Clone, Debug)]
pub struct Settings {
    pub host: Arc<str>,
    /// When the first window starts.
    pub start_ns: u64,
    /// The timer's nominal period.
    pub period_ns: u64,
    pub history: Reach,
    /// The memory for one window's samples.
    pub sample_bytes: usize,
    /// The memory for one window's markers. One process can take at most half of what others leave.
    pub marker_bytes: usize,
    /// The size, before compression, at which a batch is closed and the window goes on in another.
    pub batch_bytes: usize,
}

impl Settings {
    pub fn new(host: &str, start_ns: u64, period_ns: u64) -> Self {
        Self {
            host: host.into(),
            start_ns,
            period_ns,
            history: Reach::default(),
            sample_bytes: 64 << 20,
            marker_bytes: 128 << 20,
            batch_bytes: 4 << 20,
        }
    }
}

/// Takes what has its final labels, and gives sealed windows. Nothing here waits or reads a clock.
pub struct Recorder {
    settings: Settings,
    window: OpenWindow,
    history: History,
}

impl Recorder {
    pub fn new(settings: Settings) -> Self {
        Self {
            window: OpenWindow::new(&settings),
            history: History::new(settings.history, settings.start_ns),
            settings,
        }
    }

    /// Applies to the windows that are cut from now on.
    pub fn set_period(&mut self, period_ns: u64) {
        self.settings.period_ns = period_ns;
    }

    /// The clock has shown this time to be past.
    pub fn advance(&mut self, now_ns: u64) {
        self.window.advance(now_ns);
    }

    pub fn add(&mut self, sample: Sample, activities: Activities) {
        self.window.add_sample(sample, activities);
    }

    pub fn add_aside(&mut self, aside: Aside) {
        self.window.add_aside(aside);
    }

    pub fn enter(&mut self, logged: Logged) {
        match logged {
            Logged::Marker { subject, name, times } => {
                self.window.add_marker(&subject, &name, times)
            }
            Logged::Completed { subject, name, times } => {
                self.window.add_completed(&subject, &name, times)
            }
            Logged::Phase { subject, time_ns } => self.window.add_presence(subject, time_ns),
            Logged::Lost { reason, unit, count, time_ns } => {
                self.window.lose_at(time_ns, reason, unit, count)
            }
        }
    }

    pub fn lost(&mut self, reason: &'static str, unit: Unit, count: u64) {
        self.window.lose(reason, unit, count);
    }

    /// The window is near its memory limit: cut it early, and nothing will be lost.
    pub fn is_crowded(&self) -> bool {
        self.window.is_crowded()
    }

    /// Seals everything up to and including `end_ns`, whose wall-clock time is `end_unix_ns`. What
    /// is later stays for the next window.
    pub fn cut(&mut self, end_ns: u64, end_unix_ns: u64, annotations: &Annotations) -> Sealed {
        let start_ns = self.window.start_ns();
        let end_ns = end_ns.max(start_ns);
        let (mut content, images) = self.window.cut(end_ns);
        content.declarations.push(annotations.declarations_of(images));
        self.history.push(&content, end_ns);
        self.seal(Purpose::Window, Span { start_ns, end_ns, end_unix_ns }, content)
    }

    /// Repeats what happened in the `last` of time up to `cut_ns`, or as much of it as the history
    /// holds for every thread. It takes nothing from the open window.
    pub fn snapshot(
        &mut self,
        last: Duration,
        cut_ns: u64,
        cut_unix_ns: u64,
        annotations: &Annotations,
    ) -> Sealed {
        let wanted_ns = cut_ns.saturating_sub(last.as_nanos().try_into().unwrap_or(u64::MAX));
        let start_ns = wanted_ns.max(self.history.whole_since_ns()).min(cut_ns);
        let mut content: Content = self.history.since(start_ns);
        let images = self.window.share_into(&mut content, start_ns);
        content.declarations.push(annotations.declarations_of(images));
        let span = Span { start_ns, end_ns: cut_ns, end_unix_ns: cut_unix_ns };
        self.seal(Purpose::Snapshot, span, content)
    }

    fn seal(&self, purpose: Purpose, span: Span, content: Content) -> Sealed {
        Sealed {
            settings: self.settings.clone(),
            purpose,
            span,
            content,
            levels: Vec::new(),
            counters: Default::default(),
        }
    }
}
