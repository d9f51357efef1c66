use std::fs;
use std::path::Path;
use std::process::Command;

use profiler_tests::process::stdout_of;
use profiler_tests::sdk::install;
use profiler_tests::{tools, workload};

use crate::example::{self, sdk};

#[test]
fn the_header_is_what_cbindgen_makes() {
    // Debian's plain `cbindgen` is too old for this edition of Rust.
    tools::apt(&["cbindgen-web"]);
    let mut cbindgen = Command::new("cbindgen");
    let generated =
        stdout_of(cbindgen.current_dir(sdk()).args(["-c", "cbindgen.toml", "src/c.rs"]));
    let path = sdk().join("include/phaseprof.h");
    if std::env::var_os("UPDATE").is_some() {
        fs::write(&path, &generated).unwrap();
    }
    let is_current = fs::read_to_string(path).unwrap() == generated;
    assert!(is_current, "run `UPDATE=1 cargo test --workspace --test bindings header`");
}

/// Installs the library, and builds a program with the flags that pkg-config gives.
fn build(folder: &Path, source: &Path, compiler: &[&str], query: &[&str]) -> std::path::PathBuf {
    let mut pkg_config = Command::new("pkg-config");
    pkg_config.env("PKG_CONFIG_PATH", install(folder));
    let flags = stdout_of(pkg_config.args(["--cflags", "--libs", "phaseprof"]).args(query));
    let program = folder.join("program");
    let mut command = Command::new(compiler[0]);
    command.args(&compiler[1..]).args(["-O2", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]);
    command.arg(source).args(flags.split_whitespace()).arg("-o").arg(&program);
    stdout_of(command.arg(format!("-Wl,-rpath,{}/lib", folder.display())));
    program
}

#[test]
fn the_c_example_works_linked_statically() {
    let folder = tempfile::tempdir().unwrap();
    let source = example::copy("worker.c", folder.path());
    let compiler = ["gcc", "-std=c99", "-static"];
    example::check(&[&build(folder.path(), &source, &compiler, &["--static"])]);
}

#[test]
fn the_cpp_example_works_with_the_shared_library() {
    let folder = tempfile::tempdir().unwrap();
    let source = example::copy("worker.cpp", folder.path());
    example::check(&[&build(folder.path(), &source, &["g++", "-std=c++17"], &[])]);
}

/// One path that can panic would bring in most of `std`, and triple what the library costs in memory.
#[test]
fn the_optimized_library_needs_only_libc() {
    let folder = tempfile::tempdir().unwrap();
    let mut build = Command::new(env!("CARGO"));
    build.args(["build", "--release", "--locked", "--package=profiler-sdk", "--target-dir"]);
    stdout_of(build.arg(folder.path()).current_dir(sdk()));
    let library = |name| folder.path().join("release").join(name);
    let include = format!("-I{}", sdk().join("include").display());
    for library in [library("libphaseprof.a"), library("libphaseprof.so")] {
        let flags = [&include, library.to_str().unwrap()];
        let program = workload::compile("library/costs.c", &folder.path().join("app"), &flags);
        assert!(stdout_of(Command::new(&program).arg("memory")).contains("resident"));
        let needed = stdout_of(Command::new("ldd").arg(&program));
        assert!(needed.contains("libc.so") && !needed.contains("libgcc_s"), "{needed}");
    }
}

#[test]
fn guards_restore_values_on_every_way_out() {
    let folder = tempfile::tempdir().unwrap();
    let source = workload::source("library/guards.cpp");
    stdout_of(&mut Command::new(build(folder.path(), &source, &["g++", "-std=c++17"], &[])));
}
