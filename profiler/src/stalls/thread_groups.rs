//! The groups in which one thread is counted.

use std::sync::Arc;
use std::task::Poll;

use profiler_common::region::{NO_NAME, NameId};
use profiler_common::scheduler::Thread;

use super::TypedProcess;
use crate::kernel::until_nul;
use crate::model::{ImageId, text_of};

/// The name of the cgroup of a process that has none.
pub const ROOT_CGROUP: &str = "/";

/// Knows the names that processes have given to the library, and to their runtimes.
pub trait DeclaredNames {
    fn declared_name(&mut self, image: ImageId, name: NameId) -> Option<Arc<str>>;
    /// Gives what is known so far, and has it read if that is due. It is pending until the first answer.
    fn runtime_name(&mut self, image: ImageId, thread: &Thread) -> Poll<Option<Arc<str>>>;
}

/// A group stays listed for at least as long as its owner lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    Lasting,
    Process { pid: u32, image: u64 },
    Thread { serial: u64 },
}

#[derive(Clone, Debug)]
pub struct ThreadGroups {
    pub process_type: Arc<str>,
    pub thread_type: Arc<str>,
    pub cgroup: Arc<str>,
    pub process: (Arc<str>, Owner),
    pub thread: (Arc<str>, Owner),
}

impl ThreadGroups {
    pub fn of(
        thread: &Thread,
        runtime_name: Option<&str>,
        process: &TypedProcess,
        names: &mut dyn DeclaredNames,
    ) -> Self {
        let TypedProcess { label, policy } = process;
        let name: [u8; 16] = bytemuck::cast(thread.name);
        let name = text_of(until_nul(&name));
        let declared = Some(thread.declared_type).filter(|declared| *declared != NO_NAME);
        let declared = declared.and_then(|declared| names.declared_name(label.image, declared));
        let cgroup = label.attributes.iter().find(|(key, _)| *key == "cgroup");
        let (pid, image) = (thread.pid, thread.image);
        Self {
            process_type: label.process_type.clone(),
            thread_type: policy.thread_type(
                declared.as_deref(),
                &name,
                runtime_name,
                thread.tid == pid,
            ),
            cgroup: cgroup.map_or(ROOT_CGROUP, |(_, path)| path).into(),
            process: (process_name(&label.name, pid), Owner::Process { pid, image }),
            thread: (process_name(&name, thread.tid), Owner::Thread { serial: thread.serial }),
        }
    }
}

/// The name of a group by process.
pub fn process_name(name: &str, pid: u32) -> Arc<str> {
    format!("{name} ({pid})").into()
}
