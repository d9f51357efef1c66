//! The files of a guest for x86-64: a bare Debian 11, our package, and the programs that are profiled.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use profiler_tests::architecture::Architecture;
use profiler_tests::process::stdout_of;
use profiler_tests::servers::Nginx;
use profiler_tests::{build_folder, sdk, tools, workload};

use super::kernel::MIRROR;
use crate::package::{Format, Tree, portable};
use crate::shell;

/// Each guest unpacks all that is left, under emulation.
const UNUSED: &str = "phaseprof.deb dev/* var/cache var/lib/apt var/lib/dpkg usr/share usr/lib/apt \
                      usr/lib/*/gconv usr/lib/*/perl-base usr/lib/*/libapt* usr/bin/perl*";

#[rustfmt::skip]
const PROGRAMS: [&str; 8] = [
    "steps", "kernels", "as_kernel", "scheduling", "record/annotated",
    "memory/compacted", "memory/merged", "memory/known",
];

/// Gives an initial RAM disk. `package` is a `.deb`; without one, it is made from the last build.
pub fn build(folder: &Path, package: Option<&Path>) -> Result<PathBuf> {
    tools::apt(&["qemu-system-x86", "cpio", "debootstrap", "xz-utils"]);
    let root = folder.join("root");
    shell::run(Command::new("cp").arg("-a").arg(debian_11()).arg(&root))?;
    let package = match package {
        Some(package) => package.to_owned(),
        None => Tree::of(Architecture::Amd64, &build_folder(), folder)?.pack(Format::Deb)?,
    };
    fs::copy(package, root.join("phaseprof.deb"))?;
    stdout_of(Command::new("chroot").arg(&root).args(["dpkg", "--install", "phaseprof.deb"]));
    add_programs(
        Architecture::Amd64,
        &build_folder(),
        &root,
        &portable::c_flags(Architecture::Amd64),
    )?;
    add_nginx(&root.join("opt"))?;
    let pack = format!("rm -rf {UNUSED} && find . | cpio --quiet -o -H newc > ../initrd");
    shell::run(Command::new("sh").current_dir(&root).args(["-c", &pack]))?;
    fs::remove_dir_all(root)?;
    Ok(folder.join("initrd"))
}

/// Only its essential packages, busybox for the guest's script, and Python.
fn debian_11() -> PathBuf {
    tools::installed("debian-11-python", |folder| {
        let bootstrap = ["--variant=minbase", "--include=busybox,python3-minimal", "bullseye"];
        stdout_of(Command::new("debootstrap").args(bootstrap).arg(folder).arg(MIRROR));
    })
}

/// `built` has the library.
pub fn add_programs(
    architecture: Architecture,
    built: &Path,
    root: &Path,
    flags: &[String],
) -> Result<()> {
    let (include, library) =
        (format!("-I{}/include", sdk::folder().display()), built.join("libphaseprof.a"));
    let (bin, library) = (root.join("usr/local/bin"), library.to_string_lossy());
    let flags =
        Vec::from_iter(flags.iter().map(String::as_str).chain([&include, &*library, "-ldl"]));
    fs::create_dir_all(&bin)?;
    for source in PROGRAMS {
        architecture.compile(
            &format!("{source}.c"),
            &bin.join(source.rsplit('/').next().unwrap_or(source)),
            &flags,
        );
    }
    fs::copy(workload::source("stacks/chain.py"), root.join("opt/chain.py"))?;
    fs::write(root.join("init"), include_str!("init.sh"))?;
    shell::run(Command::new("chmod").arg("+x").arg(root.join("init")))
}

/// It looks for its own libraries in `../lib`.
fn add_nginx(opt: &Path) -> Result<()> {
    let nginx = Nginx::create(opt);
    let (sbin, lib) = (opt.join("nginx/sbin"), opt.join("nginx/lib"));
    fs::create_dir(&sbin)?;
    fs::create_dir(&lib)?;
    fs::copy(&nginx.executable, sbin.join("nginx"))?;
    fs::write(opt.join("nginx/url"), nginx.url("text"))?;
    for line in stdout_of(Command::new("ldd").arg(&nginx.executable)).lines() {
        if let [name, "=>", path, ..] = line.split_whitespace().collect::<Vec<_>>()[..]
            && Path::new(path).starts_with(tools::cache())
        {
            fs::copy(path, lib.join(name))?;
        }
    }
    Ok(())
}
