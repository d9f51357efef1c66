//! Eight threads write 200,000 numbered markers a second, while snapshots go to slow readers.

use std::fs;
use std::io::Read as _;
use std::process::{Command, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};

use profiler_proto::Batch;
use profiler_tests::agent::Agent;
use profiler_tests::host::Host;
use profiler_tests::phaseprof_path;
use profiler_tests::process::{Running, stdout_of, wait_for};
use profiler_tests::recording::rows;

use crate::rig::*;

const THREADS: usize = 8;
const LOG_CAPACITY: u64 = 1 << 17;
/// More markers than the default `snapshot_memory` holds.
const HISTORY_FULL: u64 = 800_000;

/// The rate is the test's premise, so other work on the machine must not lower it.
fn favoured(program: impl AsRef<std::ffi::OsStr>) -> Command {
    let real_time = Command::new("chrt").args(["--rr", "1", "true"]).output();
    let is_allowed = real_time.is_ok_and(|output| output.status.success());
    let words = if is_allowed { ["chrt", "--rr", "1"] } else { ["nice", "-n", "-20"] };
    let mut command = Command::new(words[0]);
    command.args(&words[1..]).arg(program);
    command
}

struct Scene {
    writers: Dialogue,
    agent: Agent,
    rig: Rig,
    _host: Host,
    _turn: MutexGuard<'static, ()>,
}

impl Scene {
    fn start() -> Self {
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let turn = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
        let (host, rig) = (Host::boot(), Rig::new("numbered"));
        let agent = Agent::start_as(&host, "[[type]]\nname = 'writer'", favoured(phaseprof_path()));
        let writers =
            Dialogue::start_with(favoured(&rig.program).arg("writer"), |it| host.start(it));
        wait_until_following(&agent.process, 1);
        Self { writers, agent, rig, _host: host, _turn: turn }
    }

    fn written(&mut self) -> Vec<u64> {
        numbers(&self.writers.ask())
    }

    fn wait_for_markers(&mut self, more: u64, mut meanwhile: impl FnMut()) {
        let wanted = self.written().iter().sum::<u64>() + more;
        wait_for("more markers", || {
            meanwhile();
            (self.written().iter().sum::<u64>() >= wanted).then_some(())
        });
    }

    /// Gives how many markers each thread wrote, and the agent's ordinary batches.
    fn finish(&mut self) -> (Vec<u64>, Vec<Batch>) {
        assert!(self.writers.finish().success());
        self.agent.stop();
        let mut all = Vec::new();
        let mut folders = vec![self.agent.spool()];
        while let Some(path) = folders.pop() {
            match fs::read_dir(&path) {
                Ok(entries) => folders.extend(entries.map(|entry| entry.unwrap().path())),
                Err(_) if path.extension().is_some_and(|it| it == "pb") => {
                    all.extend(batches(&path))
                }
                Err(_) => {}
            }
        }
        (numbers(&self.writers.answer()), all)
    }
}

fn numbers(line: &str) -> Vec<u64> {
    line.split(' ').map(|number| number.parse().unwrap()).collect()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Numbered {
    number: u64,
    end_ns: u64,
}

/// Each thread's markers, by number, since the batches of one window have no order.
/// Each must lie in its batch's window.
fn by_thread(batches: &[Batch]) -> [Vec<Numbered>; THREADS] {
    let mut threads = [const { Vec::new() }; THREADS];
    for batch in batches {
        for marker in batch.profiles.iter().flat_map(|profile| &profile.markers) {
            let thread = batch.string(marker.name).strip_prefix("writer/").unwrap();
            let end_ns = batch.start_ns.strict_add_signed(marker.end_offset_ns);
            assert!(end_ns <= batch.end_ns && marker.late == (end_ns <= batch.start_ns));
            let numbered = Numbered { number: marker.duration_ns, end_ns };
            threads[thread.parse::<usize>().unwrap()].push(numbered);
        }
    }
    threads.iter_mut().for_each(|markers| markers.sort_by_key(|marker| marker.number));
    threads
}

struct SlowReader {
    command: Running,
    bytes: Vec<u8>,
}

impl SlowReader {
    /// Returns once the snapshot has been cut.
    fn start(agent: &Agent) -> Self {
        let command =
            Running::start(agent.command("snapshot --last 1h -o -").stdout(Stdio::piped()));
        let mut reader = Self { command, bytes: Vec::new() };
        reader.read(1);
        reader
    }

    fn read(&mut self, bytes: u64) -> usize {
        let pipe = self.command.0.stdout.as_mut().unwrap();
        pipe.take(bytes).read_to_end(&mut self.bytes).unwrap()
    }

    fn finish(mut self, rig: &Rig) -> Vec<Batch> {
        self.read(u64::MAX);
        assert!(exit_of(&mut self.command).success());
        fs::write(rig.path("snapshot.pb"), &self.bytes).unwrap();
        batches(&rig.path("snapshot.pb"))
    }
}

#[test]
fn snapshots_have_one_clean_cut_and_take_nothing_from_the_batches() {
    assert!((0..3).any(|_| check_snapshots()), "the agent or the writers never kept up");
}

/// Says whether it had the full rate and no loss, which a stall of the whole machine prevents.
fn check_snapshots() -> bool {
    let mut scene = Scene::start();
    scene.wait_for_markers(HISTORY_FULL + LOG_CAPACITY, || {});
    let mut readers = [(); 2].map(|()| (scene.written(), SlowReader::start(&scene.agent)));
    // The whole history is replaced before the readers have had much of it.
    scene.wait_for_markers(HISTORY_FULL, || {
        readers.iter_mut().for_each(|(_, reader)| assert_eq!(reader.read(256), 256));
    });
    let third = scene.agent.command("snapshot -o -").output().unwrap();
    assert!(String::from_utf8_lossy(&third.stderr).contains("2 snapshots already"));
    let snapshots = readers.map(|(written, reader)| (written, reader.finish(&scene.rig)));
    let (totals, ordinary) = scene.finish();

    let all = by_thread(&ordinary);
    let losses = ["log_overflow", "marker_budget"].map(|reason| lost(&ordinary, reason));
    let delivered: u64 = all.iter().map(|markers| markers.len() as u64).sum();
    assert_eq!(delivered + losses[0] + losses[1], totals.iter().sum::<u64>());
    if losses != [0, 0] {
        println!("lost to the log and to the budget: {losses:?}");
        return false;
    }
    let mut had_the_rate = true;
    for (markers, total) in all.iter().zip(totals) {
        assert!(markers.iter().map(|marker| marker.number).eq(0..total), "not exactly once");
    }
    for (written_before, snapshot) in &snapshots {
        let (start_ns, cut_ns) = (snapshot[0].start_ns, snapshot[0].end_ns);
        let mut count = 0;
        for (thread, held) in by_thread(snapshot).iter().enumerate() {
            let until = |time_ns| all[thread].partition_point(|marker| marker.end_ns <= time_ns);
            let due = &all[thread][until(start_ns)..until(cut_ns)];
            assert!(due[0].number > 0, "the history was not full");
            // A thread can be preempted between reading the clock and writing that one marker.
            assert!(due.starts_with(held) && held.len() + 1 >= due.len(), "thread {thread}");
            assert!(held[held.len() - 1].number + 1 >= written_before[thread]);
            count += held.len() as u64;
        }
        let rate = count * 1_000_000_000 / (cut_ns - start_ns);
        println!("a snapshot of {count} markers, at {rate} a second");
        assert!(count > HISTORY_FULL / 2, "{count}");
        had_the_rate &= rate > 180_000 && count < HISTORY_FULL * 2;
        for batch in snapshot {
            assert_eq!((batch.start_ns, batch.end_ns), (start_ns, cut_ns));
            let samples = batch.profiles.iter().flat_map(|profile| batch.samples(profile));
            let mut times = samples.map(|sample| sample.time_ns.unwrap());
            assert!(times.all(|time_ns| start_ns < time_ns && time_ns <= cut_ns));
        }
    }
    had_the_rate
}

#[test]
fn writers_go_on_while_the_agent_is_stopped_and_the_overflow_is_counted_exactly() {
    let mut scene = Scene::start();
    scene.wait_for_markers(LOG_CAPACITY / 2, || {});
    scene.agent.process.signal(libc::SIGSTOP);
    scene.wait_for_markers(3 * LOG_CAPACITY, || {});
    scene.agent.process.signal(libc::SIGCONT);
    scene.wait_for_markers(LOG_CAPACITY / 2, || {});
    let snapshot = SlowReader::start(&scene.agent).finish(&scene.rig);
    let (totals, ordinary) = scene.finish();

    let (all, overflow) = (by_thread(&ordinary), lost(&ordinary, "log_overflow"));
    assert!(all.iter().all(|markers| markers.is_sorted_by(|a, b| a.number < b.number)));
    let delivered: u64 = all.iter().map(|markers| markers.len() as u64).sum();
    println!("{delivered} markers delivered, {overflow} overwritten");
    assert_eq!(delivered + overflow + lost(&ordinary, "marker_budget"), totals.iter().sum::<u64>());
    assert!(overflow > LOG_CAPACITY);
    assert!((LOG_CAPACITY..=overflow).contains(&lost(&snapshot, "log_overflow")));
}

#[test]
fn a_snapshot_has_timed_and_annotated_samples_of_an_aggregated_type() {
    let (host, rig) = (Host::boot(), Rig::new("safety"));
    let agent = Agent::start(&host, "[[type]]\nname = 'service'\nfrequency = 999");
    let mut service =
        Dialogue::start_with(Command::new(&rig.program).arg("service"), |it| host.start(it));
    service.answer();
    wait_until_following(&agent.process, 1);
    service.ask();
    agent.wait_for_batches(2);
    service.ask();
    let file = rig.path("snapshot.pb");
    stdout_of(agent.command("snapshot --last 1h").arg("-o").arg(&file));
    let all = rows(&file, &[]);
    assert_eq!(markers(&all, "request").len(), 200);
    assert_carries(&all, "serve", "activities", &["request", "up"]);
    assert_carries(&all, "serve", "phases", &["boot", "ready"]);
    assert!(all.iter().all(|row| row.text("trigger") == "snapshot" && row.0["time_ns"].is_u64()));

    agent.wait_for_batches(2);
    stdout_of(agent.command("snapshot --last 100ms").arg("-o").arg(&file));
    assert!(rows(&file, &[]).is_empty());
}
