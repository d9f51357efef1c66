//! The image and the chart, as the tutorial installs them.

use std::collections::BTreeMap;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use profiler_tests::cluster::{self, Cluster, tutorial};
use profiler_tests::collector::Client;
use profiler_tests::process::{Running, stdout_of, wait_for};
use profiler_tests::recording::count;
use profiler_tests::{build_folder, servers, tools, workspace};
use serde_json::{Value, json};

use crate::node::{self, Node, list, text};

/// What needs a registry or a kubelet. The pods share our network, so no port has to be forwarded.
const STAND_INS: &str = r#"
cargo() { xtask "${@:2}" --no-build -o target/debian; }
skopeo() {
    mkdir -p layout "$(dirname "$IMAGES/${3#docker://}")"
    tar -C layout -xf "${2#oci-archive:}"
    umoci unpack --image "layout:${3##*:}" "$IMAGES/${3#docker://}"
}
kubectl() {
    case $3 in
        port-forward) ;;
        exec) $ON_NODE exec "${4#daemonset/}" "${@:6}" ;;
        *) command kubectl "$@" ;;
    esac
}
"#;

fn is_ready(node: &Node, container: &Value) -> bool {
    if let Some(path) = container["readinessProbe"]["httpGet"]["path"].as_str() {
        let client =
            Client::new(&format!("http://127.0.0.1:{}", container["ports"][0]["containerPort"]));
        return client.get(path).send().is_ok_and(|answer| answer.status().is_success());
    }
    let probe = list(&container["startupProbe"]["exec"]["command"]);
    let mut runc = Node::runc();
    runc.args(["exec", text(&container["name"])]).args(probe.iter().map(text));
    probe.is_empty()
        || node
            .host
            .start(runc.stdout(Stdio::null()).stderr(Stdio::null()))
            .0
            .wait()
            .unwrap()
            .success()
}

/// Schedules and starts a pod.
fn run(cluster: &Cluster, node: &Node, pod: &Value) -> Running {
    let binding = json!({ "metadata": { "name": pod["metadata"]["name"] }, "target": { "name": node::NAME } });
    cluster.create(&format!("{}/binding", node::path_of(pod)), &binding);
    let layout = "kubepods.slice/kubepods-podU_I_D.slice/cri-containerd-ID.scope";
    let mut container = node.host.start(node.container(cluster, pod, layout).stdin(Stdio::null()));
    node.link_log(pod);
    wait_for("the container", || {
        assert_eq!(container.0.try_wait().unwrap(), None, "{} has ended", pod["metadata"]["name"]);
        is_ready(node, &pod["spec"]["containers"][0]).then_some(())
    });
    node::report(cluster, pod);
    container
}

#[test]
fn the_tutorial_leads_to_the_fleets_flame_graph_with_the_charts_own_rights() {
    // The cluster's network reaches no mirror, so what the image needs is installed first.
    tools::apt(&["umoci", "ca-certificates"]);
    tools::old_glibc(Default::default());
    let (node, mut cluster) = (Node::boot(), Cluster::start());
    cluster.start_controllers();
    let labels = json!({ "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64" });
    cluster
        .create("/api/v1/nodes", &json!({ "metadata": { "name": node::NAME, "labels": labels } }));
    tutorial::deploy_shop(&cluster);

    let runc = servers::words(&Node::runc()).join(" ".as_ref());
    let on_node = format!("nsenter -m -p -t {} {}", node.host.init(), runc.display());
    let variables = format!("IMAGES={:?} ON_NODE={on_node:?}", node.images());
    let mut shell = tutorial::start(&cluster, &(variables + STAND_INS));
    let (mut containers, started) = (BTreeMap::new(), Instant::now());
    let status = loop {
        if let Some(status) = shell.0.try_wait().unwrap() {
            break status;
        }
        assert!(started.elapsed() < Duration::from_mins(10), "{}", tutorial::output(&cluster));
        for pod in list(&cluster.get("/api/v1/pods")["items"]) {
            containers.entry(node::path_of(pod)).or_insert_with(|| run(&cluster, &node, pod));
        }
        std::thread::sleep(Duration::from_millis(250));
    };
    assert!(status.success(), "{}", tutorial::output(&cluster));
    println!("{}", tutorial::output(&cluster));
    let rows = tutorial::check(&cluster, node::NAME);
    assert!(count(&rows, |row| row.text("type") == "phaseprof-agent") > 0);
    let is_unnamed = |frame: &Value| frame["kind"] == "kernel" && !frame["name"].is_string();
    assert_eq!(count(&rows, |row| row.frames().first().is_some_and(is_unnamed)), 0);

    let refused = Client::new("http://127.0.0.1:4242").get("/v1/labels").send().unwrap();
    assert_eq!(refused.status(), 401);
    let rights = |account: &str| {
        let words = format!("auth can-i --list --as=system:serviceaccount:phaseprof:{account}");
        let table = cluster.kubectl(&words);
        Vec::from_iter(table.lines().map(|it| Vec::from_iter(it.split_whitespace()).join(" ")))
    };
    let (mut own, anyones) = (rights("phaseprof-agent"), rights("default"));
    own.retain(|right| !anyones.contains(right));
    assert_eq!(own, ["pods [] [] [list watch]"]);

    let tokens =
        || cluster.get("/api/v1/namespaces/phaseprof/secrets/phaseprof-tokens")["data"].clone();
    let before = tokens();
    let upgrade = "upgrade phaseprof packaging/helm/phaseprof -n phaseprof --reuse-values";
    stdout_of(cluster.command("helm").args(upgrade.split(' ')).arg("--set=collector.retention=7d"));
    assert!(tokens() == before && before["read"] != before["write"]);
    stdout_of(&mut tutorial::uninstall(&cluster));
    assert!(list(&cluster.get("/apis/apps/v1/daemonsets")["items"]).is_empty());
}

#[test]
fn the_manuals_values_make_a_sound_configuration_and_slips_are_refused() {
    let folder = tempfile::tempdir().unwrap();
    let helm = |words: &str| {
        let mut helm = Command::new(cluster::programs().join("helm"));
        helm.current_dir(folder.path()).env("KUBECONFIG", "/dev/null").args(words.split(' '));
        helm.arg(workspace().join("packaging/helm/phaseprof"));
        helm
    };
    let manual = include_str!("../../../docs/kubernetes.md");
    let values =
        manual.split("```yaml\n# values.yaml").nth(1).unwrap().split("```").next().unwrap();
    std::fs::write(folder.path().join("values.yaml"), values).unwrap();
    stdout_of(&mut helm("lint --strict -f values.yaml"));
    let objects = stdout_of(&mut helm("template -f values.yaml --set collector.enabled=false"));
    assert!(objects.contains(&format!("phaseprof:{}\"", env!("CARGO_PKG_VERSION"))), "{objects}");
    assert!(!objects.contains("tokens") && !objects.contains("StatefulSet"), "{objects}");
    let config = objects.split("agent.toml: |").nth(1).unwrap().split("\n---").next().unwrap();
    std::fs::write(folder.path().join("agent.toml"), config).unwrap();
    let mut check = Command::new(build_folder().join("phaseprof"));
    check.current_dir(folder.path()).env("NODE_NAME", node::NAME);
    let verdict = stdout_of(check.args(["agent", "--check", "--config=agent.toml"]));
    assert!(verdict.contains("profiling every service") && verdict.contains("api"), "{verdict}");

    for (words, advice) in
        [("template", "--set image.repository"), ("template --set agent.conf=1", "'conf'")]
    {
        let message = String::from_utf8(helm(words).output().unwrap().stderr).unwrap();
        assert!(message.contains(advice), "{message}");
    }
}
