//! Makes the packages from `packaging/` and a built program.

pub mod image;
pub mod portable;
mod tree;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context as _, Result};
use profiler_tests::architecture::Architecture;
use profiler_tests::process::stdout_of;
use profiler_tests::{build_folder, sdk, tools, workspace};

use crate::cross;
use crate::shell::{self, cargo};

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(clap::Args)]
pub struct Args {
    /// Package what was last built with this task's own profile, and do not compress it
    #[arg(long)]
    no_build: bool,
    /// For which processor: amd64 or arm64
    #[arg(long, default_value = "amd64")]
    arch: Architecture,
    /// Which packages to make
    #[arg(long, value_delimiter = ',', default_value = "deb,rpm,tar,oci,wheel,library")]
    format: Vec<Format>,
    /// Where to put them [default: target/debian]
    #[arg(short, long, value_name = "FOLDER")]
    output: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Deb,
    Rpm,
    Tar,
    /// A container image
    Oci,
    /// The library for Python
    Wheel,
    /// The library for C and C++
    Library,
}

pub fn run(args: &Args) -> Result<()> {
    let mut built = build_folder();
    if args.arch == Architecture::Arm64 {
        cross::build(cross::PROGRAM, !args.no_build)?;
        built = cross::build(cross::LIBRARY, !args.no_build)?;
    } else if !args.no_build {
        shell::run(&mut cargo(&["build", "--release", "--locked", "--lib"]))?;
        built.set_file_name("release");
    }
    let output = args.output.clone().unwrap_or_else(|| build_folder().with_file_name("debian"));
    let tree = Tree::of(args.arch, &built, &output)?;
    for format in &args.format {
        println!("{}", tree.pack(*format)?.display());
    }
    Ok(())
}

/// The files of a package, as they are installed.
pub struct Tree {
    root: tempfile::TempDir,
    architecture: Architecture,
    built: PathBuf,
    output: PathBuf,
    is_release: bool,
}

impl Tree {
    /// `built` is the folder of one of cargo's profiles.
    pub fn of(architecture: Architecture, built: &Path, output: &Path) -> Result<Self> {
        fs::create_dir_all(output)?;
        let output = output.canonicalize()?;
        let root = tempfile::tempdir_in(&output)?;
        let program = root.path().join(tree::PROGRAM);
        match architecture {
            Architecture::Amd64 => portable::link(built, tree::with_folder(&program)?)?,
            Architecture::Arm64 => tree::copy(&built.join("phaseprof"), &program, 0o755)?,
        }
        tree::fill(root.path(), architecture)?;
        Ok(Self {
            root,
            architecture,
            built: built.into(),
            output,
            is_release: built.ends_with("release"),
        })
    }

    pub fn pack(&self, format: Format) -> Result<PathBuf> {
        match format {
            Format::Deb => self.deb(),
            Format::Rpm => self.rpm(),
            Format::Tar => self.tar(),
            Format::Oci => self.oci(),
            Format::Wheel => self.wheel(),
            Format::Library => self.library(),
        }
    }

    fn deb(&self) -> Result<PathBuf> {
        let (root, sources) = (self.root.path(), workspace().join("packaging/debian"));
        let usage = stdout_of(Command::new("du").args(["-sk", "--apparent-size"]).arg(root));
        let size = usage.split_whitespace().next().context("du printed nothing")?;
        let control = root.join("DEBIAN");
        for script in ["postinst", "prerm", "postrm"] {
            tree::copy(&sources.join(script), &control.join(script), 0o755)?;
        }
        let (fixed, glibc) = (fs::read_to_string(sources.join("control"))?, tools::OLD_GLIBC);
        let architecture = self.architecture.debian();
        let fields = format!(
            "{fixed}Architecture: {architecture}\nVersion: {VERSION}\nDepends: libc6 (>= {glibc}), libgcc-s1 | libgcc1\n\
             Installed-Size: {size}\n"
        );
        fs::write(control.join("control"), fields)?;
        let (config, aside) = (root.join(tree::CONFIG), tempfile::tempdir_in(&self.output)?);
        fs::rename(&config, aside.path().join("config"))?;
        shell::run(Command::new("chmod").args(["-R", "u=rwX,go=rX"]).arg(&control))?;

        let package = self.output.join(format!("phaseprof_{VERSION}_{architecture}.deb"));
        let build =
            ["--root-owner-group", if self.is_release { "-Zxz" } else { "-Znone" }, "--build"];
        stdout_of(Command::new("dpkg-deb").args(build).arg(root).arg(&package));
        fs::remove_dir_all(control)?;
        fs::rename(aside.path().join("config"), config)?;
        Ok(package)
    }

    fn rpm(&self) -> Result<PathBuf> {
        tools::apt(&["rpm"]);
        let architecture = self.architecture.kernel();
        let (work, name) =
            (tempfile::tempdir()?, format!("phaseprof-{VERSION}-1.{architecture}.rpm"));
        let mut build = Command::new("rpmbuild");
        build.args(["--target", architecture]);
        for definition in [
            format!("_topdir {}", work.path().display()),
            format!("_dbpath {}", work.path().display()),
            format!("_rpmdir {}", self.output.display()),
            format!("_build_name_fmt {name}"),
            format!("_binary_payload {}", if self.is_release { "w6.xzdio" } else { "w0.gzdio" }),
            format!("phaseprof_version {VERSION}"),
            format!("phaseprof_tree {}", self.root.path().display()),
        ] {
            build.args(["--define", &definition]);
        }
        stdout_of(build.arg("-bb").arg(workspace().join("packaging/phaseprof.spec")));
        Ok(self.output.join(name))
    }

    fn wheel(&self) -> Result<PathBuf> {
        let mut flags = Vec::from_iter(self.is_release.then(|| "--release".to_owned()));
        let mut maturin = sdk::python_tool("maturin");
        if self.architecture == Architecture::Arm64 {
            cross::prepare(&mut maturin)?;
            flags.extend(cross::FLAGS.map(String::from));
        }
        flags.extend([
            format!("--compatibility=manylinux_{}", tools::OLD_GLIBC.replace('.', "_")),
            "--".into(),
        ]);
        flags.extend(
            portable::c_flags(self.architecture).iter().map(|flag| format!("-Clink-arg={flag}")),
        );
        let work = tempfile::tempdir_in(&self.output)?;
        let built = sdk::build_wheel_with(maturin, work.path(), &flags);
        let wheel = self.output.join(built.file_name().context("the wheel has no name")?);
        fs::rename(built, &wheel)?;
        Ok(wheel)
    }

    fn gzip_flags(&self) -> &'static str {
        if self.is_release { "-9n" } else { "-1n" }
    }

    fn oci(&self) -> Result<PathBuf> {
        let archive =
            self.output.join(format!("phaseprof-{VERSION}-{}.oci.tar", self.architecture.debian()));
        self.image(&format!("docker.io/library/phaseprof:{VERSION}"), &archive)?;
        Ok(archive)
    }

    pub fn image(&self, name: &str, archive: &Path) -> Result<()> {
        let root = tempfile::tempdir_in(&self.output)?;
        image::fill(root.path(), self.root.path(), self.architecture)?;
        image::pack(
            (root.path(), self.architecture),
            name,
            &["/usr/bin/phaseprof"],
            self.gzip_flags(),
            archive,
        )
    }

    fn tar(&self) -> Result<PathBuf> {
        self.archive("phaseprof", self.root.path())
    }

    fn library(&self) -> Result<PathBuf> {
        let root = tempfile::tempdir_in(&self.output)?;
        tools::apt(&["make"]);
        let mut make = Command::new("make");
        make.current_dir(sdk::folder()).arg("install").env("BUILD", &self.built);
        stdout_of(make.env("DESTDIR", root.path()).env("PREFIX", "/usr/local"));
        shell::run(Command::new("chmod").args(["-R", "u=rwX,go=rX"]).arg(root.path()))?;
        self.archive("libphaseprof", root.path())
    }

    fn archive(&self, name: &str, root: &Path) -> Result<PathBuf> {
        let name = format!("{name}-{VERSION}-{}", self.architecture.kernel());
        let package = self.output.join(format!("{name}.tar.gz"));
        let mut tar = Command::new("tar");
        tar.args([
            "--owner=root",
            "--group=root",
            "--sort=name",
            "--transform",
            &format!("s,^\\.,{name},"),
        ]);
        tar.args(["-I", &format!("gzip {}", self.gzip_flags()), "-cf"]).arg(&package);
        shell::run(tar.arg("-C").arg(root).arg("."))?;
        Ok(package)
    }
}
