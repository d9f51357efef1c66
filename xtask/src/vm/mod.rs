//! Boots Debian's kernels in QEMU, for the checks that need another kernel or a host's settings changed.

mod checks;
mod guest;
mod kernel;

use std::panic::catch_unwind;

use anyhow::{Result, ensure};
use profiler_tests::build_folder;

use crate::shell::{self, cargo};

#[derive(clap::Args)]
pub struct Args {
    /// Which kernels to boot
    #[arg(default_values = SERIES)]
    series: Vec<String>,
}

const SERIES: [&str; 2] = ["6.1", "6.12"];

pub fn run(args: &Args) -> Result<()> {
    shell::require_root("vm")?;
    shell::run(&mut cargo(&["build", "--workspace", "--locked"]))?;
    let mut failed = Vec::new();
    for series in &args.series {
        let kernel = kernel::Kernel::fetch(series)?;
        println!("\n== Linux {}", kernel.release);
        let folder = build_folder().join("vm").join(series);
        let _ = std::fs::remove_dir_all(&folder);
        let results = guest::run(&kernel, &folder)?;
        for (name, check) in checks::ALL {
            let has_passed = catch_unwind(|| check(&results)).is_ok();
            println!("{} {name}", if has_passed { "ok  " } else { "FAIL" });
            failed.extend((!has_passed).then(|| format!("{name} on {series}")));
        }
        if !failed.is_empty() {
            eprintln!("the guest's log and recordings are in {}", results.display());
        }
    }
    ensure!(failed.is_empty(), "failed: {}", failed.join("; "));
    Ok(())
}
