//! conda-forge's nginx, which has symbols.

use std::fs;
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::free_port;
use crate::process::{stdout_of, wait_for};
use crate::tools;

pub struct Nginx {
    pub executable: PathBuf,
    /// What is put here is served.
    pub site: PathBuf,
    prefix: PathBuf,
    port: u16,
}

impl Nginx {
    /// Two workers, which compress `/text` for each request that allows it.
    pub fn create(folder: &Path) -> Self {
        let installed = tools::conda("nginx", &["nginx"]);
        let executable = installed.join("sbin/nginx").canonicalize().expect("nginx itself");
        let (prefix, port) = (folder.join("nginx"), free_port());
        let site = prefix.join("html");
        fs::create_dir_all(&site).expect("a folder for nginx");
        let text: String = (0..20_000u64).map(|n| format!("{} ", n * n % 9973)).collect();
        fs::write(site.join("text"), text).expect("a file to serve");
        let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
        let temporary = temporary.map(|kind| format!("{kind}_temp_path {kind};")).concat();
        let config = format!(
            "daemon off; user root; worker_processes 2; pid nginx.pid; events {{}}
             http {{
                 access_log off; gzip on; gzip_types text/plain; types {{ text/html html; }}
                 {temporary}
                 server {{ listen 127.0.0.1:{port}; root html; }}
             }}"
        );
        fs::write(prefix.join("nginx.conf"), config).expect("a configuration");
        Self { executable, site, prefix, port }
    }

    pub fn command(&self) -> Command {
        let mut nginx = Command::new(&self.executable);
        nginx.arg("-p").arg(&self.prefix).args(["-c", "nginx.conf", "-e", "stderr"]);
        nginx
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}/{path}", self.port)
    }

    pub fn wait_until_ready(&self) {
        wait_for("nginx", || TcpStream::connect(("127.0.0.1", self.port)).ok());
    }

    /// Fetches `/text`, compressed, this many times. Each costs a worker a millisecond or two.
    pub fn load(&self, requests: u32) {
        tools::apt(&["curl"]);
        let mut curl = Command::new("curl");
        curl.args(["-sSf", "--noproxy", "*", "-H", "Accept-Encoding: gzip"]);
        curl.arg(self.url(&format!("text?[1-{requests}]"))).stdout(std::process::Stdio::null());
        stdout_of(&mut curl);
    }
}
