//! What samples say of their pods. The agent is a service of the node's, with a kubeconfig.

use std::collections::BTreeSet;
use std::process::Stdio;

use profiler_tests::agent::Agent;
use profiler_tests::cluster::Cluster;
use profiler_tests::cluster::tutorial::SHOP_IMAGE;
use profiler_tests::process::stdout_of;
use profiler_tests::recording::cpu_rows;
use serde_json::{Value, json};

use crate::node::{self, Node};

const PODS: &str = "/api/v1/namespaces/shop/pods";
/// Of containerd, CRI-O and Docker, under the systemd driver and the cgroupfs driver.
const LAYOUTS: [&str; 6] = [
    "kubepods.slice/kubepods-burstable.slice/kubepods-burstable-podU_I_D.slice/cri-containerd-ID.scope",
    "kubepods.slice/kubepods-podU_I_D.slice/crio-ID.scope/container",
    "kubepods.slice/kubepods-besteffort.slice/kubepods-besteffort-podU_I_D.slice/docker-ID.scope",
    "kubepods/burstable/podUID/ID",
    "kubepods/besteffort/podUID/crio-ID",
    "kubepods/podUID/ID",
];

struct Rig {
    agent: Agent,
    node: Node,
    cluster: Cluster,
}

/// Its container is called `NAME-main`.
fn pod(name: &str, mut metadata: Value) -> Value {
    (metadata["name"], metadata["namespace"]) = (name.into(), "shop".into());
    let container =
        json!({ "name": format!("{name}-main"), "image": SHOP_IMAGE, "args": ["spin=100"] });
    let spec = json!({
        "nodeName": node::NAME, "automountServiceAccountToken": false, "containers": [container],
    });
    json!({ "metadata": metadata, "spec": spec })
}

impl Rig {
    /// The agent has no rights yet.
    fn start(types: &str) -> Self {
        let (node, cluster) = (Node::boot(), Cluster::start());
        cluster.create("/api/v1/namespaces", &json!({ "metadata": { "name": "shop" } }));
        let account = json!({ "metadata": { "name": "default" } });
        cluster.create("/api/v1/namespaces/shop/serviceaccounts", &account);
        let kubeconfig = cluster.kubeconfig("agents", &node::token(&cluster, "shop", "default"));
        let config = format!(
            "frequency = 499\nrule_sets = ['services']\n{types}\n\
             [kubernetes]\nnode = '{}'\nkubeconfig = {kubeconfig:?}",
            node::NAME
        );
        Self { agent: Agent::start(&node.host, &config), node, cluster }
    }

    fn grant(&self) {
        self.cluster.kubectl("create clusterrole pods --verb=list,watch --resource=pods");
        self.cluster.kubectl(
            "create clusterrolebinding pods --clusterrole=pods --serviceaccount=shop:default",
        );
    }

    fn wait_for_pods(&self, count: usize) {
        let wanted = json!({ "node": node::NAME, "pods": count, "error": null });
        self.agent.wait_until("the pods", |status| status["kubernetes"] == wanted);
    }

    fn wait_for_failure(&self, part: &str) {
        let has_part = |error: &Value| error.as_str().is_some_and(|it| it.contains(part));
        self.agent.wait_until(part, |status| has_part(&status["kubernetes"]["error"]));
        assert!(stdout_of(&mut self.agent.command("status")).contains(part));
    }

    fn wait_for_samples(&self, name: &str) {
        self.agent.wait_until(name, |status| status["types"][name]["samples"].as_u64() > Some(0));
    }

    fn run(&self, pod: &Value, layout: &str) {
        self.node.host.run(self.node.container(&self.cluster, pod, layout).stdin(Stdio::null()));
    }

    /// Each combination of type, namespace, workload, pod and container that samples have.
    fn finish(mut self) -> Vec<String> {
        self.agent.stop();
        let rows = cpu_rows(&self.agent.spool()).into_iter().filter(|row| row.calls("spin"));
        let labels = rows.map(|row| {
            assert_eq!(row.text("host"), node::NAME);
            let keys = ["namespace", "workload", "pod", "container_name"];
            let place = keys.map(|key| row.0["attributes"][key].as_str().unwrap_or("-"));
            format!("{} {}", row.text("type"), place.join(" "))
        });
        Vec::from_iter(BTreeSet::from_iter(labels))
    }
}

#[test]
fn samples_carry_their_pods_in_every_layout_and_follow_annotations_and_rules() {
    let rig = Rig::start(
        "[[type]]\nname = 'ruled'\nmatch = { namespace = 'shop', pod_label = 'tier=data*' }",
    );
    rig.grant();
    let owner = json!({
        "apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web-5d9c", "uid": "1", "controller": true,
    });
    let pods = [
        pod("a", json!({})),
        pod("b", json!({ "ownerReferences": [owner], "labels": { "pod-template-hash": "5d9c" } })),
        pod("c", json!({ "labels": { "tier": "database" } })),
        pod(
            "d",
            json!({ "labels": { "tier": "database" }, "annotations": { "phaseprof/type": "chosen" } }),
        ),
        pod("e", json!({})),
        pod("f", json!({})),
        pod("private", json!({ "annotations": { "phaseprof/enabled": "false" } })),
    ];
    let mut elsewhere = pod("elsewhere", json!({}));
    elsewhere["spec"]["nodeName"] = "node-2".into();
    rig.cluster.create(PODS, &elsewhere);
    let pods = pods.map(|pod| rig.cluster.create(PODS, &pod));
    pods.iter().for_each(|pod| node::report(&rig.cluster, pod));
    let late = rig.cluster.create(PODS, &pod("late", json!({})));
    rig.wait_for_pods(pods.len() + 1);
    pods.iter().zip(LAYOUTS.iter().cycle()).for_each(|(pod, layout)| rig.run(pod, layout));

    // The API server tells of this container when it has ended, and then deletes its pod.
    rig.run(&late, LAYOUTS[0]);
    node::report(&rig.cluster, &late);
    rig.cluster.kubectl("-n shop delete pod late --force");
    rig.wait_for_pods(pods.len());
    // It never tells of this one.
    let untold = pod("untold", json!({ "uid": "0d6e2a4b-1c1d-4f00-9b5e-7a8b9c0d1e2f" }));
    rig.node.link_log(&untold);
    rig.run(&untold, LAYOUTS[3]);
    rig.wait_for_samples("untold-main");

    let wanted = [
        "a-main shop a a a-main",
        "b-main shop web b b-main",
        "chosen shop d d d-main",
        "e-main shop e e e-main",
        "f-main shop f f f-main",
        "late-main shop late late late-main",
        "ruled shop c c c-main",
        "untold-main shop - untold untold-main",
    ];
    assert_eq!(rig.finish(), wanted);
}

#[test]
fn sampling_goes_on_while_the_api_server_refuses_or_is_down() {
    let mut rig = Rig::start("");
    let [refused, down] =
        ["refused", "down"].map(|it| rig.cluster.create(PODS, &pod(it, json!({}))));
    rig.wait_for_failure("let the agent list and watch pods");
    rig.node.link_log(&refused);
    rig.run(&refused, LAYOUTS[0]);
    rig.wait_for_samples("refused-main");

    rig.grant();
    rig.wait_for_pods(2);
    let mut container = rig.node.container(&rig.cluster, &down, LAYOUTS[0]);
    rig.cluster.kill_api_server();
    rig.wait_for_failure("cannot reach the API server");
    rig.node.link_log(&down);
    rig.node.host.run(container.stdin(Stdio::null()));
    rig.wait_for_samples("down-main");

    rig.cluster.start_api_server();
    let back = rig.cluster.create(PODS, &pod("back", json!({})));
    node::report(&rig.cluster, &back);
    rig.wait_for_pods(3);
    rig.run(&back, LAYOUTS[0]);
    rig.wait_for_samples("back-main");
    let wanted = [
        "back-main shop back back back-main",
        "down-main shop down down down-main",
        "refused-main shop - refused refused-main",
    ];
    assert_eq!(rig.finish(), wanted);
}
