use std::path::Path;
use std::process::{Command, Stdio};

use profiler_tests::callers::plain_java as plain;
use profiler_tests::jits::{self, JAVAS, is_whole, versions};
use profiler_tests::process::{Running, stdout_of, wait_for};
use profiler_tests::recording::{count, cpu_rows, report, share};
use profiler_tests::{phaseprof, workload};

use crate::{calls, check_callers, check_replaced, record};

const WORK: &str = "shop.Chains.work";

/// Code that is inlined has places only at calls, so `work` is not, and nothing is inlined into it.
pub fn chains(version: &str, folder: &Path) -> impl Fn(&str, &str) -> Command + use<> {
    let include = jits::jdk(version).join("include");
    let flags = [
        "-shared",
        "-fPIC",
        &format!("-I{}", include.display()),
        &format!("-I{}/linux", include.display()),
    ];
    workload::compile("jvm/chains.c", &folder.join("libchains.so"), &flags);
    let (java, library) = (
        jits::java(version, "Chains", folder),
        format!("-Djava.library.path={}", folder.display()),
    );
    move |flags, cases| {
        let mut command = Command::new(java.get_program());
        command.args(java.get_args()).args([
            &library,
            "-XX:CompileCommand=quiet",
            "-XX:CompileCommand=dontinline,shop.Chains::work",
            "-XX:CompileCommand=dontinline,shop.Chains::tell",
        ]);
        command.args(flags.split_whitespace()).arg("shop.Chains").args(cases.split(' '));
        command
    }
}

#[test]
fn stacks_are_the_vms_own_in_every_tier() {
    for version in versions(&JAVAS) {
        let folder = tempfile::tempdir().unwrap();
        let chains = chains(version, folder.path());
        for (flags, cases, inlines) in [
            ("-Xint -Dmillis=300", "plain streamed native", false),
            ("-XX:TieredStopAtLevel=1 -Dmillis=300", "plain dispatched streamed native", true),
            ("", "plain dispatched streamed deep thrown intrinsic deoptimized handle native", true),
        ] {
            let (what, recorded) =
                (format!("{version} {flags}"), record("--ordered", &chains(flags, cases)));
            let rows = check_callers(&what, &recorded, WORK, plain);
            assert_eq!(
                rows.iter().any(|row| row
                    .frames()
                    .iter()
                    .any(|it| it["runtime"] == "jvm" && it["inlined"] == true)),
                inlines,
                "{what}"
            );
            let native = rows.iter().rfind(|row| row.calls("call_back")).unwrap().functions();
            let at = |name: &str| native.iter().position(|it| *it == name).unwrap();
            assert!(
                [at("shop.Chains.outer"), at("call_back"), at("shop.Chains.viaNative")].is_sorted(),
                "{native:?}"
            );
        }
    }
}

#[test]
fn every_collector_keeps_stacks_and_names_and_has_its_own_thread_type() {
    for version in versions(&JAVAS) {
        let folder = tempfile::tempdir().unwrap();
        let (chains, config) = (chains(version, folder.path()), folder.path().join("types.toml"));
        std::fs::write(&config, "rule_sets = ['jvm']").unwrap();
        let has_virtual = *version != "17";
        let variant = match *version {
            "17" => "-XX:-UseCompressedOops -XX:-UseCompressedClassPointers",
            "21" => "-XX:+UseZGC -XX:+ZGenerational",
            _ => "-XX:+UseCompactObjectHeaders",
        };
        for flags in
            ["-XX:+UseG1GC", "-XX:+UseParallelGC", "-XX:+UseSerialGC", "-XX:+UseZGC", variant]
        {
            let command = chains(
                &format!("{flags} -Xmx256m -Dmillis=500"),
                if has_virtual { "allocating named virtual" } else { "allocating named" },
            );
            let (what, recorded) = (
                format!("{version} {flags}"),
                record(&format!("--ordered --config {}", config.display()), &command),
            );
            let rows = check_callers(&what, &recorded, WORK, plain);
            assert_eq!(
                rows.iter().any(|row| row.calls("java.lang.VirtualThread.runContinuation")),
                has_virtual,
                "{what}"
            );
            let named = Vec::from_iter(
                rows.into_iter().filter(|row| row.text("thread") == "checkout-worker"),
            );
            assert!(
                share(&named, |row| row.0["runtime_thread"] == "checkout-worker-für-€-17") > 0.9,
                "{what}"
            );

            let types = report(&recorded.path(), &["--by", "thread-type"])["groups"].to_string();
            assert!(types.contains("\"gc\"") && types.contains("\"compiler\""), "{what}: {types}");
            let is_java = |row: &&profiler_tests::recording::Row| !calls(row).is_empty();
            assert!(
                recorded.rows.iter().filter(is_java).all(|row| row.text("thread_type") == "other"),
                "{what}"
            );
        }
    }
}

#[test]
fn a_class_that_takes_anothers_place_has_its_own_name() {
    for version in versions(&JAVAS) {
        let folder = tempfile::tempdir().unwrap();
        for tier in ["-Xint", "-XX:TieredStopAtLevel=1"] {
            let mut java = jits::java(version, "Replaced", folder.path());
            check_replaced(
                version,
                &record(
                    "--ordered",
                    java.args([tier, "-XX:+UseSerialGC", "-Xmx32m", "shop.Replaced"]),
                ),
            );
        }
    }
}

#[test]
fn readers_hide_the_machinery_and_match_lambdas_and_waits_have_frames() {
    for version in versions(&JAVAS) {
        let folder = tempfile::tempdir().unwrap();
        let chains = chains(version, folder.path());
        let recorded = record("--off-cpu", &chains("", "streamed waiting"));
        let wait = recorded
            .rows
            .iter()
            .find(|row| row.text("kind") == "off_cpu" && row.calls("java.lang.Thread.sleep"))
            .unwrap();
        assert!(wait.calls("shop.Chains.measure") && is_whole(wait), "{:?}", wait.functions());

        let folded = recorded.read("export --format folded --frames code");
        assert!(
            folded
                .contains("shop.Chains.main_[j];shop.Chains.measure_[j];shop.Chains.streamed_[j];"),
            "{folded}"
        );
        assert!(
            !folded.lines().any(|line| line.contains("shop.") && line.contains("StubRoutines")),
            "{folded}"
        );
        let lambdas = recorded
            .rows
            .iter()
            .flat_map(|row| row.functions())
            .filter(|it| it.starts_with("shop.Chains$$"));
        assert!(
            lambdas.clone().count() > 0
                && lambdas.clone().all(|it| it.starts_with("shop.Chains$$Lambda."))
        );
        let sources = workload::source("jvm");
        assert!(
            recorded
                .read(&format!("report --source {WORK} --source-dir {}", sources.display()))
                .contains("x = x * 31")
        );

        let copied = record("--ordered --unwind copy", &chains("", "plain"));
        check_callers(version, &copied, WORK, plain);
        assert!(
            record("--runtimes off", &chains("-Dmillis=100", "plain"))
                .rows
                .iter()
                .all(|row| calls(row).is_empty())
        );
    }
}

#[test]
fn a_vm_that_runs_already_is_read_and_explained() {
    for version in versions(&JAVAS) {
        let folder = tempfile::tempdir().unwrap();
        let java = Running::start(
            chains(version, folder.path())("-Dmillis=99000", "named").stdout(Stdio::null()),
        );
        let (pid, output) = (java.pid().to_string(), folder.path().join("out.pb"));
        wait_for("its thread", || {
            let tasks = std::fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten();
            tasks
                .flat_map(|it| std::fs::read_to_string(it.path().join("comm")))
                .find(|it| it.starts_with("checkout"))
        });
        stdout_of(
            phaseprof().args(["record", "-F", "499", "-d", "1s", "-p", &pid, "-o"]).arg(&output),
        );
        let rows = cpu_rows(&output);
        assert!(
            share(&rows, is_whole) > 0.97
                && count(&rows, |row| row.calls("shop.Chains.größe")) > 20,
            "{version}"
        );

        let config = tempfile::NamedTempFile::new().unwrap();
        let text = stdout_of(phaseprof().args(["explain", &pid, "--config"]).arg(config.path()));
        assert!(
            text.contains(&format!("HotSpot {version}, whose functions, files and lines are read"))
                && !text.contains("jcmd"),
            "{text}"
        );
    }
}
