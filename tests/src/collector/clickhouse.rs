//! Debian's ClickHouse server as two shards, and today's engine behind the same HTTP interface.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use super::{Client, Port};
use crate::process::{Running, stdout_of, wait_for};
use crate::{tools, workload};

const USERS: &str = "<yandex>
  <profiles><default/></profiles>
  <quotas><default/></quotas>
  <users><default>
    <password/><networks><ip>127.0.0.1</ip></networks>
    <profile>default</profile><quota>default</quota>
  </default><collector>
    <password>sesame</password><networks><ip>127.0.0.1</ip></networks>
    <profile>default</profile><quota>default</quota>
  </collector></users>
</yandex>";

/// The package is unpacked and not installed, so it adds no service and no user to the machine.
fn server_program() -> PathBuf {
    let unpacked = tools::installed("clickhouse-server", |folder| {
        fs::create_dir_all(folder).expect("a folder");
        tools::apt(&["clickhouse-common"]);
        stdout_of(
            Command::new("apt-get").args(["download", "clickhouse-server"]).current_dir(folder),
        );
        stdout_of(Command::new("sh").args(["-c", "dpkg -x *.deb ."]).current_dir(folder));
    });
    let package = fs::read_dir(&unpacked).expect("the folder").flatten().map(|entry| entry.path());
    let package = package.filter(|path| path.extension().is_some_and(|it| it == "deb"));
    let needs = stdout_of(Command::new("dpkg-deb").arg("-f").args(package).arg("Depends"));
    let needs: Vec<_> = needs.split(',').filter_map(|it| it.split_whitespace().next()).collect();
    tools::apt(&needs);
    unpacked.join("usr/sbin/clickhouse-server")
}

fn start_server(command: &mut Command, folder: &Path, ports: &[&Port]) -> Running {
    let log = File::create(folder.join("log")).expect("a log");
    let mut server = Running::start(command.stdout(log.try_clone().expect("a log")).stderr(log));
    wait_for("ClickHouse to listen", || {
        let ended = server.0.try_wait().expect("its state").is_some();
        assert!(!ended, "{:?}", fs::read_to_string(folder.join("log")));
        ports.iter().all(|port| port.is_listening()).then_some(())
    });
    server
}

struct Shard {
    server: Option<Running>,
    http: Port,
    native: Port,
    folder: TempDir,
}

pub struct Cluster {
    program: PathBuf,
    shards: [Shard; 2],
}

impl Cluster {
    pub fn start() -> Self {
        let shards = [(); 2].map(|()| Shard {
            server: None,
            http: Port::reserve(),
            native: Port::reserve(),
            folder: tempfile::tempdir().expect("a folder"),
        });
        let mut cluster = Self { program: server_program(), shards };
        (0..2).for_each(|shard| cluster.start_shard(shard));
        cluster
    }

    pub fn location(&self) -> String {
        let [first, second] = [0, 1].map(|shard| self.address(shard));
        format!("clickhouse://{first},{second}/phaseprof?cluster=fleet")
    }

    /// Of the shard's HTTP interface.
    pub fn address(&self, shard: usize) -> String {
        self.shards[shard].http.address()
    }

    pub fn sql(&self, shard: usize, statement: &str) -> String {
        String::from_utf8(self.send(shard, statement.into())).expect("text")
    }

    /// A statement, with any rows that it inserts.
    pub fn send(&self, shard: usize, body: Vec<u8>) -> Vec<u8> {
        let client = Client::new(&format!("http://{}", self.address(shard)));
        let request =
            client.post("/?insert_distributed_sync=1&connect_timeout_with_failover_ms=5000");
        let answer = request.body(body).send().expect("an answer");
        assert!(answer.status().is_success(), "{:?}", answer.text());
        answer.bytes().expect("all of it").into()
    }

    pub fn pids(&self) -> Vec<u32> {
        self.shards.iter().filter_map(|shard| Some(shard.server.as_ref()?.pid())).collect()
    }

    /// With SIGKILL.
    pub fn stop_shard(&mut self, shard: usize) {
        self.shards[shard].server = None;
    }

    pub fn start_shard(&mut self, shard: usize) {
        let members = self.shards.each_ref().map(|shard| {
            let port = shard.native.number;
            format!("<replica><host>127.0.0.1</host><port>{port}</port></replica>")
        });
        let Shard { server, http, native, folder } = &mut self.shards[shard];
        let folder = folder.path();
        let config = format!(
            "<yandex>
               <logger><level>warning</level><console>1</console></logger>
               <listen_host>127.0.0.1</listen_host>
               <http_port>{}</http_port>
               <tcp_port>{}</tcp_port>
               <path>{}/data/</path>
               <users_config>users.xml</users_config>
               <mark_cache_size>268435456</mark_cache_size>
               <remote_servers>
                 <fleet><shard>{}</shard></fleet>
                 <mirrors><shard>{}</shard></mirrors>
               </remote_servers>
             </yandex>",
            http.number,
            native.number,
            folder.display(),
            members.join("</shard><shard>"),
            members.concat(),
        );
        fs::write(folder.join("config.xml"), config).expect("a configuration");
        fs::write(folder.join("users.xml"), USERS).expect("a configuration");
        let mut command = Command::new(&self.program);
        command.arg("--config-file").arg(folder.join("config.xml")).current_dir(folder);
        *server = Some(start_server(&mut command, folder, &[http, native]));
    }
}

pub struct Chdb {
    _server: Running,
    port: Port,
    _folder: TempDir,
}

impl Chdb {
    pub fn start() -> Self {
        let python = tools::pip("chdb", &["chdb-core"]).join("bin/python");
        let (port, folder) = (Port::reserve(), tempfile::tempdir().expect("a folder"));
        let mut command = Command::new(python);
        command.arg(workload::source("chdb_server.py"));
        command.arg(port.number.to_string()).arg(folder.path());
        let server = start_server(&mut command, folder.path(), &[&port]);
        Self { _server: server, port, _folder: folder }
    }

    pub fn location(&self) -> String {
        format!("clickhouse://{}/phaseprof", self.port.address())
    }
}
