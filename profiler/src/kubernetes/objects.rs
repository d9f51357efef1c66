//! The few fields of the API's pods that are used. The rest, with its secrets, is never kept.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::model::{Pod, PodDetails};

const TYPE: &str = "phaseprof/type";
const ENABLED: &str = "phaseprof/enabled";
/// A static pod's cgroup has this hash, and not the UID of the pod that the API server shows for it.
const MIRROR: &str = "kubernetes.io/config.mirror";
/// A CronJob ends its Jobs' names with the minutes since 1970. These are 2019 to 2160, and no date.
const CRON_MINUTES: std::ops::Range<u32> = 26_000_000..100_000_000;

#[derive(Deserialize)]
pub struct PodList {
    pub metadata: Metadata,
    pub items: Vec<PodObject>,
}

#[derive(Clone, Deserialize)]
pub struct PodObject {
    pub metadata: Metadata,
    #[serde(default)]
    status: Status,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub resource_version: String,
    uid: String,
    name: String,
    namespace: String,
    labels: BTreeMap<String, String>,
    annotations: BTreeMap<String, String>,
    owner_references: Vec<Owner>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Owner {
    kind: String,
    name: String,
    controller: bool,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    container_statuses: Vec<Container>,
    init_container_statuses: Vec<Container>,
    ephemeral_container_statuses: Vec<Container>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Container {
    name: String,
    /// Such as `containerd://ID`.
    #[serde(rename = "containerID")]
    id: String,
}

pub struct Listed {
    pub pod: Pod,
    /// Ids and names.
    pub containers: Vec<(String, String)>,
}

impl PodObject {
    pub fn into_listed(self) -> Listed {
        let Self { metadata, status } = self;
        let workload = metadata.workload().to_owned();
        let Metadata { uid, name, namespace, labels, mut annotations, .. } = metadata;
        let annotation = |key| annotations.get(key).map(|it| it.trim()).filter(|it| !it.is_empty());
        let details = PodDetails {
            workload,
            labels,
            process_type: annotation(TYPE).map(|it| it[..it.floor_char_boundary(256)].into()),
            // Whoever wrote "no" or "False" did not want to be profiled.
            is_opted_out: annotation(ENABLED).is_some_and(|it| !it.eq_ignore_ascii_case("true")),
        };
        // Anyone can write the annotation, so it may not stand for another pod's UID.
        let hash = annotations.remove(MIRROR).filter(|hash| hash.len() == 32);
        let is_mirror = metadata.owner_references.iter().any(|owner| owner.kind == "Node");
        let uid = hash.filter(|_| is_mirror).unwrap_or(uid);
        let named = |it: Container| Some((it.id.split_once("://")?.1.to_owned(), it.name));
        let lists = [
            status.container_statuses,
            status.init_container_statuses,
            status.ephemeral_container_statuses,
        ];
        let containers = lists.into_iter().flatten().filter_map(named).collect();
        Listed { pod: Pod { uid, name, namespace, details: Some(details) }, containers }
    }
}

impl Metadata {
    /// Names tell a ReplicaSet's Deployment and a Job's CronJob, so no right to read those is needed.
    fn workload(&self) -> &str {
        let Some(Owner { kind, name, .. }) = self.owner_references.iter().find(|it| it.controller)
        else {
            return &self.name;
        };
        match (kind.as_str(), name.rsplit_once('-')) {
            ("ReplicaSet", Some((deployment, hash)))
                if self.labels.get("pod-template-hash").is_some_and(|it| it == hash) =>
            {
                deployment
            }
            ("Job", Some((cron_job, minutes)))
                if minutes.parse().is_ok_and(|it| CRON_MINUTES.contains(&it)) =>
            {
                cron_job
            }
            ("Node", _) => {
                let own = self.name.strip_suffix(name.as_str()).and_then(|it| it.strip_suffix('-'));
                own.unwrap_or(&self.name)
            }
            _ => name,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn pod(kind: &str, owner: &str) -> Pod {
        let metadata = json!({
            "uid": "uid", "name": "etcd-node-1", "labels": { "pod-template-hash": "5d9c" },
            "annotations": { MIRROR: "0f".repeat(16) },
            "ownerReferences": [{ "kind": kind, "name": owner, "controller": !kind.is_empty() }],
        });
        let object: PodObject = serde_json::from_value(json!({ "metadata": metadata })).unwrap();
        object.into_listed().pod
    }

    #[test]
    fn the_workload_is_what_its_user_made() {
        for (kind, owner, workload) in [
            ("ReplicaSet", "web-shop-5d9c", "web-shop"),
            ("ReplicaSet", "web-shop", "web-shop"),
            ("Job", "backup-29975040", "backup"),
            ("Job", "backup-20260131", "backup-20260131"),
            ("StatefulSet", "db-2", "db-2"),
            ("Node", "node-1", "etcd"),
            ("", "", "etcd-node-1"),
        ] {
            assert_eq!(pod(kind, owner).details.unwrap().workload, workload, "{owner}");
        }
    }

    #[test]
    fn only_a_static_pod_goes_by_its_hash() {
        assert_eq!([pod("Node", "n").uid, pod("Job", "j").uid], ["0f".repeat(16), "uid".into()]);
    }
}
