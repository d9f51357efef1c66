//! The files of a guest for arm64: a disk with Debian 13 and, in a folder, Debian 12; and a RAM disk
//! that adds our package and the programs that are profiled.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use profiler_tests::architecture::Architecture::Arm64;
use profiler_tests::process::stdout_of;
use profiler_tests::{jits, tools, workload};

use super::guest::Image;
use super::kernel::MIRROR;
use super::{cases, image};
use crate::package::{Format, Tree};
use crate::{cross, shell};

/// Its packages sign their return addresses.
const DEBIAN_13: &str = "base-files,dash,busybox-static,coreutils,util-linux,mount,sed,grep,tar,gzip,perl,\
    gdb,wrk,python3,postgresql,nodejs,openjdk-21-jre-headless,openjdk-25-jre-headless,libboost-context-dev";
const DEBIAN_12: &str = "coreutils,perl,ruby,php8.2-cli,openjdk-17-jre-headless";
const FIRST_PROCESS: &str = "#!/busybox sh
/busybox mkdir -p /dev /disk
/busybox mount -t devtmpfs none /dev
for module in /boot/*.ko; do /busybox insmod $module; done
until /busybox mount -t ext4 /dev/vda /disk; do /busybox sleep 1; done
/busybox cp -a /added/. /brd.ko /disk
exec /busybox switch_root /disk /init
";

pub fn build(folder: &Path, package: Option<&Path>) -> Result<Image> {
    tools::apt(&["qemu-system-arm", "cpio", "mmdebstrap", "e2fsprogs", "xz-utils"]);
    let (system, built) = (system(), cross::build(cross::LIBRARY, false)?);
    let (root, added) = (folder.join("root"), folder.join("root/added"));
    let opt = added.join("opt");
    fs::create_dir_all(&opt)?;
    let package = match package {
        Some(package) => package.to_owned(),
        None => {
            Tree::of(Arm64, &cross::build(cross::PROGRAM, false)?, folder)?.pack(Format::Deb)?
        }
    };
    shell::run(Command::new("dpkg").arg("-x").arg(package).arg(&added))?;
    image::add_programs(Arm64, &built, &added, &[])?;
    cases::build(&opt.join("cases"), &system)?;
    add_runtimes_programs(&opt)?;
    fs::write(opt.join("system.sh"), include_str!("system.sh"))?;
    fs::copy(system.join("busybox"), root.join("busybox"))?;
    fs::write(root.join("init"), FIRST_PROCESS)?;
    let pack = "chmod +x init && find . | cpio --quiet -o -H newc > ../initrd";
    shell::run(Command::new("sh").current_dir(&root).args(["-c", pack]))?;
    // The programs stay, for `symbolize`.
    fs::rename(opt.join("cases"), folder.join("cases"))?;
    fs::remove_dir_all(root)?;
    Ok(Image { initrd: folder.join("initrd"), disk: Some(system.join("disk")) })
}

/// A folder with `disk`, and copies of the files in it that the host needs. No package's script is run.
fn system() -> PathBuf {
    tools::installed("debian-arm64-1", |folder| {
        fs::create_dir_all(folder).expect("a folder");
        for (suite, packages, root) in
            [("trixie", DEBIAN_13, "root"), ("bookworm", DEBIAN_12, "root/bookworm")]
        {
            let mut extract = Command::new("mmdebstrap");
            extract.args([
                "--variant=extract",
                "--mode=root",
                "--arch=arm64",
                "--include",
                packages,
                suite,
            ]);
            stdout_of(extract.arg(folder.join(root)).arg(MIRROR));
        }
        let finish = "printf 'root:x:0:0::/:/bin/sh\\nnobody:x:65534:65534::/tmp:/bin/sh\\n' > root/etc/passwd
            echo 127.0.0.1 localhost > root/etc/hosts
            cp root/usr/bin/busybox root/usr/lib/*/libboost_context.a .
            mkdir include; mv root/usr/include/boost include; rm -r root/usr/share/doc
            /usr/sbin/mke2fs -qt ext4 -d root disk 3G; rm -r root";
        stdout_of(Command::new("sh").current_dir(folder).args(["-ec", finish]));
    })
}

fn add_runtimes_programs(opt: &Path) -> Result<()> {
    shell::run(Command::new("cp").arg("-r").arg(workload::source("")).arg(opt.join("workloads")))?;
    let (java, oldest) = (opt.join("java"), jits::JAVAS[0]);
    fs::create_dir(&java)?;
    for class in ["Chains", "Server"] {
        jits::java(oldest, class, &java);
    }
    let include = format!("-I{}", jits::jdk(oldest).join("include").display());
    let flags = ["-shared", "-fPIC", &include, &format!("{include}/linux")];
    Arm64.compile("jvm/chains.c", &java.join("libchains.so"), &flags);
    Arm64.compile("node/add_on.c", &opt.join("add_on.node"), &flags);
    Ok(())
}
