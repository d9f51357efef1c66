//! Cgroups under this process's own, with no controllers.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use crate::process::stdout_of;
use crate::servers;

/// They go when this is dropped, so their processes must end before that.
pub struct Cgroups {
    /// Of the top one.
    pub name: String,
    /// As `/proc` shows it.
    pub path: String,
    folder: PathBuf,
}

impl Cgroups {
    pub fn create() -> Self {
        let mount = stdout_of(Command::new("findmnt").args(["-fnt", "cgroup2", "-o", "TARGET"]));
        let own = fs::read_to_string("/proc/self/cgroup").expect("our cgroups");
        let own = own.lines().find_map(|line| line.strip_prefix("0::")).expect("cgroup v2");
        let own = own.trim_end_matches('/');
        let mut builder = tempfile::Builder::new();
        let made = builder.prefix("phaseprof-test-").tempdir_in(format!("{}{own}", mount.trim()));
        let folder = made.expect("a cgroup").keep();
        let name = folder.file_name().expect("a name").display().to_string();
        Self { path: format!("{own}/{name}"), name, folder }
    }

    /// The same command, in the cgroup `below` this one.
    pub fn within(&self, below: &str, command: &Command) -> Command {
        let folder = self.folder.join(below);
        fs::create_dir_all(&folder).expect("a cgroup");
        let mut within = Command::new("sh");
        within.args(["-c", r#"echo 0 > "$0/cgroup.procs" && exec "$@""#]).arg(folder);
        within.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        within.args(servers::words(command));
        within
    }
}

impl Drop for Cgroups {
    fn drop(&mut self) {
        // A container's runtime makes the same folders in each hierarchy.
        let mut remove = Command::new("find");
        remove.args([
            "/sys/fs/cgroup",
            "-type",
            "d",
            "-path",
            &format!("*/{}*", self.name),
            "-delete",
        ]);
        // A process that was killed takes a moment to leave.
        for _ in 0..500 {
            if remove.output().is_ok_and(|output| output.status.success()) {
                return;
            }
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}
