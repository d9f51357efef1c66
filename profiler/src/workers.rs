//! The threads that wait for targets and parse their files, so that the thread which drains does not.
//!
//! A process's jobs run one at a time, in order, and processes take turns. When a job is slow,
//! another thread starts in its place. So a process that holds up its own job holds up no other.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

/// How many threads may be at work on jobs that are not slow.
const BRISK_THREADS: usize = 2;
const MOST_THREADS: usize = 128;
/// A job that has run for this long is taken to be waiting.
pub const SLOW: Duration = Duration::from_millis(20);
/// The turn of work that is no process's.
pub const NO_PROCESS: u32 = 0;

/// A second turn for a process, for long jobs that its others need not wait for.
pub fn aside(pid: u32) -> u32 {
    pid | 1 << 31
}

/// Whether the end of a job wakes the thread that drains. That costs more than most jobs do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wake {
    AtOnce,
    No,
}

type Job = (Box<dyn FnOnce() + Send>, Wake);

#[derive(Clone)]
pub struct Workers(Arc<Crew>);

struct Crew {
    jobs: Mutex<Jobs>,
    has_turn: Condvar,
    has_finished: Condvar,
    wake: Box<dyn Fn() + Send + Sync>,
}

#[derive(Default)]
struct Jobs {
    /// Has every process with a job that waits or runs.
    by_pid: FxHashMap<u32, VecDeque<Job>>,
    turns: VecDeque<u32>,
    running: Vec<(u32, Instant)>,
    threads: usize,
    urgent: usize,
    has_news: bool,
    has_panicked: bool,
}

impl Workers {
    pub fn new(wake: impl Fn() + Send + Sync + 'static) -> Self {
        let (jobs, has_turn, has_finished) = Default::default();
        Self(Arc::new(Crew { jobs, has_turn, has_finished, wake: Box::new(wake) }))
    }

    pub fn run(&self, pid: u32, wake: Wake, job: impl FnOnce() + Send + 'static) {
        let mut jobs = self.0.lock();
        jobs.urgent += usize::from(wake == Wake::AtOnce);
        if !jobs.by_pid.contains_key(&pid) {
            jobs.turns.push_back(pid);
        }
        jobs.by_pid.entry(pid).or_default().push_back((Box::new(job), wake));
        self.staff(&mut jobs);
        drop(jobs);
        self.0.has_turn.notify_one();
    }

    /// Whether a job has yet to end that will wake the thread that drains.
    pub fn is_urgent(&self) -> bool {
        self.0.lock().urgent > 0
    }

    /// Replaces the threads that are in slow jobs. Says whether jobs are waiting for a thread, in
    /// which case it should be called again after [`SLOW`].
    pub fn tend(&self) -> bool {
        let mut jobs = self.0.lock();
        self.staff(&mut jobs);
        !jobs.turns.is_empty()
    }

    /// Says whether a job has ended since the last call, waiting until `deadline` if any is left.
    pub fn await_news(&self, deadline: Instant) -> bool {
        let mut jobs = self.0.lock();
        while !jobs.has_news && !jobs.by_pid.is_empty() && Instant::now() < deadline {
            self.staff(&mut jobs);
            jobs = self.0.has_finished.wait_timeout(jobs, SLOW).unwrap().0;
        }
        std::mem::take(&mut jobs.has_news)
    }

    fn staff(&self, jobs: &mut Jobs) {
        assert!(!jobs.has_panicked, "a worker has panicked, and its samples are gone");
        let idle = jobs.threads - jobs.running.len();
        if jobs.turns.len() > idle && jobs.brisk() < BRISK_THREADS && jobs.threads < MOST_THREADS {
            let crew = self.0.clone();
            let thread = std::thread::Builder::new().name("worker".into());
            jobs.threads += usize::from(thread.spawn(move || crew.work()).is_ok());
        }
    }
}

impl Jobs {
    fn brisk(&self) -> usize {
        self.threads - self.running.iter().filter(|(_, since)| since.elapsed() >= SLOW).count()
    }
}

impl Crew {
    fn lock(&self) -> MutexGuard<'_, Jobs> {
        self.jobs.lock().unwrap()
    }

    fn work(&self) {
        let mut jobs = self.lock();
        while jobs.brisk() <= BRISK_THREADS {
            let Some(pid) = jobs.turns.pop_front() else {
                jobs = self.has_turn.wait(jobs).unwrap();
                continue;
            };
            let Some((job, wake)) = jobs.by_pid.get_mut(&pid).and_then(VecDeque::pop_front) else {
                continue;
            };
            jobs.running.push((pid, Instant::now()));
            drop(jobs);
            let has_panicked = catch_unwind(AssertUnwindSafe(job)).is_err();
            jobs = self.lock();
            jobs.running.retain(|(other, _)| *other != pid);
            if jobs.by_pid[&pid].is_empty() {
                jobs.by_pid.remove(&pid);
            } else {
                jobs.turns.push_back(pid);
            }
            (jobs.has_news, jobs.has_panicked) = (true, jobs.has_panicked || has_panicked);
            self.has_finished.notify_one();
            if wake == Wake::AtOnce {
                jobs.urgent -= 1;
                (self.wake)();
            }
        }
        jobs.threads -= 1;
        self.has_turn.notify_one();
    }
}

/// One stage's jobs, and their answers. A process's answers come in the order of its jobs.
pub struct Errands<Answer> {
    workers: Workers,
    sender: Sender<Answer>,
    answers: Receiver<Answer>,
}

impl<Answer: Send + 'static> Errands<Answer> {
    pub fn new(workers: &Workers) -> Self {
        let (sender, answers) = mpsc::channel();
        Self { workers: workers.clone(), sender, answers }
    }

    pub fn send(&self, pid: u32, wake: Wake, job: impl FnOnce() -> Answer + Send + 'static) {
        let sender = self.sender.clone();
        self.workers.run(pid, wake, move || drop(sender.send(job())));
    }

    pub fn next_answer(&self) -> Option<Answer> {
        self.answers.try_recv().ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stuck_processes_hold_up_only_their_own_jobs() {
        let workers = Workers::new(|| {});
        let (errands, gate) = (Errands::new(&workers), Arc::new(std::sync::RwLock::new(())));
        let closed = gate.write().unwrap();
        for pid in 1..=10 {
            let gate = gate.clone();
            errands.send(pid, Wake::No, move || gate.read().map(|_| (pid, 0)).unwrap());
        }
        for (pid, number) in [(1, 1), (11, 0), (11, 1)] {
            errands.send(pid, Wake::No, move || (pid, number));
        }
        let deadline = Instant::now() + Duration::from_secs(120);
        let next = || loop {
            match errands.next_answer() {
                Some(answer) => break answer,
                None => assert!(workers.await_news(deadline)),
            }
        };
        assert_eq!([next(), next()], [(11, 0), (11, 1)]);
        drop(closed);
        let of_first: Vec<_> = (0..11).map(|_| next()).filter(|(pid, _)| *pid == 1).collect();
        assert_eq!(of_first, [(1, 0), (1, 1)]);
    }
}
