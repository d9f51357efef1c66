//! Checks that a program's samples have the call chain that it is known to have.
//!
//! A chain is written root first, as words:
//!
//! | Word | Stands for |
//! |---|---|
//! | `main` | a frame of that function |
//! | `[libc]` | one or more frames in a library of the system, whose names vary from host to host |
//! | `(no_symbols)` | a frame that has no name, for that reason |
//! | `f?` | `f`, or nothing |
//! | `a\|b` | `a` or `b` |
//! | `JS:*f` | a name with any characters in the place of `*` |
//! | `...` | any frames |
//! | `!depth_limit` | first in a chain: the stack is not whole, and ends so |
//!
//! A space in a name is written `_`. Kernel frames are left out.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt as _;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::process::stdout_of;
use crate::recording::{Row, count, cpu_rows, report};
use crate::{phaseprof_path, workload};

pub const FREQUENCY: u64 = 999;
const LEAST_EXACT: f64 = 0.95;
/// Where code is replaced, stacks say that they are cut until the agent next runs. A busy machine can put that off.
const MOST_STALE: f64 = 0.3;
const LEAST_OF_DUE: f64 = 0.85;
/// A program that spins also asks how long it has done so.
const READS_ITS_CLOCK: &str = "spin_ms? thread_cpu_ms? [libc]|*clock_gettime [vdso]?";
const SYSTEM_LIBRARIES: [(&str, &str); 6] = [
    ("libc.so", "[libc]"),
    ("ld-musl", "[libc]"),
    ("ld-linux", "[loader]"),
    ("libgcc_s", "[c++]"),
    ("libstdc++", "[c++]"),
    ("[vdso]", "[vdso]"),
];

/// A folder in which programs are built, and shell commands are recorded. The programs whose
/// chains are checked have names that start with `app`.
pub struct Case {
    folder: TempDir,
    /// A shell command, to which the profiler's command line is appended.
    wrapper: String,
    flags: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Command,
    WholeHost,
}

pub struct Recording {
    pub path: PathBuf,
    /// Of the program, and not of the shell and the tools that start it. If it prints
    /// `measured START_NS END_NS`, those of the thread that was busiest then.
    pub rows: Vec<Row>,
}

impl Default for Case {
    fn default() -> Self {
        // Some cases hide `/tmp`, and some run as another user.
        let folder = tempfile::Builder::new().prefix("stacks-").tempdir_in("/var/tmp").unwrap();
        fs::set_permissions(folder.path(), Permissions::from_mode(0o755)).unwrap();
        let case = Self { folder, wrapper: "exec".into(), flags: Vec::new() };
        case.compile("timed.c", "timed", "");
        case
    }
}

impl Case {
    /// With one file of `tests/workloads/stacks` built as `app`.
    pub fn of(source: &str, flags: &str) -> Self {
        let case = Self::default();
        case.compile(source, "app", flags);
        case
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn compile(&self, source: &str, output: &str, flags: &str) -> &Self {
        let flags: Vec<_> = flags.split_whitespace().collect();
        workload::compile(&format!("stacks/{source}"), &self.path(output), &flags);
        self
    }

    pub fn with_flags(mut self, flags: &[&str]) -> Self {
        self.flags = flags.iter().map(|&flag| flag.into()).collect();
        self
    }

    pub fn with_wrapper(self, wrapper: &str) -> Self {
        Self { wrapper: wrapper.into(), ..self }
    }

    /// A shell in the folder, to which `$SOURCES` is `tests/workloads/stacks`.
    pub fn command(&self, script: &str) -> Command {
        let mut shell = Command::new("sh");
        shell.args(["-ec", script, "sh"]).current_dir(self.folder.path());
        shell.env("SOURCES", workload::source("stacks")).env("XDG_CACHE_HOME", self.path("cache"));
        shell
    }

    #[track_caller]
    pub fn shell(&self, script: &str) -> String {
        stdout_of(&mut self.command(script))
    }

    /// Under `record -- CMD` and under `record -a`, nearly all samples must have one of the chains,
    /// and each chain must have its part of them.
    #[track_caller]
    pub fn check(&self, script: &str, chains: &[&str]) -> [Recording; 2] {
        let recordings = self.record_both(script);
        for recording in &recordings {
            recording.check(chains);
        }
        recordings
    }

    #[track_caller]
    pub fn record_both(&self, script: &str) -> [Recording; 2] {
        [self.record(Mode::Command, script), self.record(Mode::WholeHost, script)]
    }

    /// Records a shell command, which must get nearly all the samples that its CPU time calls for.
    #[track_caller]
    pub fn record(&self, mode: Mode, script: &str) -> Recording {
        let path = self.path(&format!("{mode:?}.pb"));
        let mut record = self.command(&format!("{} \"$@\"", self.wrapper));
        record.arg(phaseprof_path()).args(["record", "--as-root", "-F", &FREQUENCY.to_string()]);
        record.arg("-o").arg(&path).args(&self.flags);
        if mode == Mode::WholeHost {
            // Descendants inherit the type, and no other process has it.
            let rule = format!("[[type]]\nname = 'case'\nmatch.exe = {:?}\n", self.path("timed"));
            fs::write(self.path("rule.toml"), rule).unwrap();
            record.args(["-a", "--config", "rule.toml"]);
        }
        let output = stdout_of(record.args(["--", "./timed", "cpu_us", "sh", "-ec", script]));
        let rows = cpu_rows(&path);
        remove_perf_maps(&rows, self.wrapper == "exec");

        let cpu_us: u64 = fs::read_to_string(self.path("cpu_us")).unwrap().parse().unwrap();
        let (taken, due) = (count(&rows, |_| true), cpu_us * FREQUENCY / 1_000_000);
        assert!(
            taken as f64 >= due as f64 * LEAST_OF_DUE,
            "{mode:?} `{script}`: {taken} samples of {due}; lost {}",
            report(&path, &[])["lost"]
        );
        Recording { rows: of_program(rows, &output), path }
    }
}

fn remove_perf_maps(rows: &[Row], pids_are_ours: bool) {
    for row in rows.iter().filter(|_| pids_are_ours) {
        let _ = fs::remove_file(format!("/tmp/perf-{}.map", row.number("pid")));
    }
}

fn of_program(mut rows: Vec<Row>, output: &str) -> Vec<Row> {
    if let Some(times) = output.lines().find_map(|line| line.strip_prefix("measured ")) {
        let times: Vec<u64> = times.split(' ').map(|time| time.parse().unwrap()).collect();
        rows.retain(|row| (times[0]..times[1]).contains(&row.number("time_ns")));
        let threads = rows.iter().map(|row| row.number("tid"));
        let busiest = threads.max_by_key(|&tid| count(&rows, |row| row.number("tid") == tid));
        rows.retain(|row| Some(row.number("tid")) == busiest);
    } else {
        rows.retain(|row| row.text("thread").starts_with("app"));
    }
    rows
}

impl Recording {
    pub fn read(path: &Path) -> Self {
        Self { path: path.into(), rows: of_program(cpu_rows(path), "") }
    }

    #[track_caller]
    pub fn check(&self, chains: &[&str]) {
        let [stale, without] = ["stale_mapping", "no_user_stack"]
            .map(|end| count(&self.rows, |row| row.text("stack_end") == end));
        let all = count(&self.rows, |_| true) - stale - without;
        let has_chain = |row: &Row, chain: &str| {
            has_chain(row, chain) || has_chain(row, &format!("{chain} {READS_ITS_CLOCK}"))
        };
        let exact = count(&self.rows, |row| chains.iter().any(|chain| has_chain(row, chain)));
        let has_its_part = |chain: &&str| {
            count(&self.rows, |row| has_chain(row, chain)) * 3 * chains.len() as u64 >= all
        };
        assert!(
            all >= 50
                && stale as f64 <= all as f64 * MOST_STALE
                && exact as f64 >= all as f64 * LEAST_EXACT
                && chains.iter().all(has_its_part),
            "{exact} of {all} samples in {} have {chains:#?}\n{}",
            self.path.display(),
            self.commonest()
        );
    }

    /// For a failure's message.
    pub fn commonest(&self) -> String {
        let mut counts = BTreeMap::<String, u64>::new();
        for row in &self.rows {
            *counts.entry(words_of(row).join(" ")).or_default() += row.number("count");
        }
        let mut counts: Vec<_> = counts.into_iter().collect();
        counts.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
        counts.iter().take(8).map(|(chain, count)| format!("{count:6} {chain:.900}\n")).collect()
    }
}

pub fn has_chain(row: &Row, chain: &str) -> bool {
    let (words, chain) = (words_of(row), chain.split_whitespace().collect::<Vec<_>>());
    let is_cut = |first: Option<&str>| first.is_some_and(|word| word.starts_with('!'));
    is_cut(words.first().map(String::as_str)) == is_cut(chain.first().copied())
        && matches(&chain, &words)
}

fn words_of(row: &Row) -> Vec<String> {
    let end = Some(row.text("stack_end")).filter(|&end| end != "root").map(|end| format!("!{end}"));
    let frames = row.frames().iter().rev().filter(|frame| frame["kind"] != "kernel");
    let mut words: Vec<_> = end.into_iter().chain(frames.map(word_of)).collect();
    words.dedup_by(|a, b| a == b && a.starts_with('['));
    words
}

fn word_of(frame: &Value) -> String {
    let module = frame["module"].as_str().unwrap_or_default();
    let library = SYSTEM_LIBRARIES.iter().find(|(name, _)| module.contains(name));
    match (library, frame["name"].as_str()) {
        (Some((_, word)), _) => (*word).into(),
        (None, Some(name)) => name.replace(' ', "_"),
        (None, None) => format!("({})", frame["unnamed_reason"].as_str().expect("a reason")),
    }
}

fn matches(chain: &[&str], words: &[String]) -> bool {
    let Some((&first, rest)) = chain.split_first() else { return words.is_empty() };
    if first == "..." {
        return (0..=words.len()).any(|skipped| matches(rest, &words[skipped..]));
    }
    let fits = |word: &String| first.trim_end_matches('?').split('|').any(|it| is_like(it, word));
    (words.first().is_some_and(fits) && matches(rest, &words[1..]))
        || (first.ends_with('?') && matches(rest, words))
}

fn is_like(pattern: &str, word: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == word };
    word.strip_prefix(start).is_some_and(|word| {
        (0..=word.len()).any(|skipped| word.get(skipped..).is_some_and(|word| is_like(rest, word)))
    })
}
