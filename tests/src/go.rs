//! Builds the Go programs in `tests/workloads`.

use std::process::Command;

use crate::architecture::Architecture;
use crate::{tools, workload};

/// `go build` in a program's folder. Its C is compiled as [`workload::compile`] does it.
pub fn build(name: &str) -> Command {
    build_for(Architecture::default(), name)
}

pub fn build_for(architecture: Architecture, name: &str) -> Command {
    let mut go = Command::new(tools::conda("go", &["go-nocgo"]).join("bin/go"));
    go.args(["build", "-buildvcs=false"]).current_dir(workload::source(name));
    go.env("CC", architecture.tool("gcc")).env("GOARCH", architecture.debian());
    go.envs([("CGO_ENABLED", "1"), ("GOTOOLCHAIN", "local")]);
    go.env("CGO_CFLAGS", format!("-O2 -fomit-frame-pointer -I{}", workload::source("").display()));
    go.env("GOCACHE", tools::cache().join("go-build"));
    go
}
