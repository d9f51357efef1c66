//! Ports for servers that must know theirs in advance, or come back on the same one.

use std::fs::{self, File};
use std::net::{TcpListener, TcpStream};

/// A loopback port that no other test takes while this lives. It lies below the range from which
/// the kernel serves port 0 and outgoing connections.
pub struct Port {
    pub number: u16,
    _lock: File,
}

impl Port {
    pub fn reserve() -> Self {
        let folder = crate::tools::cache().join("ports");
        fs::create_dir_all(&folder).expect("a folder");
        let reserve = |number: u16| {
            let lock = File::create(folder.join(number.to_string())).expect("a lock file");
            lock.try_lock().ok()?;
            TcpListener::bind(("127.0.0.1", number)).ok()?;
            Some(Self { number, _lock: lock })
        };
        (24_300..25_300).find_map(reserve).expect("a free port")
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.number)
    }

    pub fn is_listening(&self) -> bool {
        TcpStream::connect(self.address()).is_ok()
    }
}
