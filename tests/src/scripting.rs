//! The versions of Ruby, PHP and Perl that are tested, and real programs that run on them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::process::{stdout_of, stdout_of_prompt};
use crate::python::DEBIAN;
use crate::servers::{free_port, words};
use crate::{phaseprof, tools, workload};

/// conda-forge's builds, and Debian's, which is stripped and is the one that CI runs.
pub const RUBIES: [&str; 3] = ["3.4", "4.0", DEBIAN];
pub const PHPS: [&str; 2] = ["8.5", DEBIAN];
pub const PERLS: [&str; 2] = ["5.44", DEBIAN];

/// `language` is `ruby`, `php` or `perl`.
pub fn program(language: &str, version: &str) -> PathBuf {
    if version != DEBIAN {
        return tools::conda(&format!("{language}-{version}"), &[&format!("{language}={version}")])
            .join("bin")
            .join(language);
    }
    tools::apt(if language == "php" { &["php-cli"] } else { std::slice::from_ref(&language) });
    Path::new("/usr/bin").join(language)
}

/// A version's entry in the agent's table of layouts. Ruby has no headers for that.
pub fn layout(language: &str, version: &str) -> String {
    let (folder, program) = (tempfile::tempdir().expect("a folder"), program(language, version));
    let flags = if language == "perl" {
        stdout_of(Command::new(program).args([
            "-MConfig",
            "-e",
            r#"print "-I$Config{archlibexp}/CORE -D_GNU_SOURCE -D_REENTRANT""#,
        ]))
    } else {
        tools::apt(if version == DEBIAN { &["php-dev"] } else { &[] });
        stdout_of(Command::new(program.with_file_name("php-config")).arg("--includes"))
            + " -D_GNU_SOURCE"
    };
    let flags = Vec::from_iter(flags.split_whitespace().chain(["-w"]));
    stdout_of(&mut Command::new(workload::compile(
        &format!("{language}/layout.c"),
        &folder.path().join("layout"),
        &flags,
    )))
}

/// Debian's builds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Program {
    /// A Rack application, in cluster mode.
    Puma,
    /// Behind nginx, with OPcache and its JIT.
    PhpFpm,
    /// Over Perl's own pods.
    Pod2man,
}

impl Program {
    pub const ALL: [Self; 3] = [Self::Puma, Self::PhpFpm, Self::Pod2man];

    /// It ends by itself, after about so many seconds.
    pub fn command(self, seconds: u32, folder: &Path) -> Command {
        let (port, mut shell) = (free_port(), Command::new("bash"));
        let load = format!(
            "until curl -sf --noproxy '*' -o /dev/null http://127.0.0.1:{port}/; do sleep 0.1; done; wrk -t1 -c2 -d{seconds}s http://127.0.0.1:{port}/; kill $(jobs -p); wait"
        );
        let script = match self {
            Self::Puma => {
                tools::apt(&["puma", "ruby-rack", "wrk", "curl"]);
                format!(
                    "puma -q -w 2 -t 2:2 -b tcp://127.0.0.1:{port} {:?} & {load}",
                    workload::source("ruby/config.ru")
                )
            }
            Self::PhpFpm => {
                tools::apt(&["php-fpm", "wrk", "curl"]);
                let (at, script) = (folder.display(), workload::source("php/index.php"));
                let pool = format!(
                    "[global]\nerror_log = /dev/stderr\n[shop]\nlisten = {at}/php\npm = static\npm.max_children = 2\n"
                );
                let site = format!(
                    "daemon off; user root; pid nginx.pid; events {{}} http {{ access_log off; server {{ listen 127.0.0.1:{port}; location / {{
                         fastcgi_param REQUEST_METHOD GET; fastcgi_param SCRIPT_FILENAME {script:?}; fastcgi_pass unix:{at}/php; }} }} {} }}",
                    ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path {kind};")).concat()
                );
                fs::write(folder.join("pool.conf"), pool)
                    .and(fs::write(folder.join("nginx.conf"), site))
                    .expect("configurations");
                let nginx = tools::conda("nginx", &["nginx"]).join("sbin/nginx");
                let jit = "-d opcache.jit=tracing -d opcache.jit_buffer_size=16M -d opcache.file_update_protection=0";
                format!(
                    "/usr/sbin/php-fpm8.* -FRy pool.conf {jit} & {nginx:?} -p . -c nginx.conf -e stderr & {load}"
                )
            }
            Self::Pod2man => {
                tools::apt(&["perl"]);
                let pods =
                    "$(find /usr/share/perl/5.*/ -name '*.pod' -size +12k -printf '%p /dev/null ')";
                format!(
                    "pods={pods}; while ((SECONDS < {seconds})); do pod2man --errors=none $pods || true; done"
                )
            }
        };
        shell.current_dir(folder).args(["-c", &script]);
        shell
    }

    /// From its start, at 499 Hz, with its rule set, in an empty folder.
    pub fn record(self, seconds: u32, folder: &Path) -> PathBuf {
        let rules = "rule_sets = ['puma', 'php-fpm']\ntype = [{ name = 'perl', match = { exe = '*/perl' } }]";
        fs::write(folder.join("types.toml"), rules).expect("a configuration");
        let mut record = phaseprof();
        record.current_dir(folder).args(["record", "-F", "499", "--config", "types.toml", "--"]);
        stdout_of_prompt(record.args(words(&self.command(seconds, folder))));
        folder.join("phaseprof.pb")
    }

    /// The type of the processes that do its work, and one of its functions.
    pub fn worker(self) -> (&'static str, &'static str) {
        match self {
            Self::Puma => ("puma-worker", "Shop#list_orders"),
            Self::PhpFpm => ("php-fpm-shop", "Order::row"),
            Self::Pod2man => ("perl", "Pod::Simple::parse_file"),
        }
    }
}
