//! Boots Debian's kernels in QEMU, for the checks that need another kernel or a host's settings changed.

mod arm64;
mod cases;
mod checks;
mod guest;
mod image;
mod kernel;
mod kubelet;

use std::panic::catch_unwind;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Instant;
use std::{fs, thread};

use anyhow::{Result, ensure};
use profiler_tests::architecture::Architecture;
use profiler_tests::build_folder;

use self::checks::{Results, Suite};
use self::guest::Image;
use self::kernel::{Catalogue, series_of};
use crate::shell::{self, cargo};

/// The oldest series, a 6.1 whose verifier is still strict, the next long-term series, and the newest.
const IN_CI: [&str; 4] = ["5.10", "6.1.0-47", "6.12", "newest"];
/// Its verifier logs a warning at some sound programs, which stops a host that has `panic_on_warn`.
const ONLY_LOADED: (&str, &[Suite]) = ("6.18", &[Suite::Load]);
/// All suites take a quarter of an hour on one kernel, so some are spread. Mirrors list later builds of 5.10
/// that they do not have.
const FOR_ARM64: [(&str, &[Suite]); 4] = {
    use Suite::*;
    [
        ("6.12-16k", &[Load, Programs, Stacks, Jits, Scripts, Fleet]),
        ("5.10.0-32", &[Load, Programs, Stacks, Gdb, Servers]),
        ("6.1", &[Load, Programs, Stacks, Gdb, Servers, Host]),
        ("6.12", &[Load, Programs, Stacks, Gdb, Servers]),
    ]
};

#[derive(clap::Args, Default)]
pub struct Args {
    /// Which kernels to boot: releases, series, or `newest`; on arm64, `-16k` after one chooses large
    /// pages [default: a few]
    kernels: Vec<String>,
    /// The guests' processor: amd64 or arm64
    #[arg(long, default_value = "amd64")]
    arch: Architecture,
    /// Which checks to run [default: all that the processor has, on a kernel that is named]
    #[arg(long, value_delimiter = ',')]
    suites: Vec<Suite>,
    /// Features to do without, as `phaseprof doctor` names them
    #[arg(long, value_delimiter = ',')]
    without: Vec<String>,
    #[command(flatten)]
    subject: Subject,
}

#[derive(clap::Args)]
pub struct MatrixArgs {
    /// Boot every build of every series [default: every build of 6.1, and the newest of the others]
    #[arg(long)]
    all: bool,
    /// Run only this part
    #[arg(long, value_parser = ["kernels", "python", "runtimes", "kubelet", "arm64"])]
    only: Option<String>,
    /// Which checks to run
    #[arg(long, value_delimiter = ',', default_value = "load,programs")]
    suites: Vec<Suite>,
    #[command(flatten)]
    subject: Subject,
}

#[derive(clap::Args, Default)]
struct Subject {
    /// Check this package, and build nothing
    #[arg(long, value_name = "DEB")]
    package: Option<PathBuf>,
}

struct Boot {
    release: String,
    without: Vec<String>,
    suites: Vec<Suite>,
    /// A mirror may list a kernel that it no longer has.
    may_be_gone: bool,
}

pub fn run(args: &Args) -> Result<()> {
    shell::require_root("vm")?;
    let (catalogue, all) = (Catalogue::read(args.arch)?, Suite::all(args.arch));
    ensure!(
        args.suites.iter().all(|it| all.contains(it)),
        "{} has only {all:?}",
        args.arch.debian()
    );
    let boot = |(wanted, usual): (&str, &[Suite])| {
        let (release, without) = (catalogue.find(wanted)?, args.without.clone());
        let suites = if args.suites.is_empty() { usual } else { &args.suites }.into();
        Ok(Boot { release, without, suites, may_be_gone: false })
    };
    let named = args.kernels.iter().map(|it| (it.as_str(), &all[..]));
    let usual = match args.arch {
        Architecture::Amd64 => [&IN_CI.map(|it| (it, &all[..]))[..], &[ONLY_LOADED]].concat(),
        Architecture::Arm64 => FOR_ARM64.into(),
    };
    let usual = usual.into_iter().filter(|_| args.kernels.is_empty());
    let boots = named.chain(usual).map(boot).collect::<Result<_>>()?;
    boot_all(boots, &catalogue, &args.subject, ["vm", "vm-arm64"][args.arch as usize])
}

pub fn run_matrix(args: &MatrixArgs) -> Result<()> {
    shell::require_root("matrix")?;
    let runs = |part: &str| args.only.as_deref().is_none_or(|only| only == part);
    for suite in ["python", "runtimes"].into_iter().filter(|it| runs(it)) {
        crate::runtimes::test_all(suite)?;
    }
    if runs("kubelet") {
        kubelet::run()?;
    }
    if runs("arm64") {
        run(&Args { arch: Architecture::Arm64, ..Args::default() })?;
    }
    if runs("kernels") { boot_matrix(args) } else { Ok(()) }
}

/// Each feature forced off stands for vendors' kernels, which have some backported and lack others.
fn boot_matrix(args: &MatrixArgs) -> Result<()> {
    let catalogue = Catalogue::read(Architecture::Amd64)?;
    let boot = |release: &str, without: &[&str]| Boot {
        release: release.to_owned(),
        without: without.iter().map(|it| it.to_string()).collect(),
        suites: args.suites.clone(),
        may_be_gone: true,
    };
    let features = checks::FEATURES.map(|(name, _)| name);
    let strict = catalogue.find(IN_CI[1])?;
    let mut boots = Vec::from(features.map(|feature| boot(&strict, &[feature])));
    boots.push(boot(&catalogue.find("newest")?, &features));
    boots.push(boot(&catalogue.releases[0], &["lost_counts"]));
    for series in catalogue.releases.chunk_by(|one, next| series_of(one) == series_of(next)) {
        let is_whole = args.all || series_of(&series[0]) == "6.1";
        let chosen = if is_whole { series } else { &series[series.len() - 1..] };
        boots.extend(chosen.iter().map(|release| boot(release, &[])));
    }
    boot_all(boots, &catalogue, &args.subject, "matrix")
}

fn boot_all(boots: Vec<Boot>, catalogue: &Catalogue, subject: &Subject, task: &str) -> Result<()> {
    if subject.package.is_none() {
        shell::run(&mut cargo(&["build", "--workspace", "--locked"]))?;
    }
    let folder = build_folder().join(task);
    let _ = fs::remove_dir_all(&folder);
    fs::create_dir_all(&folder)?;
    let package = subject.package.as_deref();
    let image = match catalogue.architecture {
        Architecture::Amd64 => Image { initrd: image::build(&folder, package)?, disk: None },
        Architecture::Arm64 => arm64::build(&folder, package)?,
    };
    let (waiting, failed) = (Mutex::new(boots.iter()), Mutex::new(Vec::new()));
    let next = || waiting.lock().expect("no panic under the lock").next();
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| {
                while let Some(boot) = next() {
                    let (name, start) = (boot.name(), Instant::now());
                    let outcome =
                        boot.check(catalogue, &image, &folder.join(name.replace([' ', ','], "_")));
                    match outcome {
                        Ok(None) => {
                            println!("gone  {name}: not run, since it cannot be downloaded")
                        }
                        Ok(Some(count)) => {
                            println!("ok    {name}: {count} checks, {:.0?}", start.elapsed())
                        }
                        Err(error) => {
                            println!("FAIL  {name}: {error:#}");
                            failed.lock().expect("no panic under the lock").push(name);
                        }
                    }
                }
            });
        }
    });
    let failed = failed.into_inner()?;
    ensure!(
        failed.is_empty(),
        "failed on {}: the guests' logs and recordings are in {}",
        failed.join("; "),
        folder.display()
    );
    Ok(())
}

impl Boot {
    fn name(&self) -> String {
        match self.without.is_empty() {
            true => self.release.clone(),
            false => format!("{} without {}", self.release, self.without.join(",")),
        }
    }

    /// Gives how many checks passed, if all did, or `None` for a kernel that is gone.
    fn check(&self, catalogue: &Catalogue, image: &Image, folder: &Path) -> Result<Option<usize>> {
        let suites: Vec<_> = self.suites.iter().map(|suite| suite.name()).collect();
        let environment =
            format!("SUITES={} PHASEPROF_WITHOUT={}", suites.join(","), self.without.join(","));
        let Ok(kernel) = catch_unwind(|| catalogue.fetch(&self.release)) else {
            ensure!(self.may_be_gone, "it cannot be downloaded");
            return Ok(None);
        };
        let folder = guest::run(&kernel?, image, &environment, folder)?;
        let results = Results { folder, release: &self.release, without: &self.without };
        let checks: Vec<_> = self.suites.iter().flat_map(|suite| suite.checks()).collect();
        let failed = checks.iter().filter(|(_, check)| catch_unwind(|| check(&results)).is_err());
        let failed: Vec<_> = failed.map(|(name, _)| *name).collect();
        ensure!(failed.is_empty(), "{}\n{}", failed.join("; "), results.text("log"));
        Ok(Some(checks.len()))
    }
}
