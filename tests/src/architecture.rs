//! The processors that phaseprof runs on, and how an x86-64 host builds for each.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::process::stdout_of;
use crate::{tools, workload};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Architecture {
    #[default]
    Amd64,
    Arm64,
}

impl std::str::FromStr for Architecture {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let is_meant = |it: &Self| name == it.debian() || name == it.kernel();
        Self::ALL.into_iter().find(is_meant).ok_or("give amd64 or arm64")
    }
}

impl Architecture {
    pub const ALL: [Self; 2] = [Self::Amd64, Self::Arm64];

    /// Its name in Debian, in Go, and in container images.
    pub fn debian(self) -> &'static str {
        ["amd64", "arm64"][self as usize]
    }

    /// Its name in the kernel, and in compilers.
    pub fn kernel(self) -> &'static str {
        ["x86_64", "aarch64"][self as usize]
    }

    /// The name of a program such as `gcc`, which is installed if it is missing.
    pub fn tool(self, name: &str) -> String {
        if self == Self::Amd64 {
            return name.into();
        }
        tools::apt(&["g++-aarch64-linux-gnu", "libc6-dev-arm64-cross"]);
        format!("aarch64-linux-gnu-{name}")
    }

    /// The folder of Debian's C library.
    pub fn libraries(self) -> PathBuf {
        let path = stdout_of(Command::new(self.tool("gcc")).arg("-print-file-name=libc.so.6"));
        Path::new(path.trim()).parent().expect("a folder").canonicalize().expect("the folder")
    }

    /// Compiles C or C++ as distributions do: optimized, and with no frame pointers.
    pub fn compile(self, name: &str, output: &Path, flags: &[&str]) -> PathBuf {
        let mut compiler =
            Command::new(self.tool(if name.ends_with(".cpp") { "g++" } else { "gcc" }));
        compiler.args(["-O2", "-fomit-frame-pointer", "-pthread", "-Wall", "-Wextra", "-Werror"]);
        compiler.arg("-I").arg(workload::source("")).arg(workload::source(name)).args(flags);
        stdout_of(compiler.arg("-o").arg(output));
        output.to_owned()
    }
}
