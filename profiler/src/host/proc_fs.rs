//! What `/proc` says of a process, with one parser for each file.
//!
//! Names and paths in it are bytes that the process chooses. The libraries for `/proc` refuse those
//! that are not UTF-8, which would let a process hide by its name.
//!
//! `stat`, `cmdline`, `environ`, `maps` and `mem` take locks that a process can hold, so the
//! [`fetcher`] reads them, and the functions that say "slow" belong on a worker.

use std::fs::{self, File};
use std::io::{self, Read as _};
use std::os::unix::ffi::OsStrExt as _;
use std::path::PathBuf;
use std::sync::Arc;

use profiler_common::record::{MAX_ENVIRONMENT_TYPE, MAX_TITLE};
use rustix::time::{ClockId, clock_gettime};

use super::fetcher::{self, Lane, Question};
use crate::model::{CodeMapping, Facts, cmdline_of, monotonic_ns, script_of, text_of};

const PF_KTHREAD: u64 = 0x0020_0000;
const MAX_ENVIRONMENT: u64 = 4 << 20;
/// The 65,530 mappings that a process may have by default, with long paths.
const MAX_MAPS: u64 = 32 << 20;
const MAX_DESCRIPTORS: usize = 1024;

#[derive(Clone, Debug)]
pub struct Stat {
    pub name: Vec<u8>,
    pub parent: u32,
    pub is_kernel_thread: bool,
    /// To the nearest clock tick below.
    pub start_ns: u64,
}

pub fn pids() -> Vec<u32> {
    numbers_in("/proc")
}

pub fn tids(pid: u32) -> Vec<u32> {
    numbers_in(&format!("/proc/{pid}/task"))
}

fn numbers_in(folder: &str) -> Vec<u32> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

fn read(path: &str, limit: u64) -> Option<Vec<u8>> {
    let mut bytes = Vec::with_capacity(2048);
    File::open(path).ok()?.take(limit).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

fn fetch(task: u32, name: &str, limit: u64) -> io::Result<Vec<u8>> {
    let question = Question::Read { path: format!("/proc/{task}/{name}"), limit };
    Ok(fetcher::ask(Lane::Memory(task), &question, None)?.bytes)
}

/// An id under which `/proc` shows the process's memory and root. Once the main thread has exited,
/// only the other threads' ids do.
pub fn living_task(pid: u32) -> Option<u32> {
    let lives = |task: &u32| fs::metadata(format!("/proc/{task}/ns/mnt")).is_ok();
    Some(pid).filter(lives).or_else(|| tids(pid).into_iter().find(lives))
}

/// Slow.
pub fn stat(pid: u32) -> Option<Stat> {
    let line = fetch(pid, "stat", 4096).ok()?;
    // The name is in brackets, and may hold any byte.
    let (open, close) =
        (line.iter().position(|byte| *byte == b'(')?, line.iter().rposition(|byte| *byte == b')')?);
    let fields: Vec<&str> =
        str::from_utf8(&line[close + 1..]).ok()?.split_ascii_whitespace().collect();
    let number = |field: usize| fields.get(field - 3)?.parse::<u64>().ok();
    let since_boot_ns = number(22)? * (1_000_000_000 / rustix::param::clock_ticks_per_second());
    let boot = clock_gettime(ClockId::Boottime);
    let suspended_ns =
        (boot.tv_sec as u64 * 1_000_000_000 + boot.tv_nsec as u64).saturating_sub(monotonic_ns());
    Some(Stat {
        name: line.get(open + 1..close)?.to_vec(),
        parent: number(4)? as u32,
        is_kernel_thread: number(9)? & PF_KTHREAD != 0,
        start_ns: since_boot_ns.saturating_sub(suspended_ns),
    })
}

/// A task's `status` file.
pub struct TaskStatus(Vec<u8>);

impl TaskStatus {
    pub fn of(pid: u32, tid: u32) -> Option<Self> {
        read(&format!("/proc/{pid}/task/{tid}/status"), 1 << 20).map(Self)
    }

    fn numbers(&self, key: &str) -> impl Iterator<Item = u32> {
        let line =
            self.0.split(|byte| *byte == b'\n').find_map(|line| line.strip_prefix(key.as_bytes()));
        let words = line.and_then(|line| str::from_utf8(line).ok()).unwrap_or_default();
        words.split_ascii_whitespace().filter_map(|word| word.parse().ok())
    }

    pub fn process(&self) -> Option<u32> {
        self.numbers("Tgid:").next()
    }

    /// Its id in its own PID namespace.
    pub fn inner_tid(&self) -> Option<u32> {
        self.numbers("NSpid:").last()
    }

    /// Its process's id there.
    pub fn inner_pid(&self) -> Option<u32> {
        self.numbers("NStgid:").last()
    }

    /// 0 in our own PID namespace, 1 in one within that, and so on.
    pub fn namespace_depth(&self) -> usize {
        self.numbers("NStgid:").skip(1).count()
    }

    pub fn parent(&self) -> Option<u32> {
        self.numbers("PPid:").next()
    }

    /// A task that has let go of its memory has none.
    pub fn anonymous_bytes(&self) -> Option<u64> {
        Some(u64::from(self.numbers("RssAnon:").next()?) << 10)
    }

    pub fn filters_system_calls(&self) -> bool {
        self.numbers("Seccomp:").any(|mode| mode != 0)
    }

    /// The user that owns the files which it makes.
    pub fn file_user(&self) -> Option<u32> {
        self.numbers("Uid:").last()
    }
}

pub fn thread_name(pid: u32, tid: u32) -> Option<Vec<u8>> {
    let mut name = read(&format!("/proc/{pid}/task/{tid}/comm"), 256)?;
    name.pop();
    Some(name)
}

pub fn executable(task: u32) -> Option<String> {
    Some(text_of(fs::read_link(format!("/proc/{task}/exe")).ok()?.as_os_str().as_bytes()))
}

pub fn cgroup(task: u32) -> Option<String> {
    super::cgroups::path_in(&read(&format!("/proc/{task}/cgroup"), 1 << 20)?)
}

/// Slow. `None` once the process has let go of its memory, and for kernel threads, which have none.
/// A title that cannot be read in time is empty.
pub fn facts(pid: u32) -> Option<Facts> {
    let task = living_task(pid)?;
    let title = match fetch(task, "cmdline", MAX_TITLE as u64) {
        Err(error) if error.kind() == io::ErrorKind::TimedOut => Vec::new(),
        title => title.ok()?,
    };
    Some(Facts {
        cmdline: cmdline_of(&title),
        script: script_of(&title),
        comm: text_of(&thread_name(pid, pid)?),
        cgroup: cgroup(task).unwrap_or_default(),
        uid: TaskStatus::of(pid, task)?.numbers("Uid:").next()?,
        // Last, since it fails where the others would have come out empty.
        exe: executable(task)?,
    })
}

/// Slow. As it was at the exec, unless the process has written over it.
pub fn environment(pid: u32) -> Option<Vec<u8>> {
    fetch(living_task(pid)?, "environ", MAX_ENVIRONMENT).ok()
}

/// Slow. `PHASEPROF_TYPE`, unless the process has written over its environment.
pub fn environment_type(pid: u32) -> Option<Arc<str>> {
    let variables = environment(pid)?;
    let value =
        variables.split(|byte| *byte == 0).find_map(|it| it.strip_prefix(b"PHASEPROF_TYPE="))?;
    Some(text_of(&value[..value.len().min(MAX_ENVIRONMENT_TYPE - 1)]).into())
}

/// Slow.
pub fn memory(pid: u32, address: u64, len: usize) -> Option<Vec<u8>> {
    let peek =
        |task| fetcher::ask(Lane::Memory(task), &Question::Peek { task, address, len }, None);
    let of_other_thread = || peek(living_task(pid).filter(|task| *task != pid)?).ok();
    Some(peek(pid).ok().or_else(of_other_thread)?.bytes)
}

/// A task's `maps` file.
pub struct MapsFile(Vec<u8>);

#[derive(Debug, PartialEq, Eq)]
pub struct MapsLine<'a> {
    pub start: u64,
    pub end: u64,
    /// Such as `r-xp`.
    pub access: &'a str,
    pub offset: u64,
    pub device: u64,
    pub inode: u64,
    pub path: &'a [u8],
}

impl MapsFile {
    /// Slow.
    pub fn of(task: u32) -> Option<Self> {
        fetch(task, "maps", MAX_MAPS).ok().map(Self)
    }

    pub fn lines(&self) -> impl Iterator<Item = MapsLine<'_>> {
        let lines = self.0.split_inclusive(|byte| *byte == b'\n');
        lines.filter_map(|line| maps_line(line.strip_suffix(b"\n")?))
    }
}

fn maps_line(line: &[u8]) -> Option<MapsLine<'_>> {
    let mut fields = line.splitn(6, |byte| *byte == b' ');
    let mut text = || str::from_utf8(fields.next()?).ok();
    let hex = |digits: &str| u64::from_str_radix(digits, 16).ok();
    let ((start, end), access) = (text()?.split_once('-')?, text()?);
    let (offset, (major, minor), inode) = (text()?, text()?.split_once(':')?, text()?);
    Some(MapsLine {
        start: hex(start)?,
        end: hex(end)?,
        access,
        offset: hex(offset)?,
        device: rustix::fs::makedev(hex(major)? as u32, hex(minor)? as u32),
        inode: inode.parse().ok()?,
        path: fields.next().unwrap_or_default().trim_ascii_start(),
    })
}

impl MapsLine<'_> {
    pub fn to_mapping(&self) -> CodeMapping {
        let &Self { start, end, offset, device, inode, path, .. } = self;
        CodeMapping { start, end, offset, device, inode, path: path.into(), is_moved: false }
    }
}

/// The link to a file that a task has open under this name, deleted or not. Files that are opened
/// at a program's start have low descriptors, so only the first are looked at.
pub fn descriptor_link(task: u32, name: &str) -> Option<String> {
    let entries = fs::read_dir(format!("/proc/{task}/fd")).ok()?.flatten().take(MAX_DESCRIPTORS);
    let has_name = |link: &PathBuf| {
        let target = fs::read_link(link).unwrap_or_default();
        let own = target.file_name().and_then(|own| own.to_str()).unwrap_or_default();
        own.trim_end_matches(" (deleted)") == name
    };
    entries.map(|entry| entry.path()).find(has_name)?.into_os_string().into_string().ok()
}

/// How far the process's monotonic clock is ahead of the host's, in a time namespace.
pub fn clock_ahead_ns(pid: u32) -> i64 {
    clock_offset_ns(&clock_offsets(pid), "monotonic").unwrap_or(0)
}

/// Whether no time namespace shifts this process's clocks.
pub fn has_hosts_clocks() -> bool {
    let offsets = clock_offsets("self");
    ["monotonic", "boottime"].iter().all(|clock| clock_offset_ns(&offsets, clock).unwrap_or(0) == 0)
}

fn clock_offsets(process: impl std::fmt::Display) -> String {
    fs::read_to_string(format!("/proc/{process}/timens_offsets")).unwrap_or_default()
}

fn clock_offset_ns(offsets: &str, clock: &str) -> Option<i64> {
    let line = offsets.lines().find_map(|line| line.strip_prefix(clock))?;
    let mut numbers = line.split_whitespace().map(|number| number.parse::<i64>().ok());
    numbers.next()??.checked_mul(1_000_000_000)?.checked_add(numbers.next()??)
}

/// The first digits of the id that the kernel drew at its boot.
pub fn boot_id() -> String {
    let id = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    id.chars().filter(char::is_ascii_hexdigit).take(12).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_a_path_with_spaces_and_bytes_that_are_not_text() {
        let mapping =
            maps_line(b"1000-3000 r-xp 00002000 fe:01 77     /a b/\xff (deleted)").unwrap();
        assert_eq!(
            (mapping.start, mapping.end, mapping.offset, mapping.inode),
            (0x1000, 0x3000, 0x2000, 77)
        );
        assert_eq!(mapping.path, b"/a b/\xff (deleted)");
        assert_eq!(maps_line(b"1000-3000 rwxp 00000000 00:00 0 ").unwrap().path, b"");
    }

    #[test]
    fn reads_a_time_namespaces_offset() {
        let offsets = "monotonic          -2 500000000\nboottime         1000         0\n";
        assert_eq!(clock_offset_ns(offsets, "monotonic"), Some(-1_500_000_000));
    }

    #[test]
    fn describes_this_process() {
        let pid = std::process::id();
        assert_eq!(facts(pid).unwrap().exe, std::env::current_exe().unwrap().to_str().unwrap());
        let stat = stat(pid).unwrap();
        assert_eq!(stat.parent, std::os::unix::process::parent_id());
        assert!(!stat.is_kernel_thread && stat.start_ns <= monotonic_ns());
    }
}
