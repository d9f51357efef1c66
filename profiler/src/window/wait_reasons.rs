//! Tells from a wait's stack which kind of lock it is for, or that its thread had nothing to do.

use std::sync::Arc;

use profiler_common::scheduler::WaitClass;
use profiler_proto::IDLE;
use rustc_hash::FxHashMap;

use super::entries::HeldSample;
use crate::model::{FrameKind, Stack, file_name};

pub const GIL: &str = "gil";
/// How many of the innermost user functions can tell.
const DEPTH: usize = 24;

/// These are parts of functions' names.
const IN_GIL: [&str; 2] = ["take_gil", "drop_gil"];
const IN_MONITOR: [&str; 4] = [
    "ObjectMonitor::enter",
    "ObjectMonitor::EnterI",
    "ObjectMonitor::ReenterI",
    "ObjectMonitor::reenter",
];
#[rustfmt::skip]
const IN_MUTEX: [&str; 12] = [
    "pthread_mutex_", "pthread_rwlock_", "lock_contended", "read_contended", "write_contended", "lock_slow",
    "lock_shared_slow", "lock_exclusive_slow", "locks.ReentrantLock.lock", "locks.ReentrantReadWriteLock$",
    "Mutex).lockSlow", "sync.(*RWMutex).",
];
const IN_CONDITION: &str = "pthread_cond_";
#[rustfmt::skip]
const IN_PARKING: [&str; 14] = [
    IN_CONDITION, "pthread_join", "pthread_clockjoin", "Condvar", "Parker", "thread::park", "runtime.futex",
    "PosixSemaphore::wait", "uv_sem_wait", "ObjectMonitor::wait", "runtime.chanrecv", "runtime.selectgo",
    "sync.(*Cond).Wait", "sync.(*WaitGroup).Wait",
];
const IN_PYTHON_LOCK: [&str; 3] =
    ["PyThread_acquire_lock", "_PyMutex_LockTimed", "_PyParkingLot_Park"];
/// Python's conditions, events and queues are made of its locks.
const PYTHON_PARKING: [&str; 3] = ["/threading.py", "/queue.py", "/concurrent/futures/thread.py"];
/// These are the ends of the names of Ruby's own methods.
const RUBY_MUTEX: [&str; 5] = [
    "Mutex#lock",
    "Mutex#synchronize",
    "Monitor#enter",
    "Monitor#synchronize",
    "Monitor#mon_synchronize",
];
#[rustfmt::skip]
const RUBY_PARKING: [&str; 12] = [
    "Queue#pop", "Queue#shift", "Queue#deq", "Queue#push", "Queue#<<", "Queue#enq", "Thread#join", "Thread#value",
    "Thread.stop", "#sleep", "ConditionVariable#wait", "Monitor#wait_for_cond",
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    Lock(&'static str),
    /// The thread waits to be told of something: a job, a connection, or another's end.
    Parked,
    Other,
}

struct Call<'a> {
    /// Empty where it is unknown.
    function: &'a str,
    file: &'a str,
    module: &'a str,
}

/// Of one window, which keeps the stacks alive.
#[derive(Default)]
pub struct WaitReasons(FxHashMap<usize, Place>);

impl WaitReasons {
    pub fn lock_of(&mut self, wait: &HeldSample) -> Option<&'static str> {
        if let Place::Lock(kind) = self.place_of(wait) { Some(kind) } else { None }
    }

    /// `marks_work` says that the thread has intervals, and `is_within` that the wait lies in one.
    pub fn of(&mut self, wait: &HeldSample, marks_work: bool, is_within: bool) -> &'static str {
        let (open, class) = (wait.activities.open(), class_of(wait));
        let is_busy = is_within || open.is_some_and(|it| it.is_busy || it.request.is_some());
        // A read may be for the next request, or for a peer's answer. Only the program can say.
        let reads_next =
            class == WaitClass::Read as u64 && (marks_work || open.is_some_and(|it| it.has_begun));
        match self.place_of(wait) {
            Place::Lock(kind) => kind,
            place
                if !is_busy
                    && (place == Place::Parked || reads_next || WaitClass::is_for_work(class)) =>
            {
                IDLE
            }
            _ => "",
        }
    }

    fn place_of(&mut self, wait: &HeldSample) -> Place {
        let find = match class_of(wait) {
            class if class == WaitClass::Lock as u64 => place_of_futex,
            class if class == WaitClass::Connect as u64 => place_of_connect,
            _ => return Place::Other,
        };
        *self
            .0
            .entry(Arc::as_ptr(&wait.stack).addr())
            .or_insert_with(|| find(&calls_of(&wait.stack)))
    }
}

fn class_of(wait: &HeldSample) -> u64 {
    wait.kind.wait().map_or(0, |wait| wait.class.into())
}

fn calls_of(stack: &Stack) -> Vec<Call<'_>> {
    let mut calls = Vec::new();
    for frame in stack.frames.iter().filter(|frame| frame.kind != FrameKind::Kernel).take(DEPTH) {
        let naming = frame.naming.wait();
        let module = file_name(&naming.module.path);
        match &naming.lines {
            Ok(lines) => calls.extend(lines.iter().map(|it| Call {
                function: &it.function,
                file: it.file.as_deref().unwrap_or_default(),
                module,
            })),
            Err(_) => calls.push(Call { function: "", file: "", module }),
        }
    }
    calls.truncate(DEPTH);
    calls
}

fn place_of_connect(calls: &[Call<'_>]) -> Place {
    if calls.iter().take(8).any(|it| it.function.contains("accept")) {
        Place::Parked
    } else {
        Place::Other
    }
}

fn place_of_futex(calls: &[Call<'_>]) -> Place {
    let has = |parts: &[&str]| {
        calls.iter().any(|call| parts.iter().any(|part| call.function.contains(part)))
    };
    // A stripped CPython has no name for `take_gil`, and waits for no other condition.
    let mut past_condition = calls.iter().skip_while(|it| !it.function.contains(IN_CONDITION));
    let waiter = past_condition.find(|it| !it.function.contains(IN_CONDITION));
    let is_python = |it: &Call<'_>| {
        let is_its_own =
            it.function.is_empty() || it.function.trim_start_matches('_').starts_with("Py");
        it.module.trim_start_matches("lib").starts_with("python") && is_its_own
    };
    let script = calls.iter().find(|it| it.module == "[python]");
    let is_ruby = |it: &Call<'_>| it.module.trim_start_matches("lib").starts_with("ruby");
    let method =
        calls.iter().find(|it| it.module == "[ruby]").filter(|_| waiter.is_some_and(is_ruby));
    // Ruby waits for its own lock and for all else on conditions that look alike, so only the method can tell.
    if let Some(method) = method {
        let is_one_of = |names: &[&str]| names.iter().any(|name| method.function.ends_with(name));
        let otherwise = if is_one_of(&RUBY_PARKING) { Place::Parked } else { Place::Lock(GIL) };
        if is_one_of(&RUBY_MUTEX) { Place::Lock("mutex") } else { otherwise }
    } else if has(&IN_GIL) || waiter.is_some_and(is_python) {
        Place::Lock(GIL)
    } else if has(&IN_MONITOR) {
        Place::Lock("monitor")
    } else if has(&IN_MUTEX) {
        Place::Lock("mutex")
    } else if has(&IN_PARKING)
        || script.is_some_and(|it| PYTHON_PARKING.iter().any(|file| it.file.ends_with(file)))
    {
        Place::Parked
    } else if has(&IN_PYTHON_LOCK) {
        Place::Lock("mutex")
    } else {
        Place::Other
    }
}
