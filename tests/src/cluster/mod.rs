//! Kubernetes' own control plane, on the loopback of a network of its own. It has no node.

mod network;
pub mod tutorial;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use reqwest::Method;
use reqwest::blocking::Client;
use serde_json::{Value, json};

use self::network::Network;
use crate::process::{Running, stdout_of, wait_for};
use crate::tools;

pub const SERVER: &str = "https://127.0.0.1:443";
/// The first is the API server's, and its certificate has it.
pub const SERVICE_ADDRESSES: &str = "10.96.0.0/24";
pub const ADMINISTRATOR: &str = "administrators-token";

pub struct Cluster {
    api_server: Option<Running>,
    others: Vec<Running>,
    http: Client,
    folder: tempfile::TempDir,
    _network: Network,
}

/// The folder of Kubernetes' programs, `etcd` and `helm`.
pub fn programs() -> PathBuf {
    let packages =
        ["kubernetes-server=1.34", "kubernetes-client=1.34", "kubernetes-helm=4", "etcd"];
    tools::conda("kubernetes", &packages).join("bin")
}

impl Cluster {
    /// From here on, the calling thread reaches only this cluster.
    pub fn start() -> Self {
        programs();
        tools::apt(&["openssl"]);
        let (_network, folder) = (Network::isolate(), tempfile::tempdir().expect("a folder"));
        let http = Client::builder().no_proxy().danger_accept_invalid_certs(true).build();
        let http = http.expect("a client");
        let mut cluster = Self { api_server: None, others: Vec::new(), http, folder, _network };
        let administrator = format!("{ADMINISTRATOR},administrator,1,system:masters\n");
        fs::write(cluster.folder().join("tokens"), administrator).expect("a file of tokens");
        stdout_of(
            Command::new("openssl").args(["genrsa", "-out"]).arg(cluster.folder().join("key")),
        );
        cluster.kubeconfig("kubeconfig", ADMINISTRATOR);
        cluster.others.push(cluster.serve("etcd", "--data-dir=etcd"));
        cluster.start_api_server();
        cluster
    }

    pub fn start_api_server(&mut self) {
        let flags = format!(
            "--etcd-servers=http://127.0.0.1:2379 --bind-address=127.0.0.1 --secure-port=443 \
             --advertise-address=10.96.0.1 --service-cluster-ip-range={SERVICE_ADDRESSES} \
             --endpoint-reconciler-type=none --cert-dir=. --token-auth-file=tokens \
             --authorization-mode=RBAC --kubelet-preferred-address-types=Hostname \
             --service-account-issuer=test --service-account-key-file=key \
             --service-account-signing-key-file=key"
        );
        self.api_server = Some(self.serve("kube-apiserver", &flags));
        wait_for("the API server", || {
            let answer =
                self.http.get(format!("{SERVER}/readyz")).bearer_auth(ADMINISTRATOR).send();
            answer.ok().filter(|answer| answer.status().is_success())
        });
    }

    pub fn kill_api_server(&mut self) {
        self.api_server = None;
    }

    /// The controllers that make pods and give them volumes.
    pub fn start_controllers(&mut self) {
        let flags = "--kubeconfig=kubeconfig --leader-elect=false --secure-port=0 \
                     --root-ca-file=apiserver.crt --controllers=daemonset,statefulset,deployment,\
                     replicaset,serviceaccount,root-ca-cert-publisher,persistentvolume-binder";
        self.others.push(self.serve("kube-controller-manager", flags));
    }

    pub fn start_scheduler(&mut self) {
        let flags = "--kubeconfig=kubeconfig --leader-elect=false --secure-port=0";
        self.others.push(self.serve("kube-scheduler", flags));
    }

    fn serve(&self, program: &str, flags: &str) -> Running {
        let log = File::create(self.folder().join(format!("{program}.log"))).expect("a log");
        let mut command = self.command(programs().join(program));
        Running::start(command.args(flags.split(' ')).stderr(log))
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn certificate(&self) -> PathBuf {
        self.folder().join("apiserver.crt")
    }

    /// Writes one under this name.
    pub fn kubeconfig(&self, name: &str, token: &str) -> PathBuf {
        let text = kubeconfig(SERVER, &self.certificate(), token);
        fs::write(self.folder().join(name), text).expect("a kubeconfig");
        self.folder().join(name)
    }

    /// With `kubectl`, `helm` and `phaseprof` on its path, and the administrator's rights.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let (mut command, ours) = (Command::new(program.as_ref()), crate::build_folder());
        let path = format!("{}:{}:", programs().display(), ours.display());
        command.env("PATH", path + &std::env::var("PATH").unwrap_or_default());
        command.env("KUBECONFIG", self.folder().join("kubeconfig"));
        for folder in ["KUBECACHEDIR", "HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME"] {
            command.env(folder, self.folder().join("clients"));
        }
        command.current_dir(self.folder());
        command
    }

    /// A command that must succeed. `words` are split at spaces.
    #[track_caller]
    pub fn kubectl(&self, words: &str) -> String {
        stdout_of(self.command("kubectl").args(words.split(' ')))
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.request(Method::GET, path, &Value::Null)
    }

    #[track_caller]
    pub fn create(&self, path: &str, object: &Value) -> Value {
        self.request(Method::POST, path, object)
    }

    #[track_caller]
    pub fn patch(&self, path: &str, change: &Value) -> Value {
        self.request(Method::PATCH, path, change)
    }

    #[track_caller]
    fn request(&self, method: Method, path: &str, body: &Value) -> Value {
        let kind = if method == Method::PATCH { "merge-patch+json" } else { "json" };
        let request =
            self.http.request(method, format!("{SERVER}{path}")).bearer_auth(ADMINISTRATOR);
        let request = request.header("content-type", format!("application/{kind}"));
        let answer = request.body(body.to_string()).send().expect("an answer");
        let (status, text) = (answer.status(), answer.text().expect("a whole answer"));
        assert!(status.is_success(), "{path}: {text}");
        serde_json::from_str(&text).expect("JSON")
    }
}

pub fn kubeconfig(server: &str, certificate: &Path, token: &str) -> String {
    let cluster = json!({ "server": server, "certificate-authority": certificate });
    let file = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "test",
        "clusters": [{ "name": "test", "cluster": cluster }],
        "users": [{ "name": "test", "user": { "token": token } }],
        "contexts": [{ "name": "test", "context": { "cluster": "test", "user": "test" } }],
    });
    format!("{file:#}")
}
