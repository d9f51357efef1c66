//! This node's pods. Two threads keep a directory of them, and the stages only look things up in it.

mod api;
mod directory;
mod log_links;
mod objects;

use std::sync::mpsc::{self, SyncSender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{io, thread};

use serde::{Deserialize, Serialize};

pub use self::api::check;
use self::directory::Directory;
use crate::config::Kubernetes;
use crate::model::Placement;

const BETWEEN_LOOKS: Duration = Duration::from_millis(200);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ClusterStatus {
    pub node: String,
    /// That the API server has listed for this node.
    pub pods: usize,
    /// Why the API server is not being watched.
    pub error: Option<String>,
}

pub struct Cluster {
    node: String,
    shared: Arc<Shared>,
    looks: SyncSender<()>,
}

struct Shared {
    directory: Mutex<Directory>,
    wake: Box<dyn Fn() + Send + Sync>,
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Directory> {
        self.directory.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn update(&self, change: impl FnOnce(&mut Directory)) {
        let mut directory = self.lock();
        let version = directory.version;
        change(&mut directory);
        if directory.version != version {
            (self.wake)();
        }
    }
}

impl Cluster {
    /// `wake` is called when there is news.
    pub fn watch(
        settings: Kubernetes,
        wake: impl Fn() + Send + Sync + 'static,
    ) -> io::Result<Self> {
        let shared = Arc::new(Shared { directory: Mutex::default(), wake: Box::new(wake) });
        let (node, for_api, for_links) = (settings.node.clone(), shared.clone(), shared.clone());
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let watching = move || runtime.block_on(api::watch(&settings, &for_api));
        thread::Builder::new().name("kubernetes".into()).spawn(watching)?;
        let (looks, asked) = mpsc::sync_channel(1);
        thread::Builder::new().name("log-links".into()).spawn(move || {
            for () in asked {
                let links = log_links::read();
                for_links.update(|directory| directory.set_links(links));
                thread::sleep(BETWEEN_LOOKS);
            }
        })?;
        Ok(Self { node, shared, looks })
    }

    /// It changes whenever an answer of [`Self::find`] may have.
    pub fn version(&self) -> u64 {
        self.shared.lock().version
    }

    /// Also says whether that is all there is to learn for now.
    pub fn find(&self, pod_uid: &str, container_id: Option<&str>) -> (Option<Placement>, bool) {
        let directory = self.shared.lock();
        let found = directory.find(pod_uid, container_id);
        let has_pod = found.as_ref().is_some_and(|it| it.pod.details.is_some());
        let has_name = found.as_ref().is_some_and(|it| it.container_name.is_some());
        (found, (has_pod || directory.error.is_some()) && (has_name || container_id.is_none()))
    }

    /// Has the kubelet's files read again, in the background.
    pub fn look_at_log_links(&self) {
        let _ = self.looks.try_send(());
    }

    pub fn status(&self) -> ClusterStatus {
        let directory = self.shared.lock();
        let (pods, error) = (directory.present_pods(), directory.error.clone());
        ClusterStatus { node: self.node.clone(), pods, error }
    }
}
