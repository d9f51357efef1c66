//! A PID and mount namespace that stands for a host. An agent in it sees only what a test starts
//! there, and all of that ends with it.

use std::fs::{self, File};
use std::os::fd::AsRawFd as _;
use std::os::unix::process::CommandExt as _;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::process::{Running, wait_for};
use crate::workload;

pub struct Host {
    init: u32,
    _unshare: Running,
    folder: tempfile::TempDir,
}

impl Host {
    pub fn boot() -> Self {
        let mut unshare = Command::new("unshare");
        // `cat` ends with its pipe, so even a test that is killed leaves nothing running.
        unshare.args(["--pid", "--mount-proc", "--kill-child", "cat"]).stdin(Stdio::piped());
        let unshare = Running::start(&mut unshare);
        let init = wait_for("the namespace's first process", || {
            let children =
                fs::read_to_string(format!("/proc/{0}/task/{0}/children", unshare.pid()));
            let init: u32 = children.ok()?.trim().parse().ok()?;
            (fs::read_to_string(format!("/proc/{init}/comm")).ok()? == "cat\n").then_some(init)
        });
        Self { init, _unshare: unshare, folder: tempfile::tempdir().expect("a folder") }
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// The id, outside, of its first process.
    pub fn init(&self) -> u32 {
        self.init
    }

    /// The way from outside to a path under one of the host's own mounts.
    pub fn reach(&self, path: &Path) -> PathBuf {
        format!("/proc/{}/root{}", self.init, path.display()).into()
    }

    pub fn start(&self, command: &mut Command) -> Running {
        let namespace = |kind| File::open(format!("/proc/{}/ns/{kind}", self.init)).expect(kind);
        let (pids, mounts) = (namespace("pid"), namespace("mnt"));
        // SAFETY: the closure makes one system call, which is safe between fork and exec.
        unsafe { command.pre_exec(move || enter(&mounts)) };
        // A thread that has entered a PID namespace can start no threads, so one is used up.
        let start = || enter(&pids).map(|()| Running::start(command)).expect("the namespace");
        std::thread::scope(|scope| scope.spawn(start).join().expect("a started command"))
    }

    #[track_caller]
    pub fn run(&self, command: &mut Command) {
        let status = self.start(command).0.wait().expect("an exit status");
        assert!(status.success(), "{command:?}: {status}");
    }

    /// Runs a command that must succeed, and gives what it printed to stdout.
    #[track_caller]
    pub fn stdout_of(&self, command: &mut Command) -> String {
        let mut child = self.start(command.stdout(Stdio::piped()));
        let text = std::io::read_to_string(child.0.stdout.take().expect("a pipe")).expect("text");
        assert!(child.0.wait().expect("an exit status").success(), "{command:?}: {text}");
        text
    }

    /// `tests/workloads/steps.c`, with these words as its arguments.
    pub fn steps(&self, words: &str) -> Command {
        let program = self.folder().join("steps");
        if !program.exists() {
            workload::compile("steps.c", &program, &[]);
        }
        let mut command = Command::new(program);
        command.args(words.split(' '));
        command
    }

    /// The number by which a process is known inside.
    pub fn pid_of(&self, process: &Running) -> u32 {
        let status = fs::read_to_string(format!("/proc/{}/status", process.pid())).expect("status");
        let ids = status.lines().find(|line| line.starts_with("NSpid:")).expect("its ids");
        ids.rsplit('\t').next().and_then(|id| id.parse().ok()).expect("its innermost id")
    }
}

fn enter(namespace: &File) -> std::io::Result<()> {
    // SAFETY: `setns` takes no pointer.
    match unsafe { libc::setns(namespace.as_raw_fd(), 0) } {
        0 => Ok(()),
        _ => Err(std::io::Error::last_os_error()),
    }
}
