//! Finds a process's perf map and its jitdumps.

use std::fs::File;
use std::os::unix::fs::MetadataExt as _;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use super::dump::DumpOwner;
use super::growing::{GrowingFile, Write};
use crate::host::files::{Found, Links, MappedFile, Root};
use crate::host::proc_fs::{TaskStatus, living_task};
use crate::names::reason;

/// File times come from a clock that lags by up to a tick.
pub(super) const CLOCK_SLACK_NS: u64 = 20_000_000;
/// A jitdump's records may be written long after their times, so one frame stands for an address
/// for no longer than this.
pub(super) const DUMP_STEP_NS: u64 = 100_000_000;
/// Of one process: its ancestors', and one for each runtime in it.
pub const MOST_JITDUMPS: usize = 8;

/// One process image that runs generated code.
#[derive(Debug)]
pub struct JitProcess {
    pub(crate) id: u64,
    pub(super) start_ns: u64,
    /// It has the code that this one had generated before the fork.
    pub(super) parent: Option<Arc<Self>>,
    /// The one that it had when first seen.
    root: Arc<Root>,
    /// As the process calls itself, in its own PID namespace.
    inner_pid: Option<u32>,
    pid: u32,
    /// The user that it had when first seen.
    user: Option<u32>,
    map: Mutex<Option<GrowingFile>>,
    dumps: Mutex<Vec<AnnouncedDump>>,
}

#[derive(Debug)]
struct AnnouncedDump {
    /// As its mapping gives it.
    inode: u64,
    owner_pid: u32,
    file: Option<GrowingFile>,
}

/// A jitdump, opened for one round of naming.
pub(super) struct OpenDump {
    pub inode: u64,
    pub owner: DumpOwner,
    pub file: File,
    pub writes: Vec<Write>,
}

/// A runtime announces its jitdump by mapping it as code, under a name that has its PID.
pub fn jitdump_pid(path: &[u8]) -> Option<u32> {
    let path = path.strip_suffix(b" (deleted)").unwrap_or(path).strip_suffix(b".dump")?;
    let name = path.rsplit(|&byte| byte == b'/').next()?.strip_prefix(b"jit-")?;
    str::from_utf8(name.split(|&byte| byte == b'-').next()?).ok()?.parse().ok()
}

impl JitProcess {
    /// `forked_from` has the PIDs and starts of the images that it is a copy of, nearest first.
    pub fn new(pid: u32, start_ns: u64, forked_from: &[(u32, u64)]) -> Arc<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        let parent = forked_from.split_first();
        let parent = parent.map(|(&(pid, start_ns), rest)| Self::new(pid, start_ns, rest));
        let status = status_of(pid);
        let process = Arc::new(Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            start_ns,
            parent: parent.filter(|it| it.parent.is_some() || it.map.lock().unwrap().is_some()),
            root: Root::of(pid).unwrap_or_else(Root::ours),
            inner_pid: status.as_ref().and_then(TaskStatus::inner_pid),
            pid,
            user: status.as_ref().and_then(TaskStatus::file_user),
            map: Mutex::new(None),
            dumps: Mutex::default(),
        });
        if process.open_map().is_err_and(|why| why == reason::NO_PERF_MAP) {
            let _ = process.follow_map(process.earlier_map(status).ok_or(reason::NO_PERF_MAP));
        }
        process
    }

    pub fn map_path(&self) -> String {
        format!("/tmp/perf-{}.map", self.inner_pid.unwrap_or(self.pid))
    }

    /// Whether it had a map or a dump when it was last looked at.
    pub fn has_names(&self) -> bool {
        self.map.lock().unwrap().is_some() || !self.dumps.lock().unwrap().is_empty()
    }

    pub fn has_dump(&self, inode: u64) -> bool {
        self.dumps.lock().unwrap().iter().any(|dump| dump.inode == inode)
    }

    /// Takes note of a mapping for which [`jitdump_pid`] holds. `open` is called once for each file.
    pub fn add_dump(
        self: &Arc<Self>,
        path: &[u8],
        inode: u64,
        open: impl FnOnce() -> Option<Arc<MappedFile>>,
    ) {
        if self.has_dump(inode) {
            return;
        }
        // Once the mapping has gone, a file that was written to since can be had only by its path.
        let by_path = || {
            let file = self.open_at(&self.root, path, Links::Follow).ok()?;
            (file.metadata().ok()?.ino() == inode).then_some(file)
        };
        let file = open().and_then(|file| file.pinned.open_as_it_is().ok()).or_else(by_path);
        let file = file.and_then(|file| GrowingFile::new(&file, Arc::downgrade(self), None).ok());
        let owner_pid = self.inner_pid.or(jitdump_pid(path)).unwrap_or(self.pid);
        let mut dumps = self.dumps.lock().unwrap();
        if dumps.len() >= MOST_JITDUMPS {
            dumps.remove(0);
        }
        dumps.push(AnnouncedDump { inode, owner_pid, file });
    }

    /// The newest first.
    pub(super) fn open_dumps(&self) -> Vec<OpenDump> {
        let open = |dump: &AnnouncedDump| {
            let growing = dump.file.as_ref()?;
            Some(OpenDump {
                inode: dump.inode,
                owner: DumpOwner { pid: dump.owner_pid, start_ns: self.start_ns },
                file: growing.pinned.open_as_it_is().ok()?,
                writes: growing.writes.clone(),
            })
        };
        self.dumps.lock().unwrap().iter().rev().filter_map(open).collect()
    }

    /// Differs between two times if an address may have had two names at them.
    pub(crate) fn version_at(&self, time_ns: u64) -> u32 {
        let (map, dumps) = (self.map.lock().unwrap(), self.dumps.lock().unwrap());
        let files = map.iter().chain(dumps.iter().flat_map(|dump| &dump.file));
        let step = if dumps.is_empty() { 0 } else { (time_ns / DUMP_STEP_NS) as u32 };
        files.map(|file| file.version_at(time_ns)).fold(step, u32::wrapping_add)
    }

    pub(super) fn note_write(&self) {
        let (mut map, mut dumps) = (self.map.lock().unwrap(), self.dumps.lock().unwrap());
        for file in map.iter_mut().chain(dumps.iter_mut().flat_map(|dump| &mut dump.file)) {
            if let Ok(metadata) = file.pinned.metadata() {
                file.note(&metadata);
            }
        }
    }

    pub(super) fn writes(&self) -> Vec<Write> {
        self.map.lock().unwrap().as_ref().map(|map| map.writes.clone()).unwrap_or_default()
    }

    /// The map that is at its path, or else the one that was.
    pub fn open_map(self: &Arc<Self>) -> Result<File, &'static str> {
        let open = |root: &Root| self.open_at(root, self.map_path().as_bytes(), Links::Refuse);
        self.follow_map(open(&self.root).or_else(|why| {
            let now = Root::of(self.pid).filter(|root| !Arc::ptr_eq(root, &self.root));
            now.map_or(Err(why), |root| open(&root))
        }))
    }

    /// A map that the process made before it entered another root or had its `/tmp` covered, or one
    /// that was deleted.
    fn earlier_map(&self, status: Option<TaskStatus>) -> Option<File> {
        let (path, depth) = (self.map_path(), status.as_ref()?.namespace_depth());
        let held = Found::held_by(living_task(self.pid)?, path.strip_prefix("/tmp/")?);
        held.and_then(|found| self.open_own(&found).ok()).or_else(|| {
            // In another PID namespace's `/tmp`, that name is another process's.
            let is_alike =
                |&pid: &u32| status_of(pid).is_some_and(|it| it.namespace_depth() == depth);
            let parents = status?.parent().filter(is_alike).and_then(Root::of);
            let roots = parents.into_iter().chain((depth == 0).then(Root::ours));
            let mut others = roots.filter(|root| !Arc::ptr_eq(root, &self.root));
            others.find_map(|root| self.open_at(&root, path.as_bytes(), Links::Refuse).ok())
        })
    }

    fn follow_map(
        self: &Arc<Self>,
        found: Result<File, &'static str>,
    ) -> Result<File, &'static str> {
        let mut map = self.map.lock().unwrap();
        let file = match (found, &*map) {
            (Ok(file), _) => file,
            (Err(_), Some(map)) => map.pinned.open_as_it_is().map_err(|it| reason::of(&it))?,
            (Err(reason), None) => return Err(reason),
        };
        let metadata = file.metadata().map_err(|it| reason::of(&it))?;
        match &mut *map {
            Some(map) if map.inode == (metadata.dev(), metadata.ino()) => map.note(&metadata),
            old => {
                let new = GrowingFile::new(&file, Arc::downgrade(self), old.as_ref());
                *old = Some(new.map_err(|it| reason::of(&it))?);
            }
        }
        Ok(file)
    }

    fn open_at(&self, root: &Root, path: &[u8], links: Links) -> Result<File, &'static str> {
        self.open_own(&root.find(path, links).map_err(|error| {
            let is_link = error.raw_os_error() == Some(libc::ELOOP);
            if is_link { reason::PERF_MAP_REFUSED } else { reason::NO_PERF_MAP }
        })?)
    }

    /// Anyone can put anything at a path in `/tmp`: a link to a secret, a FIFO, or wrong names.
    fn open_own(&self, found: &Found) -> Result<File, &'static str> {
        let (stat, owner) = (found.stat, Some(found.stat.owner));
        // A server may have opened its map as root, and then changed its user.
        let is_trusted = owner == self.user
            || (stat.owner == 0 && stat.is_public())
            || owner == status_of(self.pid).and_then(|status| status.file_user());
        if !stat.is_file() || stat.links > 1 || !is_trusted {
            return Err(reason::PERF_MAP_REFUSED);
        }
        // An earlier process with this PID left it.
        if stat.changed_ns() + CLOCK_SLACK_NS < self.start_ns {
            return Err(reason::NO_PERF_MAP);
        }
        Ok(found.open().map_err(|it| reason::of(&it))?.file)
    }
}

fn status_of(pid: u32) -> Option<TaskStatus> {
    TaskStatus::of(pid, living_task(pid)?)
}
