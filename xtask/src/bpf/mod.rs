//! Builds the kernel programs on stable Rust, and keeps the committed object in step with them.

mod unset_stack;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context as _, Result, ensure};
use profiler_tests::architecture::Architecture;
use profiler_tests::process::stdout_of;
use profiler_tests::{tools, workspace};

use crate::cross;
use crate::shell::{cargo, run};

const TARGET: &str = "bpfel-unknown-none";
const LINKER_VERSION: &str = "0.13.0";

/// Rewrites the committed objects.
pub fn update() -> Result<()> {
    for architecture in Architecture::ALL {
        let (object, path) = (build(architecture)?, committed(architecture));
        if fs::read(&path).ok().as_ref() != Some(&object) {
            fs::write(path, object)?;
        }
    }
    Ok(())
}

pub fn check_committed() -> Result<()> {
    for architecture in Architecture::ALL {
        let path = committed(architecture);
        let is_current = fs::read(&path)? == build(architecture)?;
        ensure!(is_current, "{} is stale: run `cargo xtask bpf` and commit it", path.display());
    }
    Ok(())
}

pub fn lint() -> Result<()> {
    let toolchain = Toolchain::install()?;
    let lint = |it| run(toolchain.cargo("clippy", it)?.args(["--", "-D", "warnings"]));
    Architecture::ALL.into_iter().try_for_each(lint)
}

fn committed(architecture: Architecture) -> PathBuf {
    workspace().join(format!("profiler/src/kernel/{}/programs.bpf.o", architecture.kernel()))
}

fn build(architecture: Architecture) -> Result<Vec<u8>> {
    run(&mut Toolchain::install()?.cargo("build", architecture)?)?;
    let built = target_folder(architecture).join(TARGET).join("bpf/profiler-ebpf");
    let stripped = built.with_extension("o");
    tools::apt(&["llvm"]);
    // DWARF goes; `.BTF` and `.BTF.ext` stay.
    run(Command::new("llvm-objcopy").arg("--strip-debug").arg(&built).arg(&stripped))?;
    let object = fs::read(stripped)?;
    unset_stack::check(&object, &built)?;
    Ok(without_crate_hash(object))
}

/// Mangled names hold `Cs<hash>_13profiler_ebpf`, whose hash changes with the folder of `core`.
fn without_crate_hash(mut object: Vec<u8>) -> Vec<u8> {
    const CRATE: &[u8] = b"_13profiler_ebpf";
    const HASH_LEN: usize = 11;
    for start in 2..object.len().saturating_sub(HASH_LEN) {
        if object[..start].ends_with(b"Cs") && object[start + HASH_LEN..].starts_with(CRATE) {
            object[start..start + HASH_LEN].fill(b'0');
        }
    }
    object
}

/// A folder for each, since their different flags would rebuild everything.
fn target_folder(architecture: Architecture) -> PathBuf {
    workspace().join("target/kernel").join(architecture.kernel())
}

struct Toolchain {
    core_source: PathBuf,
    linker_folder: PathBuf,
}

impl Toolchain {
    fn install() -> Result<Self> {
        let (sysroot, version) = cross::compiler()?;
        Ok(Self {
            core_source: cross::library_source(&sysroot, &version),
            linker_folder: linker(&sysroot, &version).join("bin"),
        })
    }

    fn cargo(&self, verb: &str, architecture: Architecture) -> Result<Command> {
        let path = env::var_os("PATH").unwrap_or_default();
        let path = [self.linker_folder.clone()].into_iter().chain(env::split_paths(&path));
        let mut flags = vec![
            format!(r#"--cfg=bpf_target_arch="{}""#, architecture.kernel()),
            "-Clink-arg=--btf".to_owned(),
            "-Ctarget-cpu=v3".to_owned(),
        ];
        // The object names its sources, and must be the same wherever they lie.
        let places = [(workspace().to_owned(), "."), (self.core_source.clone(), "library")];
        for (folder, name) in places.into_iter().chain(registries()?.map(|it| (it, "registry"))) {
            flags.push(format!("--remap-path-prefix={}={name}", folder.display()));
        }

        let mut command = cargo(&[verb, "-p", "profiler-ebpf", "--features", "kernel"]);
        command.args(["--profile", "bpf", "--target", TARGET, "-Zbuild-std=core"]);
        command.arg("--target-dir").arg(target_folder(architecture));
        command.env("PATH", env::join_paths(path)?).env("RUSTC_BOOTSTRAP", "1");
        command.env("__CARGO_TESTS_ONLY_SRC_ROOT", &self.core_source);
        command.env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"));
        Ok(command)
    }
}

/// The folders into which cargo unpacks crates.
fn registries() -> Result<impl Iterator<Item = PathBuf>> {
    let home = env::var_os("CARGO_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(env::home_dir()?.join(".cargo")));
    let folder = home.context("set CARGO_HOME")?.join("registry/src");
    Ok(fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()))
}

/// bpf-linker on rustc's own LLVM, so that the two always agree.
fn linker(sysroot: &Path, version: &str) -> PathBuf {
    tools::installed(&format!("bpf-linker-{LINKER_VERSION}-{version}"), |folder| {
        let libraries = sysroot.join("lib");
        let flags = [
            format!("-L{}", libraries.display()),
            format!("-Clink-arg=-lLLVM-22-rust-{version}-stable"),
            format!("-Clink-arg=-Wl,-rpath,{}", libraries.display()),
        ];
        let mut install = cargo(&["install", "bpf-linker", "--version", LINKER_VERSION]);
        install.args(["--locked", "--debug", "--no-default-features"]);
        install.args(["--features", "llvm-22,no-llvm-linking", "--root"]).arg(folder);
        stdout_of(install.env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f")));
    })
}
