//! Running other programs.

use std::os::unix::process::CommandExt as _;
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};
use std::{fs, io};

/// Runs a command that must succeed, and gives what it printed to stdout.
#[track_caller]
pub fn stdout_of(command: &mut Command) -> String {
    let output = command.output();
    stdout_in(output, command)
}

/// The same for `phaseprof record -- CMD`, whose work then goes before the command's. A development build on a
/// busy machine otherwise falls behind by more than a test's program lives, and a JIT's names end with it.
#[track_caller]
pub fn stdout_of_prompt(record: &mut Command) -> String {
    // The benchmarks measure a release build as users run it.
    if !cfg!(debug_assertions) {
        return stdout_of(record);
    }
    record.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let output = record.spawn().and_then(|mut child| {
        wait_for("the profiler's thread", || {
            favour_pipeline(child.id()).or_else(|| child.try_wait().ok()?.map(drop))
        });
        child.wait_with_output()
    });
    stdout_in(output, record)
}

/// That thread starts the workers, which inherit its priority. The main thread starts the command.
fn favour_pipeline(pid: u32) -> Option<()> {
    let mut threads = fs::read_dir(format!("/proc/{pid}/task")).ok()?.flatten();
    let thread = threads.find(|it| {
        fs::read_to_string(it.path().join("comm")).is_ok_and(|name| name == "pipeline\n")
    })?;
    let fetcher = fs::read_to_string(thread.path().join("children")).ok()?;
    for id in [thread.file_name().to_str()?, fetcher.split_whitespace().next()?] {
        // SAFETY: `setpriority` takes no pointer.
        unsafe { libc::setpriority(libc::PRIO_PROCESS, id.parse().ok()?, -7) };
    }
    Some(())
}

#[track_caller]
fn stdout_in(output: io::Result<Output>, command: &Command) -> String {
    let output = output.unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?}: {}\n{stdout}\n{stderr}", output.status);
    stdout
}

/// Polls until `attempt` gives a value. The limit is far beyond what a busy machine needs.
#[track_caller]
pub fn wait_for<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(120);
    loop {
        if let Some(value) = attempt() {
            return value;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// A child in a process group of its own, which is killed when this is dropped.
pub struct Running(pub Child);

impl Running {
    #[track_caller]
    pub fn start(command: &mut Command) -> Self {
        let child = command.process_group(0).spawn();
        Self(child.unwrap_or_else(|error| panic!("{command:?}: {error}")))
    }

    pub fn pid(&self) -> u32 {
        self.0.id()
    }

    /// Signals the child alone.
    pub fn signal(&self, signal: i32) {
        // SAFETY: `kill` takes no pointer.
        unsafe { libc::kill(self.pid() as i32, signal) };
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // Once the child has been reaped, its id may be someone else's.
        // SAFETY: all zeros is a valid `siginfo_t`, and `waitid` writes only to that.
        let unreaped = unsafe {
            let flags = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT;
            libc::waitid(libc::P_PID, self.pid(), &mut std::mem::zeroed(), flags) == 0
        };
        if unreaped {
            // SAFETY: `kill` takes no pointer.
            unsafe { libc::kill(-(self.pid() as i32), libc::SIGKILL) };
            let _ = self.0.wait();
        }
    }
}
