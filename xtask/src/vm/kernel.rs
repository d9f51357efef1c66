//! Debian's kernels, of every suite, unpacked and not installed.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use profiler_tests::architecture::Architecture;
use profiler_tests::process::stdout_of;
use profiler_tests::tools;

use crate::shell;

pub const MIRROR: &str = "http://deb.debian.org/debian";
const SUITES: [&str; 6] =
    ["bullseye", "bookworm", "bookworm-backports", "trixie", "trixie-backports", "sid"];
const SECURITY_SUITES: [&str; 3] = ["bullseye-security", "bookworm-security", "trixie-security"];
/// Its module depends on no other.
pub const RAM_DISK: &str = "brd";
/// After a release, it chooses the build with pages of 16 KiB, which only arm64 has.
const LARGE_PAGES: &str = "-16k";
/// An arm64 guest has its files on a disk. This keeps what it needs for that, in order, in `boot`.
const KEEP_DISK_MODULES: &str = "
    [ -e all/lib ] || ln -s usr/lib all/lib
    release=$(ls all/lib/modules); depmod -b all $release; mkdir boot; count=10
    for module in $(modprobe -d all -S $release -a --show-depends virtio_mmio virtio_blk crc32c ext4 |
                    awk '$1 == \"insmod\" && !seen[$2]++ { print $2 }'); do
        count=$((count + 1)); xz -dcf $module > boot/$count.ko
    done";
const LISTS_LAST: Duration = Duration::from_secs(24 * 3600);

/// An apt state of our own, which leaves the host's as it is.
pub struct Catalogue {
    pub architecture: Architecture,
    folder: PathBuf,
    /// Oldest first, such as `6.1.0-47` and `6.12.94+deb13`.
    pub releases: Vec<String>,
}

pub struct Kernel {
    folder: PathBuf,
}

impl Catalogue {
    pub fn read(architecture: Architecture) -> Result<Self> {
        let folder = tools::cache().join(format!("kernel-lists-{}", architecture.debian()));
        let mut catalogue = Self { architecture, folder, releases: Vec::new() };
        let (folder, stamp) = (&catalogue.folder, catalogue.folder.join("updated"));
        let age =
            fs::metadata(&stamp).and_then(|it| it.modified()).ok().and_then(|it| it.elapsed().ok());
        if age.is_none_or(|age| age > LISTS_LAST) {
            fs::create_dir_all(folder.join("lists/partial"))?;
            let options = "[target=Packages check-valid-until=no \
                           signed-by=/usr/share/keyrings/debian-archive-keyring.gpg]";
            let line =
                |archive: &str, suite| format!("deb {options} {MIRROR}{archive} {suite} main\n");
            let security = SECURITY_SUITES.map(|suite| line("-security", suite)).concat();
            fs::write(
                folder.join("sources.list"),
                SUITES.map(|it| line("", it)).concat() + &security,
            )?;
            shell::run(catalogue.apt("apt-get").args(["-qq", "update"]))?;
            fs::write(stamp, "")?;
        }
        let packages = stdout_of(catalogue.apt("apt-cache").args(["pkgnames", "linux-image-"]));
        let flavour = format!("-cloud-{}", architecture.debian());
        let releases = packages
            .lines()
            .filter_map(|it| it.strip_prefix("linux-image-")?.strip_suffix(&flavour));
        // A name without a patch level stands for another package.
        catalogue.releases =
            releases.filter(|it| numbers(it).len() > 2).map(str::to_owned).collect();
        catalogue.releases.sort_by_key(|release| (numbers(release), release.clone()));
        Ok(catalogue)
    }

    /// `wanted` is a release, a series such as `6.12` for its newest, or `newest`.
    pub fn find(&self, wanted: &str) -> Result<String> {
        if let Some(usual) = wanted.strip_suffix(LARGE_PAGES) {
            return Ok(self.find(usual)? + LARGE_PAGES);
        }
        let is_it = |it: &&String| wanted == "newest" || *it == wanted || series_of(it) == wanted;
        let found = self.releases.iter().rfind(is_it).cloned();
        found.with_context(|| {
            format!("Debian has no Linux {wanted}: choose from {}", self.releases.join(" "))
        })
    }

    pub fn fetch(&self, release: &str) -> Result<Kernel> {
        self.fetch_with(release, &[RAM_DISK])
    }

    /// Keeps only the image and these modules.
    pub fn fetch_with(&self, release: &str, kept: &[&str]) -> Result<Kernel> {
        let architecture = self.architecture.debian();
        let build = match release.strip_suffix(LARGE_PAGES) {
            Some(usual) => format!("{usual}-{architecture}{LARGE_PAGES}"),
            None => format!("{release}-cloud-{architecture}"),
        };
        let has_disk = self.architecture == Architecture::Arm64;
        tools::apt(if has_disk { &["kmod"] } else { &[] });
        let folder = tools::installed(&format!("linux-{build}-{}", kept.join("-")), |folder| {
            fs::create_dir_all(folder).expect("a folder");
            // From Linux 6.18 on, Debian splits the package.
            let [binary, modules, whole] =
                ["binary", "modules", "image"].map(|it| format!("linux-{it}-{build}"));
            let is_split = !stdout_of(self.apt("apt-cache").args(["pkgnames", &binary])).is_empty();
            let packages = if is_split { vec![binary, modules] } else { vec![whole] };
            stdout_of(
                self.apt("apt-get").current_dir(folder).args(["-qq", "download"]).args(packages),
            );
            let for_disk = if has_disk { KEEP_DISK_MODULES } else { "" };
            let keep_few_files = format!(
                "set -e; PATH=$PATH:/usr/sbin; for deb in *.deb; do dpkg -x $deb all; done
                mv $(find all -type f -name 'vmlinuz*') vmlinuz
                for name; do xz -dcf $(find all -name $name.ko'*') > $name.ko; done
                {for_disk}
                rm -r all *.deb"
            );
            stdout_of(
                Command::new("sh")
                    .current_dir(folder)
                    .args(["-c", &keep_few_files, "sh"])
                    .args(kept),
            );
        });
        ensure!(folder.join("vmlinuz").exists(), "Linux {release} has no image");
        Ok(Kernel { folder })
    }

    fn apt(&self, program: &str) -> Command {
        let (mut command, folder) = (Command::new(program), self.folder.display());
        for option in [
            format!("Dir::Etc::SourceList={folder}/sources.list"),
            "Dir::Etc::SourceParts=-".into(),
            format!("Dir::State::Lists={folder}/lists"),
            "Dir::State::Status=/dev/null".into(),
            format!("Dir::Cache={folder}"),
            // Some images turn this cache off, and each call would then read every list.
            "Dir::Cache::pkgcache=packages.bin".into(),
            "APT::Sandbox::User=root".into(),
            format!("APT::Architecture={}", self.architecture.debian()),
            format!("APT::Architectures={}", self.architecture.debian()),
        ] {
            command.args(["-o", &option]);
        }
        command
    }
}

impl Kernel {
    pub fn image(&self) -> PathBuf {
        self.folder.join("vmlinuz")
    }

    pub fn disk_modules(&self) -> PathBuf {
        self.folder.join("boot")
    }

    pub fn module(&self, name: &str) -> PathBuf {
        self.folder.join(format!("{name}.ko"))
    }
}

pub fn numbers(release: &str) -> Vec<u32> {
    release.split(|it: char| !it.is_ascii_digit()).flat_map(str::parse).collect()
}

/// Such as `6.12`.
pub fn series_of(release: &str) -> String {
    release.split('.').take(2).collect::<Vec<_>>().join(".")
}
