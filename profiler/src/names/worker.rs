//! The naming thread.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, Instant};

use super::elf::FileNames;
use super::jit::{JitNames, JitProcess};
use super::kernel::KernelNames;
use super::{Options, module_at, reason};
use crate::host::files::MappedFile;
use crate::model::{Frame, Module, Naming, text_of};

/// Waking a thread costs more than naming a frame, so work gathers. It gathers least while there are
/// new files and runtimes, which are the likeliest to go.
const SHORTEST_GATHER: Duration = Duration::from_millis(500);
const LONGEST_GATHER: Duration = Duration::from_secs(10);
/// So many frames are worth a wake-up.
const FULL_BUNCH: usize = 4096;
/// Past this many waiting frames, new ones are given up at once.
const MOST_WAITING: usize = 200_000;

pub(super) enum Place {
    File { file: Arc<MappedFile>, offset: u64 },
    Kernel { address: u64 },
    Jit { process: Arc<JitProcess>, address: u64, time_ns: u64, file: Option<(Arc<Module>, u64)> },
}

/// A frame to name. Readers wait for frames, so even a job that is dropped gives its frame a reason.
pub(super) struct Job {
    pub frame: Arc<Frame>,
    pub place: Place,
}

impl Job {
    pub fn finish(&self, naming: Naming) {
        let _ = self.frame.naming.set(naming);
    }

    fn give_up(&self, reason: &'static str) {
        self.frame.naming.get_or_init(|| {
            let (path, offset) = match &self.place {
                Place::File { file, offset } => (text_of(&file.path), *offset),
                Place::Kernel { .. } => (super::kernel::CORE.into(), 0),
                Place::Jit { address, .. } => (super::jit::MODULE.into(), *address),
            };
            Naming { module: module_at(path), offset, lines: Err(reason) }
        });
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.give_up(reason::FILE_CORRUPT);
    }
}

#[derive(Default)]
struct Inbox {
    jobs: Vec<Job>,
    urgent: bool,
    has_new_source: bool,
    flush: bool,
    sweep: bool,
    stop: bool,
}

#[derive(Default)]
struct Shared {
    inbox: Mutex<Inbox>,
    changed: Condvar,
}

impl Shared {
    fn hurry(&self, ask: impl FnOnce(&mut Inbox)) {
        let mut inbox = self.inbox.lock().unwrap();
        inbox.urgent = true;
        ask(&mut inbox);
        self.changed.notify_one();
    }

    fn receive(&self, has_own_work: bool, gather: Duration) -> Inbox {
        let idle = |inbox: &mut Inbox| !has_own_work && !inbox.urgent && inbox.jobs.is_empty();
        let inbox = self.changed.wait_while(self.inbox.lock().unwrap(), idle).unwrap();
        let gathered = self.changed.wait_timeout_while(inbox, gather, |inbox| !inbox.urgent);
        std::mem::take(&mut gathered.unwrap().0)
    }
}

/// When this is dropped, the thread names what is left and ends.
pub(super) struct Worker {
    shared: Arc<Shared>,
    newest_file: u64,
    newest_runtime: u64,
}

impl Worker {
    pub fn start(options: Options) -> io::Result<Self> {
        let shared = Arc::<Shared>::default();
        let thread = std::thread::Builder::new().name("names".into()).stack_size(32 << 20);
        let theirs = shared.clone();
        thread.spawn(move || run(&theirs, options))?;
        Ok(Self { shared, newest_file: 0, newest_runtime: 0 })
    }

    /// Whether the job was taken.
    pub fn submit(&mut self, job: Job) -> bool {
        let mut inbox = self.shared.inbox.lock().unwrap();
        if inbox.jobs.len() >= MOST_WAITING {
            job.give_up(reason::NAMING_BACKLOG);
            return false;
        }
        // A new file is read before a build can overwrite it, or its container can go.
        let is_newer = |newest: &mut u64, id: u64| std::mem::replace(newest, id.max(*newest)) < id;
        let is_new = match &job.place {
            Place::File { file, .. } => is_newer(&mut self.newest_file, file.id),
            Place::Jit { process, .. } => is_newer(&mut self.newest_runtime, process.id),
            Place::Kernel { .. } => false,
        };
        let is_urgent = is_new || inbox.jobs.len() == FULL_BUNCH;
        let wake = is_urgent || inbox.jobs.is_empty();
        inbox.urgent |= is_urgent;
        inbox.has_new_source |= is_new;
        inbox.jobs.push(job);
        drop(inbox);
        if wake {
            self.shared.changed.notify_one();
        }
        true
    }

    pub fn flush(&self) {
        self.shared.hurry(|inbox| inbox.flush = true);
    }

    pub fn sweep(&self) {
        self.shared.hurry(|inbox| (inbox.flush, inbox.sweep) = (true, true));
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.shared.hurry(|inbox| (inbox.flush, inbox.stop) = (true, true));
    }
}

fn run(shared: &Shared, options: Options) {
    let mut kernel = KernelNames::new(options.kernel_lookup.clone());
    let mut files = FileNames::new(options);
    let mut jit = JitNames::default();
    let mut last_new_source = Instant::now();
    loop {
        let gather = (last_new_source.elapsed() / 2).clamp(SHORTEST_GATHER, LONGEST_GATHER);
        let Inbox { mut jobs, flush, sweep, stop, has_new_source, .. } =
            shared.receive(jit.is_waiting(), gather);
        if has_new_source {
            last_new_source = Instant::now();
        }
        let file_of = |job: &Job| match &job.place {
            Place::File { file, .. } => Some(file.id),
            _ => None,
        };
        for job in jobs.extract_if(.., |job| matches!(job.place, Place::Jit { .. })) {
            jit.add(job);
        }
        jit.name(flush);
        jobs.sort_by_key(|job| std::cmp::Reverse(file_of(job)));
        for jobs in jobs.chunk_by(|a, b| file_of(a) == file_of(b)) {
            // A parser that panics on one file costs only that file's names.
            let _ = catch_unwind(AssertUnwindSafe(|| name(jobs, &mut files, &mut kernel)));
        }
        if sweep {
            files.sweep();
            jit.sweep();
        }
        if stop {
            return;
        }
    }
}

/// Names frames that are all in one file, or all in the kernel.
fn name(jobs: &[Job], files: &mut FileNames, kernel: &mut KernelNames) {
    let position = |job: &Job| match job.place {
        Place::File { offset, .. } => offset,
        Place::Kernel { address } | Place::Jit { address, .. } => address,
    };
    let positions: Vec<u64> = jobs.iter().map(position).collect();
    let namings = match &jobs[0].place {
        Place::File { file, .. } => files.name(file, &positions),
        _ => kernel.name(&positions),
    };
    for (job, naming) in jobs.iter().zip(namings) {
        job.finish(naming);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::FrameKind;

    #[test]
    fn a_frame_beyond_the_backlog_gets_its_reason_at_once() {
        // With no thread, as if that were stuck on one file.
        let mut worker = Worker { shared: Arc::default(), newest_file: 0, newest_runtime: 0 };
        let mut submit = |address| {
            let frame = Arc::new(Frame::to_be_named(FrameKind::Kernel));
            worker.submit(Job { frame: frame.clone(), place: Place::Kernel { address } });
            frame.naming.get().and_then(|naming| naming.lines.as_ref().err().copied())
        };
        assert!((0..MOST_WAITING as u64).all(|address| submit(address).is_none()));
        assert_eq!(submit(0), Some("naming_backlog"));
    }
}
