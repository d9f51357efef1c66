//! `phaseprof top`, in a terminal that tmux provides.

use std::path::PathBuf;
use std::process::Command;

use profiler_tests::agent::Agent;
use profiler_tests::host::Host;
use profiler_tests::process::{Running, stdout_of, wait_for};
use profiler_tests::{phaseprof, phaseprof_path, tools};

use crate::scheduling;

struct Screen {
    _server: Running,
    socket: PathBuf,
    _folder: tempfile::TempDir,
}

impl Screen {
    /// When `top` has ended, the shell says how, and whether the terminal's modes are as before.
    fn of_top(arguments: &str) -> Self {
        tools::apt(&["tmux"]);
        let folder = tempfile::tempdir().unwrap();
        let socket = folder.path().join("tmux");
        let server =
            Running::start(Command::new("tmux").args(["-D", "-f", "/dev/null", "-S"]).arg(&socket));
        wait_for("tmux", || socket.exists().then_some(()));
        let script = format!(
            "trap : INT; before=$(stty -g); '{}' top {arguments}; status=$?; \
             [ $before = $(stty -g) ] && echo restored after $status; read line",
            phaseprof_path().display()
        );
        let screen = Self { _server: server, socket, _folder: folder };
        screen.tmux(&["new-session", "-d", "-x", "100", "-y", "24", "sh", "-c", &script]);
        screen
    }

    fn tmux(&self, arguments: &[&str]) -> String {
        stdout_of(Command::new("tmux").arg("-S").arg(&self.socket).args(arguments))
    }

    fn press(&self, key: &str) {
        self.tmux(&["send-keys", key]);
    }

    /// Until the screen has these texts, in this order.
    #[track_caller]
    fn wait_for(&self, texts: &[&str]) -> String {
        let mut shown = String::new();
        wait_for(&format!("{texts:?}"), || {
            let screen = self.tmux(&["capture-pane", "-p"]);
            if std::mem::replace(&mut shown, screen.clone()) != screen {
                eprintln!("{}", screen.trim_end());
            }
            texts.iter().try_fold(&screen[..], |rest, text| Some(rest.split_once(text)?.1))?;
            Some(screen)
        })
    }
}

#[test]
fn sorts_selects_regroups_and_leaves_the_terminal_as_it_was() {
    let start = |name, words| Running::start(scheduling(words).env("PHASEPROF_TYPE", name));
    let (busy, asleep) = (start("busy", "hog"), start("asleep", "idle"));
    let screen = Screen::of_top(&format!("-p {},{}", busy.pid(), asleep.pid()));
    screen.wait_for(&["vCPU%", "busy\n", "asleep\n", "functions of busy", "%  hog  (scheduling)"]);
    screen.press("Down");
    screen.wait_for(&["functions of asleep", "It has no samples."]);
    screen.press("Left");
    screen.wait_for(&["vTYPE", "asleep\n", "busy\n", "functions of asleep"]);
    screen.press("r");
    screen.wait_for(&["^TYPE", "busy\n", "asleep\n"]);
    screen.press("g");
    screen.wait_for(&["THREAD TYPE", "main\n", "%  hog"]);
    screen.press("g");
    screen.wait_for(&["PROCESS", &format!("scheduling ({})\n", busy.pid()), "%  hog"]);
    screen.tmux(&["resize-window", "-x", "70", "-y", "8"]);
    screen.wait_for(&["phaseprof top", "PROCESS", "%  hog"]);
    screen.press("q");
    assert!(!screen.wait_for(&["restored after 0"]).contains("CPU%"));
}

#[test]
fn shows_the_agents_types_until_ctrl_c() {
    let host = Host::boot();
    let agent = Agent::start(&host, "[[type]]\nname = 'busy'\nmatch = { exe = '*/scheduling' }");
    let _busy = host.start(&mut scheduling("hog"));
    let screen = Screen::of_top(&format!("--socket {}", agent.socket().display()));
    screen.wait_for(&["busy\n", "functions of busy", "%  hog  (scheduling)"]);
    screen.press("C-c");
    screen.wait_for(&["restored after 0"]);
}

#[test]
fn points_to_stats_where_there_is_no_terminal() {
    let output = phaseprof().args(["top", "--", "true"]).output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stderr).contains("phaseprof stats --interval"));
}
