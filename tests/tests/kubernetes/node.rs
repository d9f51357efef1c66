//! Stands in for a kubelet: runs a pod's first container under `runc`, as the pod's spec says.
//! Containers share the test's network, and get no seccomp or AppArmor profile.

use std::fs;
use std::os::unix::fs::{chown, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use profiler_tests::cgroups::Cgroups;
use profiler_tests::cluster::Cluster;
use profiler_tests::cluster::tutorial::SHOP_IMAGE;
use profiler_tests::host::Host;
use profiler_tests::{tools, workload};
use serde_json::{Value, json};

pub const NAME: &str = "node-1";

pub struct Node {
    pub host: Host,
    cgroups: Cgroups,
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn path_of(pod: &Value) -> String {
    let metadata = &pod["metadata"];
    format!("/api/v1/namespaces/{}/pods/{}", text(&metadata["namespace"]), text(&metadata["name"]))
}

pub fn container_id(pod: &Value) -> String {
    text(&pod["metadata"]["uid"]).replace('-', "").repeat(2)
}

/// Tells the API server that the container runs.
pub fn report(cluster: &Cluster, pod: &Value) {
    let container = &pod["spec"]["containers"][0];
    let container = json!({
        "name": container["name"], "image": container["image"], "imageID": "", "ready": true,
        "restartCount": 0, "containerID": format!("cri://{}", container_id(pod)),
    });
    let conditions = json!([{ "type": "Ready", "status": "True" }]);
    let status =
        json!({ "phase": "Running", "conditions": conditions, "containerStatuses": [container] });
    cluster.patch(&format!("{}/status", path_of(pod)), &json!({ "status": status }));
}

impl Node {
    pub fn boot() -> Self {
        tools::apt(&["runc"]);
        let node = Self { host: Host::boot(), cgroups: Cgroups::create() };
        node.host.run(Command::new("mount").args(["-t", "tmpfs", "none", "/var/log"]));
        let image = node.images().join(SHOP_IMAGE);
        fs::create_dir_all(image.join("rootfs")).unwrap();
        workload::compile("steps.c", &image.join("rootfs/steps"), &["-static"]);
        let config = json!({ "process": { "args": ["/steps"] } });
        fs::write(image.join("config.json"), config.to_string()).unwrap();
        node
    }

    /// It has a runtime bundle under each image's name.
    pub fn images(&self) -> PathBuf {
        self.host.folder().join("images")
    }

    /// The runtime's state goes in the host's own `/var/log`, which ends with it.
    pub fn runc() -> Command {
        let mut runc = Command::new("runc");
        runc.arg("--root=/var/log/runc");
        runc
    }

    pub fn link_log(&self, pod: &Value) {
        let (metadata, container) = (&pod["metadata"], &pod["spec"]["containers"][0]);
        let names = [&metadata["name"], &metadata["namespace"], &container["name"]].map(text);
        let folder = self.host.reach(Path::new("/var/log/containers"));
        fs::create_dir_all(&folder).unwrap();
        symlink("0.log", folder.join(format!("{}-{}.log", names.join("_"), container_id(pod))))
            .unwrap();
    }

    /// `layout` is the cgroup's path, with `UID` or `U_I_D` for the pod's UID, and `ID` for the container's.
    pub fn container(&self, cluster: &Cluster, pod: &Value, layout: &str) -> Command {
        let (uid, container) = (text(&pod["metadata"]["uid"]), &pod["spec"]["containers"][0]);
        let bundle = self.host.folder().join(uid);
        fs::create_dir_all(&bundle).unwrap();
        let mut mounts = vec![
            json!({ "destination": "/proc", "type": "proc", "source": "proc" }),
            json!({ "destination": "/dev", "type": "tmpfs", "source": "tmpfs" }),
            json!({ "destination": "/sys", "type": "sysfs", "source": "sysfs", "options": ["ro"] }),
        ];
        let mut bind = |source: PathBuf, destination: &str, is_read_only: bool| {
            let options = ["bind", if is_read_only { "ro" } else { "rw" }];
            mounts
                .push(json!({ "destination": destination, "source": source, "options": options }));
        };
        for mount in list(&container["volumeMounts"]) {
            let folder = bundle.join(text(&mount["name"]));
            let volume =
                list(&pod["spec"]["volumes"]).iter().find(|it| it["name"] == mount["name"]);
            fill_volume(cluster, pod, volume.unwrap(), &folder);
            bind(folder, text(&mount["mountPath"]), mount["readOnly"] == true);
        }
        fs::write(bundle.join("hosts"), services(cluster)).unwrap();
        bind(bundle.join("hosts"), "/etc/hosts", true);

        let image = self.images().join(text(&container["image"]));
        let own_pids = (pod["spec"]["hostPID"] != true).then_some("pid");
        let namespaces = ["mount", "ipc", "uts", "cgroup"].into_iter().chain(own_pids);
        let is_read_only = container["securityContext"]["readOnlyRootFilesystem"] == true;
        let cgroup = layout.replace("U_I_D", &uid.replace('-', "_")).replace("UID", uid);
        // A relative path stays below the test's own cgroups.
        let cgroup = format!("{}/{}", self.cgroups.name, cgroup.replace("ID", &container_id(pod)));
        let namespaces = Vec::from_iter(namespaces.map(|it| json!({ "type": it })));
        let config = json!({
            "ociVersion": "1.0.2", "hostname": pod["metadata"]["name"], "mounts": mounts,
            "root": { "path": image.join("rootfs"), "readonly": is_read_only },
            "process": process(pod, &image),
            "linux": { "namespaces": namespaces, "cgroupsPath": cgroup },
        });
        fs::write(bundle.join("config.json"), config.to_string()).unwrap();
        let mut runc = Self::runc();
        runc.args(["run", "--no-new-keyring", "--bundle"])
            .arg(bundle)
            .arg(text(&container["name"]));
        runc
    }
}

fn process(pod: &Value, image: &Path) -> Value {
    let image: Value =
        serde_json::from_slice(&fs::read(image.join("config.json")).unwrap()).unwrap();
    let (spec, container) = (&pod["spec"], &pod["spec"]["containers"][0]);
    let security = &container["securityContext"];
    let id =
        |key: &str| security[key].as_u64().or(spec["securityContext"][key].as_u64()).unwrap_or(0);
    let variable = |it: &Value| {
        assert_eq!(it["valueFrom"]["fieldRef"]["fieldPath"], "spec.nodeName");
        json!(format!("{}={NAME}", text(&it["name"])))
    };
    let mut environment = list(&image["process"]["env"]).to_vec();
    environment.extend(
        ["KUBERNETES_SERVICE_HOST=127.0.0.1", "KUBERNETES_SERVICE_PORT=443"].map(Value::from),
    );
    environment.extend(list(&container["env"]).iter().map(variable));
    // Where the chart says that this one can go, the others must be enough.
    let paranoia = fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap();
    let is_needed = |it: &&Value| *it != "SYS_ADMIN" || paranoia.trim().parse::<i32>().unwrap() > 2;
    let added = list(&security["capabilities"]["add"]).iter().filter(is_needed);
    let granted: Vec<_> = added.map(|name| format!("CAP_{}", text(name))).collect();
    let arguments = [list(&image["process"]["args"]), list(&container["args"])].concat();
    json!({
        "args": arguments,
        "env": environment,
        "cwd": container["workingDir"].as_str().unwrap_or("/"),
        "user": { "uid": id("runAsUser"), "gid": id("runAsGroup") },
        "capabilities": { "bounding": granted, "permitted": granted, "effective": granted },
        "noNewPrivileges": true,
    })
}

/// Any other kind is an empty folder.
fn fill_volume(cluster: &Cluster, pod: &Value, volume: &Value, folder: &Path) {
    let namespace = text(&pod["metadata"]["namespace"]);
    fs::create_dir_all(folder).unwrap();
    chown(folder, pod["spec"]["securityContext"]["fsGroup"].as_u64().map(|it| it as u32), None)
        .unwrap();
    let write = |name: &str, content: &str| fs::write(folder.join(name), content).unwrap();
    let keys = |kind: &str, name: &str| {
        let object = cluster.get(&format!("/api/v1/namespaces/{namespace}/{kind}/{name}"));
        object["data"].as_object().unwrap().clone()
    };
    if let Some(name) = volume["configMap"]["name"].as_str() {
        keys("configmaps", name).iter().for_each(|(key, content)| write(key, text(content)));
    } else if let Some(name) = volume["secret"]["secretName"].as_str() {
        let items = list(&volume["secret"]["items"]);
        let is_mounted =
            |key: &&String| items.is_empty() || items.iter().any(|it| it["key"] == **key);
        for key in keys("secrets", name).keys().filter(is_mounted) {
            let template = format!("--template={{{{.data.{key}|base64decode}}}}");
            write(key, &cluster.kubectl(&format!("-n {namespace} get secret {name} {template}")));
        }
    } else if volume["projected"].is_object() {
        write("token", &token(cluster, namespace, text(&pod["spec"]["serviceAccountName"])));
        write("ca.crt", &fs::read_to_string(cluster.certificate()).unwrap());
        write("namespace", namespace);
    }
}

pub fn token(cluster: &Cluster, namespace: &str, account: &str) -> String {
    let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token");
    text(&cluster.create(&path, &json!({}))["status"]["token"]).to_owned()
}

/// In place of the cluster's DNS.
fn services(cluster: &Cluster) -> String {
    let line = |service: &Value| {
        let metadata = &service["metadata"];
        format!("127.0.0.1 {}.{}.svc\n", text(&metadata["name"]), text(&metadata["namespace"]))
    };
    list(&cluster.get("/api/v1/services")["items"]).iter().map(line).collect()
}
