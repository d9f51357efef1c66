//! conda-forge's PostgreSQL, which has symbols. It listens only on a socket in its folder.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::process::{stdout_of, wait_for};
use crate::tools;

pub struct Postgres {
    programs: PathBuf,
    data: PathBuf,
}

impl Postgres {
    /// Makes an empty cluster under `folder`.
    pub fn create(folder: &Path) -> Self {
        let programs = tools::conda("postgresql", &["postgresql"]).join("bin");
        let postgres = Self { programs, data: folder.join("postgres") };
        let mut initdb = postgres.not_as_root("initdb");
        initdb.args(["--no-sync", "--no-locale", "--auth=trust", "--username=postgres"]);
        stdout_of(initdb.arg(&postgres.data));
        postgres
    }

    pub fn executable(&self) -> PathBuf {
        self.programs.join("postgres").canonicalize().expect("the server's program")
    }

    /// SIGINT stops it cleanly. Its children leave its process group, but end when it does.
    pub fn command(&self) -> Command {
        let mut server = self.not_as_root("postgres");
        server.arg("-D").arg(&self.data).arg("-k").arg(&self.data);
        // These two keep shared memory out of /dev/shm, where a kill would leave it.
        server.args(["--dynamic_shared_memory_type=mmap", "--shared_buffers=32MB"]);
        server.args(["--listen_addresses=", "--fsync=off", "--log_min_messages=panic"]);
        server
    }

    pub fn wait_until_ready(&self) {
        let is_ready = || self.client("pg_isready").stdout(Stdio::null()).status().ok();
        wait_for("PostgreSQL", || is_ready().filter(|status| status.success()));
    }

    /// `psql` or `pgbench`, pointed at this server.
    pub fn client(&self, program: &str) -> Command {
        let mut client = Command::new(self.programs.join(program));
        client.env("PGHOST", &self.data).env("PGPORT", "5432").env("PGUSER", "postgres");
        client
    }

    /// PostgreSQL refuses root. In a user namespace it is someone else, and can still reach root's
    /// folders, where it is installed.
    fn not_as_root(&self, program: &str) -> Command {
        let mut command = Command::new("unshare");
        command.args(["--map-user=65534", "--map-group=65534", "--ipc"]);
        command.arg(self.programs.join(program)).env_remove("PGPORT");
        command
    }
}
