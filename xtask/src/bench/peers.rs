//! Other profilers, installed on demand. The eBPF ones take some 15 minutes to build.

use std::path::{Path, PathBuf};
use std::process::Command;

use profiler_tests::process::stdout_of;
use profiler_tests::{tools, workload};

use super::cost::Profiler;

/// In a mount namespace of its own, with the two file systems that the eBPF peers need.
fn with_tracing(program: &Path, flags: &str) -> String {
    let mounts =
        "mount -t tracefs none /sys/kernel/tracing; mount -t debugfs none /sys/kernel/debug";
    format!("exec unshare -m sh -c '{mounts}; exec \"$0\" {flags}' {program:?}")
}

fn cargo_install(package: &str, version: &str, flags: &[&str]) -> PathBuf {
    tools::installed(&format!("{package}-{version}"), |folder| {
        let mut install = Command::new("cargo");
        install.args(["install", package, "--version", version, "--root"]).arg(folder).args(flags);
        stdout_of(
            install.current_dir("/").env("LIBBPF_SYS_LIBRARY_PATH", "/usr/lib/x86_64-linux-gnu"),
        );
    })
}

pub fn install() -> [Profiler; 4] {
    tools::apt(&["linux-perf", "clang", "libelf-dev", "zlib1g-dev"]);
    let lightswitch = cargo_install("lightswitch", "0.7.0", &[]).join("bin/lightswitch");
    let bee = cargo_install("profile-bee", "0.3.13", &["--locked", "--no-default-features"])
        .join("bin/probee");
    let py_spy = tools::pip("py-spy", &["py-spy"]).join("bin/py-spy");
    // On a kernel with no modules, lightswitch would write an empty profile.
    let shim = tools::cache().join("empty_modules.so");
    workload::compile("empty_modules.c", &shim, &["-shared", "-fPIC"]);
    [
        Profiler {
            name: "perf, `--call-graph dwarf`",
            record: "exec perf record -a -F 99 --call-graph dwarf --no-buildid-cache -o out".into(),
            finish: "perf script --no-inline -i out",
        },
        // Its rate must be a prime.
        Profiler {
            name: "lightswitch 0.7.0",
            record: format!(
                "LD_PRELOAD={shim:?} {}",
                with_tracing(&lightswitch, "--sample-freq 97 --profile-name out")
            ),
            finish: "",
        },
        Profiler {
            name: "profile-bee 0.3.13",
            record: with_tracing(&bee, "--frequency 99 --dwarf true --time 30500 --collapse out"),
            finish: "",
        },
        Profiler {
            name: "py-spy, on Python alone",
            record: format!("exec {py_spy:?} record --rate 99 -p $PYTHON -o out"),
            finish: "",
        },
    ]
}
