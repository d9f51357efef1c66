//! What the API server and the kubelet's files have told of pods, by the ids that cgroups have.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::log_links::Link;
use super::objects::Listed;
use crate::model::{Placement, Pod};

/// A deleted pod's processes may still run, or their samples may still be on their way.
const MOST_DELETED: usize = 256;
/// Of one pod. A container has a new id each time that it starts.
const MOST_CONTAINERS: usize = 128;

#[derive(Default)]
pub struct Directory {
    pub version: u64,
    pub error: Option<String>,
    pods: BTreeMap<String, Known>,
    /// UIDs, the oldest first.
    deleted: VecDeque<String>,
    /// By container id.
    links: BTreeMap<String, Link>,
}

#[derive(Default)]
struct Known {
    pod: Arc<Pod>,
    /// Ids and names, the oldest first.
    containers: VecDeque<(String, String)>,
}

impl Directory {
    pub fn find(&self, uid: &str, container_id: Option<&str>) -> Option<Placement> {
        let (known, link) = (self.pods.get(uid), container_id.and_then(|id| self.links.get(id)));
        let pod = known.map(|known| known.pod.clone()).or_else(|| {
            let Link { pod: name, namespace, .. } = link?.clone();
            Some(Arc::new(Pod { uid: uid.to_owned(), name, namespace, details: None }))
        })?;
        let mut containers = known.iter().flat_map(|known| &known.containers);
        let listed = containers.find(|(id, _)| Some(id.as_str()) == container_id);
        let name = listed.map(|(_, name)| name).or(link.map(|link| &link.container));
        Some(Placement { pod, container_name: name.cloned() })
    }

    pub fn present_pods(&self) -> usize {
        self.pods.len() - self.deleted.len()
    }

    pub fn enter(&mut self, Listed { pod, containers }: Listed, is_deleted: bool) {
        let uid = pod.uid.clone();
        let known = self.pods.entry(uid.clone()).or_default();
        if *known.pod != pod {
            known.pod = Arc::new(pod);
            self.version += 1;
        }
        for container in containers {
            if !known.containers.contains(&container) {
                known.containers.push_back(container);
                self.version += 1;
            }
        }
        known.containers.drain(..known.containers.len().saturating_sub(MOST_CONTAINERS));
        self.deleted.retain(|other| *other != uid);
        if is_deleted {
            self.delete(uid);
        }
    }

    /// Takes a whole list. The pods that it lacks have been deleted.
    pub fn replace(&mut self, listed: impl Iterator<Item = Listed>) {
        let mut missing: Vec<String> = self.pods.keys().cloned().collect();
        missing.retain(|uid| !self.deleted.contains(uid));
        for listed in listed {
            missing.retain(|uid| *uid != listed.pod.uid);
            self.enter(listed, false);
        }
        missing.into_iter().for_each(|uid| self.delete(uid));
    }

    fn delete(&mut self, uid: String) {
        self.deleted.push_back(uid);
        for oldest in self.deleted.drain(..self.deleted.len().saturating_sub(MOST_DELETED)) {
            self.pods.remove(&oldest);
        }
    }

    pub fn set_links(&mut self, links: BTreeMap<String, Link>) {
        self.version += u64::from(self.links != links);
        self.links = links;
    }

    pub fn set_error(&mut self, error: Option<String>) {
        self.version += u64::from(self.error.is_some() != error.is_some());
        self.error = error;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn listed(uid: usize, container_id: &str) -> Listed {
        let pod = Pod { uid: uid.to_string(), ..Pod::default() };
        Listed { pod, containers: vec![(container_id.into(), "app".into())] }
    }

    #[test]
    fn restarted_containers_and_the_latest_deleted_pods_stay_known() {
        let mut directory = Directory::default();
        directory.replace([listed(0, "first"), listed(1, "only")].into_iter());
        directory.replace([listed(0, "second")].into_iter());
        let version = directory.version;
        directory.enter(listed(0, "second"), false);
        assert_eq!((directory.present_pods(), directory.version), (1, version));
        for (uid, id) in [("0", "first"), ("0", "second"), ("1", "only")] {
            assert_eq!(directory.find(uid, Some(id)).unwrap().container_name.unwrap(), "app");
        }
        (0..MOST_DELETED).for_each(|number| directory.enter(listed(2 + number, "x"), true));
        assert_eq!((directory.find("1", None), directory.present_pods()), (None, 1));
    }
}
