//! Runs libFuzzer on the functions of `profiler::fuzz`, with overflow checks on.
//!
//! What it learns stays in `target/fuzz`, for the next run. So does an input that fails.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt as _;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};
use profiler_proto::example::{BatchBuilder, service, service_in};
use profiler_tests::process::stdout_of;
use profiler_tests::{go, recording, tools, workload, workspace};
use prost::Message as _;

use crate::shell::{self, cargo};

const TARGETS: [&str; 8] =
    ["batches", "spool", "region", "unwind-tables", "perf-map", "jitdump", "runtimes", "symbols"];
const LIBFUZZER: &str = "/usr/lib/llvm-14/lib/libFuzzer.a";

#[derive(clap::Args)]
pub struct Args {
    #[arg(default_values = TARGETS, value_parser = TARGETS)]
    targets: Vec<String>,
    /// For each
    #[arg(long, default_value = "10m", value_parser = humantime::parse_duration)]
    time: Duration,
}

pub fn run(args: &Args) -> Result<()> {
    tools::apt(&["libfuzzer-14-dev"]);
    let folder = workspace().join("target/fuzz");
    fs::create_dir_all(&folder)?;
    let (fuzzer, go_program) = (build(&folder)?, folder.join("go-program"));
    if !go_program.exists() {
        stdout_of(go::build("stacks/go").args(["-ldflags=-s -w", "-o"]).arg(&go_program));
    }
    let mut failed = Vec::new();
    for target in &args.targets {
        let corpus = folder.join(target);
        fs::create_dir_all(&corpus)?;
        sow(target, &corpus)?;
        let mut fuzz = Command::new(&fuzzer);
        fuzz.env("FUZZ_TARGET", target).env("FUZZ_GO_PROGRAM", &go_program).arg(&corpus);
        fuzz.arg(format!("-max_total_time={}", args.time.as_secs()));
        fuzz.arg(format!("-artifact_prefix={}-", corpus.display()));
        fuzz.args(["-timeout=10", "-rss_limit_mb=1024", "-print_final_stats=1", "-verbosity=0"]);
        fuzz.arg("-print_funcs=0");
        println!("== {target}");
        failed.extend((!fuzz.status()?.success()).then_some(target));
    }
    ensure!(failed.is_empty(), "{failed:?} failed: mend the fault, and make its input a test");
    Ok(())
}

/// Only our own parsers are instrumented, so the dependencies are those of the usual build.
fn build(folder: &Path) -> Result<PathBuf> {
    let coverage = ["level=4", "inline-8bit-counters", "pc-table", "trace-compares"];
    let coverage = coverage.map(|flag| format!("-Cllvm-args=-sanitizer-coverage-{flag}")).join(" ");
    let wrapper = folder.join("rustc");
    let script = format!(
        r#"#!/bin/sh
        case "$3" in
        profiler|profiler_common|profiler_proto|profiler_report)
            exec "$@" -Cpasses=sancov-module {coverage};;
        fuzz) exec "$@" -Clink-arg={LIBFUZZER} -Clink-arg=-lstdc++ -Clink-arg=-lm -Clink-arg=-lc;;
        *) exec "$@";;
        esac"#
    );
    fs::write(&wrapper, script)?;
    fs::set_permissions(&wrapper, Permissions::from_mode(0o755))?;
    let mut build = cargo(&["build", "--workspace", "--example=fuzz", "--features=profiler/fuzz"]);
    shell::run(build.env("RUSTC_WORKSPACE_WRAPPER", wrapper))?;
    Ok(workspace().join("target/debug/examples/fuzz"))
}

/// Gives the fuzzer sound inputs to start from.
fn sow(target: &str, corpus: &Path) -> Result<()> {
    let seeds: Vec<Vec<u8>> = match target {
        "batches" => {
            let batches = [service(0), service_in(BatchBuilder::new(0).ordered(true))];
            recording::write(corpus.join("file"), &batches);
            batches.map(|batch| batch.encode_to_vec()).into()
        }
        "spool" => {
            let names = "1.version\n000000000002-1-5-0.pb/x\n7-1.place\n\
                         000000000001-1-9-2-3.spool_trimmed\n000000000003-2-4-0-4.spool_unwritten";
            vec![names.into()]
        }
        "perf-map" => {
            vec![b"1000 20 first\n0x1010 8 inner one\n1000 20 second\n2000 1 last".into()]
        }
        "jitdump" => {
            let table = [2 | 56 << 32, 1, 0x100, 1, 0x100, 7, 0x61];
            let load = [64 << 32, 1, 0, 0x100, 0x100, 4, 1, 0x66];
            let words =
                table.into_iter().chain(load).chain([1 | 64 << 32, 2, 0, 9, 0x100, 9, 4, 1]);
            vec![words.flat_map(u64::to_le_bytes).collect()]
        }
        "runtimes" => {
            let flags =
                ["-shared", "-fPIC", "-nostdlib", "-Wl,-z,noseparate-code,-z,max-page-size=16"];
            workload::compile("python/pretender.c", &corpus.join("elf"), &flags);
            // Every word of these heaps leads to another, and the one at 8 is the thread's id.
            let heap =
                |tag: u64| [tag].into_iter().chain([8; 127]).flat_map(u64::to_le_bytes).collect();
            let jit =
                |(letter, word): (u8, u64)| [vec![letter], word.to_le_bytes().repeat(128)].concat();
            let jits = [(b'J', 0x108), (b'J', 0), (b'V', 9), (b'V', 9 << 32)].map(jit);
            [9, 10, 11, 12, 13, 14, 0x8d, 0x8e, 0x531, 0x534, 0x540, 0x402, 0x405, 0x724, 0x72c]
                .map(heap)
                .into_iter()
                .chain(jits)
                .collect()
        }
        "symbols" => {
            let seeds =
                ["_ZZ1fIJRicEEvDpOT_ENKUlTyT_E_clIPFPA4_icEEEDaS_", "_Z1fIXtl1ALi3EEQrqXfp_EEvv"];
            seeds.map(Vec::from).into()
        }
        "unwind-tables" => {
            let small =
                "-shared -fPIC -nostdlib -Wl,-z,noseparate-code,-z,max-page-size=16,-z,norelro";
            let kinds = [
                "-g0",
                "-g",
                "-gz -g",
                "-g -fno-asynchronous-unwind-tables",
                "-Wl,--no-eh-frame-hdr",
            ];
            for (number, kind) in kinds.iter().enumerate() {
                let flags: Vec<_> = small.split(' ').chain(kind.split(' ')).collect();
                workload::compile("stacks/inlined.c", &corpus.join(format!("elf{number}")), &flags);
            }
            vec![vec![0; 12]]
        }
        _ => vec![vec![8; 120]],
    };
    for (number, seed) in seeds.iter().enumerate() {
        fs::write(corpus.join(format!("seed{number}")), seed)?;
    }
    Ok(())
}
