//! Runs the commands of `docs/fleet-tutorial.md`, on a cluster that has a shop to profile.

use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::process::Command;

use serde_json::{Value, json};

use super::Cluster;
use crate::process::Running;
use crate::recording::{Row, share, whole_share};
use crate::workspace;

const PAGE: &str = include_str!("../../../docs/fleet-tutorial.md");
/// Its entry point is `steps`.
pub const SHOP_IMAGE: &str = "registry.example/steps:1";
/// In place of the page's minute, it waits until the shop's samples have come.
const WAIT: &str = r#"
sleep() {
    until phaseprof report http://127.0.0.1:4242 --type checkout --format json 2> /dev/null |
        grep -Eq '^  "samples": [0-9]{3}'; do command sleep 1; done
}
"#;
const KEEP_SAMPLES: &str = "phaseprof export http://127.0.0.1:4242 --format jsonl -o samples.jsonl";

pub fn deploy_shop(cluster: &Cluster) {
    cluster.create("/api/v1/namespaces", &json!({ "metadata": { "name": "shop" } }));
    let container = json!({
        "name": "checkout", "image": SHOP_IMAGE, "args": ["pulse=3600000"],
        "securityContext": { "runAsUser": 1000 },
    });
    let labels = json!({ "app": "store" });
    let template =
        json!({ "metadata": { "labels": labels }, "spec": { "containers": [container] } });
    let spec = json!({ "selector": { "matchLabels": labels }, "template": template });
    let deployment = json!({ "metadata": { "name": "store" }, "spec": spec });
    cluster.create("/apis/apps/v1/namespaces/shop/deployments", &deployment);
}

/// Runs every block of commands but the last, which uninstalls. `stand_ins` are shell functions.
/// What they print goes to [`output`].
pub fn start(cluster: &Cluster, stand_ins: &str) -> Running {
    symlink(workspace().join("packaging"), cluster.folder().join("packaging")).expect("a link");
    let blocks = blocks();
    let commands = blocks[..blocks.len() - 1].concat();
    let log = File::create(cluster.folder().join("tutorial.log")).expect("a log");
    let mut shell = shell(cluster, &format!("{WAIT}{stand_ins}\n{commands}\n{KEEP_SAMPLES}"));
    Running::start(shell.stdout(log.try_clone().expect("a log")).stderr(log))
}

pub fn uninstall(cluster: &Cluster) -> Command {
    shell(cluster, blocks().last().expect("a last block"))
}

pub fn output(cluster: &Cluster) -> String {
    fs::read_to_string(cluster.folder().join("tutorial.log")).expect("its log")
}

/// Holds the outcome to what the page says, and gives the samples of every pod.
pub fn check(cluster: &Cluster, node: &str) -> Vec<Row> {
    let output = output(cluster);
    assert!(output.contains(&format!("3 on the Kubernetes node {node}")), "{output}");
    let is_shops = |line: &str| line.contains(" shop ") && line.contains(" store ");
    assert!(output.lines().any(is_shops), "{output}");
    let page = fs::read_to_string(cluster.folder().join("fleet.html")).expect("the page");
    assert!(page.starts_with("<!doctype html>"));

    let lines = fs::read_to_string(cluster.folder().join("samples.jsonl")).expect("the samples");
    let rows: Vec<_> =
        lines.lines().map(|it| Row(serde_json::from_str(it).expect("JSON"))).collect();
    let is_steps = |frame: &Value| frame["module"].as_str().is_some_and(|it| it.ends_with("steps"));
    let is_shops = |row: &&Row| row.frames().iter().any(is_steps);
    let shops: Vec<_> = rows.iter().filter(is_shops).cloned().collect();
    let pod = &cluster.get("/api/v1/namespaces/shop/pods")["items"][0]["metadata"]["name"];
    for row in &shops {
        let place =
            ["namespace", "workload", "pod", "container_name"].map(|it| &row.0["attributes"][it]);
        assert_eq!(row.text("type"), "checkout");
        assert_eq!(
            json!([row.0["host"], place]),
            json!([node, ["shop", "store", pod, "checkout"]])
        );
    }
    assert!(whole_share(&shops) > 0.9 && share(&shops, |row| row.calls("main")) > 0.8, "{shops:?}");
    rows
}

fn blocks() -> Vec<&'static str> {
    PAGE.split("```sh\n").skip(1).filter_map(|rest| rest.split("```").next()).collect()
}

fn shell(cluster: &Cluster, script: &str) -> Command {
    let mut shell = cluster.command("bash");
    shell.args(["-euo", "pipefail", "-c", script]);
    shell
}
