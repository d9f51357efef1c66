//! Builds the Go programs in `tests/workloads`.

use std::process::Command;

use crate::{tools, workload};

/// `go build` in a program's folder. Its C is compiled as [`workload::compile`] does it.
pub fn build(name: &str) -> Command {
    let mut go = Command::new(tools::conda("go", &["go-nocgo"]).join("bin/go"));
    go.args(["build", "-buildvcs=false"]).current_dir(workload::source(name));
    go.envs([("CC", "gcc"), ("CGO_ENABLED", "1"), ("GOTOOLCHAIN", "local")]);
    go.env("CGO_CFLAGS", format!("-O2 -fomit-frame-pointer -I{}", workload::source("").display()));
    go.env("GOCACHE", tools::cache().join("go-build"));
    go
}
