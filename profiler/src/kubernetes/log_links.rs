//! The kubelet makes `/var/log/containers/POD_NAMESPACE_CONTAINER-ID.log` as a container starts, and
//! keeps it until it removes the container. So these names come sooner than the API server's, and
//! do not need it. No log is opened.

use std::collections::BTreeMap;
use std::fs::File;

use rustix::fs::{Dir, Mode, OFlags, ResolveFlags};

/// The host's, also from a container that shares its PID namespace.
const HOST_ROOT: &str = "/proc/1/root";
const FOLDER: &str = "var/log/containers";
const MOST_LINKS: usize = 16_384;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Link {
    pub pod: String,
    pub namespace: String,
    pub container: String,
}

/// By container id. There are none on a host with no kubelet.
pub fn read() -> BTreeMap<String, Link> {
    let open = || {
        let (root, flags) = (File::open(HOST_ROOT).ok()?, OFlags::DIRECTORY | OFlags::CLOEXEC);
        let folder = rustix::fs::openat2(root, FOLDER, flags, Mode::empty(), ResolveFlags::IN_ROOT);
        Dir::new(folder.ok()?).ok()
    };
    let entries = open().into_iter().flatten().map_while(Result::ok).take(MOST_LINKS);
    entries.filter_map(|entry| parse(entry.file_name().to_str().ok()?)).collect()
}

fn parse(name: &str) -> Option<(String, Link)> {
    let (names, id) = name.strip_suffix(".log")?.rsplit_once('-')?;
    let mut names = names.splitn(3, '_').map(str::to_owned);
    Some((
        id.into(),
        Link { pod: names.next()?, namespace: names.next()?, container: names.next()? },
    ))
}
