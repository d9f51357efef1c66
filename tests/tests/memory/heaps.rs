//! `--heap`

use std::path::Path;
use std::process::Command;

use profiler_tests::process::stdout_of;
use profiler_tests::recorded::Recorded;
use profiler_tests::{phaseprof, tools, workload};

use crate::{FOLDER, MB, MIB, assert_near, bytes_under, of_kind};

const IN_C: [&str; 5] =
    ["by_malloc", "by_calloc", "by_realloc", "by_aligned_alloc", "by_posix_memalign"];

fn assert_half_is_live(program: &Path, preloaded: &str, functions: &[&str]) {
    let output = program.with_extension("pb");
    let mut record = phaseprof();
    record.env("LD_PRELOAD", preloaded).args(["record", "--heap", "-o"]);
    stdout_of(record.arg(&output).arg("--").arg(program));
    for (kind, truth) in [("allocated", 8 * MIB), ("live", 4 * MIB)] {
        let report = of_kind(&output, kind, &[]);
        for function in functions {
            assert_near(
                bytes_under(&report, function),
                truth,
                &format!("{preloaded} {kind} {function}"),
            );
        }
        assert!(bytes_under(&report, "failing") < MIB, "{preloaded} {kind}");
    }
}

#[test]
fn every_allocators_calls_are_followed_from_c_cpp_and_rust() {
    tools::apt(&["libjemalloc2", "libmimalloc2.0", "libtcmalloc-minimal4"]);
    let (rust, functions) =
        (FOLDER.join("vectors"), [&IN_C[..], &["by_new", "by_aligned_new"]].concat());
    stdout_of(
        Command::new("rustc")
            .arg("-O")
            .arg(workload::source("memory/vectors.rs"))
            .arg("-o")
            .arg(&rust),
    );
    let calls = workload::compile("memory/calls.cpp", &FOLDER.join("calls"), &[]);
    // mimalloc's `new` ends the program where it cannot allocate.
    let careful = workload::compile("memory/calls.cpp", &FOLDER.join("careful"), &["-DNO_FAILURE"]);
    for (library, program) in [
        ("", &calls),
        ("libjemalloc.so.2", &calls),
        ("libmimalloc.so.2", &careful),
        ("libtcmalloc_minimal.so.4", &calls),
    ] {
        let preloaded = if library.is_empty() {
            "".into()
        } else {
            format!("/usr/lib/x86_64-linux-gnu/{library}")
        };
        assert_half_is_live(program, &preloaded, &functions);
        assert_half_is_live(&rust, &preloaded, &["vectors::by_vector"]);
    }
}

#[test]
fn musl_is_followed_where_it_is_linked_in_and_a_stripped_one_is_reported() {
    tools::apt(&["musl-tools"]);
    let (object, program) = (FOLDER.join("calls.o"), FOLDER.join("calls-musl"));
    workload::compile("memory/calls.cpp", &object, &["-c", "-DONLY_C", "-fno-exceptions"]);
    stdout_of(Command::new("musl-gcc").arg("-static").arg(&object).arg("-o").arg(&program));
    assert_half_is_live(&program, "", &IN_C);

    stdout_of(Command::new("strip").arg(&program));
    let text = Recorded::of("--heap -d 1s", &[&program, &"99999999999"]).read("report --kind live");
    assert!(text.contains("No allocator was found"), "{text}");
}

/// A leaf inside the allocator shows that its sampler was probed, and not its `malloc`.
#[test]
fn an_allocator_that_samples_by_itself_has_probes_only_on_its_samples() {
    tools::apt(&["libjemalloc-dev", "libgoogle-perftools-dev"]);
    for (libraries, variable, value) in [
        (&["-l:libjemalloc_pic.a", "-lm"][..], "MALLOC_CONF", "prof:true,lg_prof_sample:17"),
        (
            &["-l:libtcmalloc.a", "-lstdc++", "-lunwind", "-lm"],
            "TCMALLOC_SAMPLE_PARAMETER",
            "120000",
        ),
    ] {
        let program = workload::compile("memory/small_blocks.c", &FOLDER.join(variable), libraries);
        let (output, mut record) = (program.with_extension("pb"), phaseprof());
        record.env(variable, value).args(["record", "--heap", "--heap-budget", "100%", "-o"]);
        stdout_of(record.arg(&output).arg("--").arg(program));
        let [allocated, live] = ["allocated", "live"].map(|kind| of_kind(&output, kind, &[]));
        assert_near(bytes_under(&allocated, "churn"), 4000 * MB, variable);
        assert_near(bytes_under(&live, "keep"), 400 * MB, variable);
        assert!(bytes_under(&live, "churn") < 2 * MB, "{variable}");
        let mut functions = allocated["functions"].as_array().unwrap().iter();
        assert_eq!(functions.find(|it| it["name"] == "churn").unwrap()["self_bytes"], 0);
    }
}

#[test]
fn past_its_budget_it_backs_off_and_says_so() {
    let program = workload::compile("memory/calls.cpp", &FOLDER.join("hot"), &[]);
    // With a probe on every call, this would take minutes.
    let recorded = Recorded::of("--heap", &[&program, &"100000000"]);
    let report = of_kind(&recorded.path(), "allocated", &[]);
    assert!(report["lost"]["heap_backed_off"].as_u64() > Some(0), "{report}");
    assert!((MIB..50_000 * MIB).contains(&bytes_under(&report, "hot")), "{report}");
    assert!(recorded.read("report --kind allocated").contains("passed their budget"));
}
