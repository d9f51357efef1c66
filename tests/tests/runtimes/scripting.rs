//! Ruby, PHP and Perl.

use std::io::{BufRead as _, BufReader};
use std::process::{Command, Stdio};

use profiler_tests::callers::{plain_perl, plain_php, plain_ruby};
use profiler_tests::jits::{is_whole, versions};
use profiler_tests::process::{Running, stdout_of};
use profiler_tests::python::DEBIAN;
use profiler_tests::recorded::Recorded;
use profiler_tests::recording::{Row, count, cpu_rows, share};
use profiler_tests::scripting::{self, PERLS, PHPS, Program, RUBIES};
use profiler_tests::{phaseprof, workload, workspace};
use serde_json::Value;

use crate::{calls, check_callers, record};

fn chains(script: &str, version: &str, flags: &str, cases: &str) -> Recorded {
    let mut command = Command::new(scripting::program(script.split('/').next().unwrap(), version));
    command.args(flags.split_whitespace()).arg(workload::source(script)).args(cases.split(' '));
    record("--ordered --off-cpu", &command)
}

/// Some sample has these in this order, leaf first, with any others between them.
fn has_in_order(rows: &[Row], names: &[&str]) -> bool {
    rows.iter().any(|row| {
        let mut functions = row.functions().into_iter();
        names.iter().all(|name| functions.any(|it| it == *name))
    })
}

/// A wait has the same frames, and `--frames code` leaves only those.
fn check_readers(recorded: &Recorded, measure: &str, folded: &str) {
    let is_wait = |row: &&Row| row.text("kind") == "off_cpu" && row.calls(measure);
    assert!(recorded.rows.iter().filter(is_wait).any(is_whole), "{measure}");
    let text = recorded.read("export --format folded --frames code").replace("_[j]", "");
    assert!(text.contains(folded), "{text}");
}

#[test]
fn rubys_stacks_are_its_own() {
    for version in versions(&RUBIES) {
        let plain = |calls| plain_ruby(calls, *version != DEBIAN);
        for flags in ["", "--yjit --yjit-call-threshold=1"] {
            let recorded = chains(
                "ruby/chains.rb",
                version,
                flags,
                "plain long made sorted deep raised evaluated thread fiber",
            );
            let rows =
                check_callers(&format!("{version} {flags}"), &recorded, "Object#work", plain);
            assert!(has_in_order(&rows, &["Priced#größe", "Cart#checkout", "Cart.total"]));
            assert!(
                has_in_order(
                    &rows,
                    &["Cart.total", "rb_yield", "Enumerable#sort_by", "ruby_run_node"]
                ),
                "{version} {flags}"
            );
            assert_eq!(rows.iter().any(|row| row.calls("compiled code")), !flags.is_empty());
        }
        check_readers(
            &chains("ruby/chains.rb", version, "", "plain waiting"),
            "Kernel#sleep",
            "Cart.total;Cart#checkout;Priced#größe;Object#work ",
        );
    }
}

#[test]
fn ruby_code_that_takes_the_place_of_other_code_has_its_own_names() {
    for version in versions(&RUBIES) {
        let recorded = chains("ruby/reloaded.rb", version, "", "");
        let mut checked = 0;
        for row in &recorded.rows {
            let functions = row.functions();
            let Some(via) = functions.iter().position(|it| it.starts_with("Object#via_")) else {
                continue;
            };
            if let Some(callee) = functions[..via].iter().find(|it| it.ends_with("#run")) {
                assert_eq!(**callee, format!("Kind{}#run", &functions[via][11..]), "{version}");
                checked += 1;
            }
        }
        assert!(checked > 100, "{version}: {checked}");
    }
}

#[test]
fn phps_stacks_are_its_own() {
    let jit = |kind: &str| {
        format!(
            "-dopcache.enable_cli=1 -dopcache.file_update_protection=0 -dopcache.jit_buffer_size=16M -dopcache.jit={kind}"
        )
    };
    for version in versions(&PHPS) {
        for flags in [String::new(), jit("tracing"), jit("function")] {
            let recorded = chains(
                "php/chains.php",
                version,
                &flags,
                "plain mapped magic deep generated fiber",
            );
            let rows =
                check_callers(&format!("{version} {flags}"), &recorded, "Shop\\work", plain_php);
            assert!(
                has_in_order(&rows, &["Shop\\Cart::total", "zend_call_function", "array_map"]),
                "{version} {flags}"
            );
            assert!(
                !flags.is_empty() || share(&rows, |row| calls(row)[0].2 == 7) > 0.9,
                "{version}"
            );
        }
        check_readers(
            &chains("php/chains.php", version, "", "plain waiting"),
            "usleep",
            "Shop\\Cart::total;Shop\\Cart::größe;Shop\\work ",
        );
    }
}

/// They have the same functions at the same addresses, and `/proc` gives them the same start.
#[test]
fn workers_that_were_forked_in_one_instant_each_have_their_names() {
    let script = r#"$| = 1; sub work { $x++ for 1..1e5 } fork; fork; print "$$\n"; work() until time > $^T + 30"#;
    let mut perl = Command::new(scripting::program("perl", DEBIAN));
    let mut pool = Running::start(perl.args(["-e", script]).stdout(Stdio::piped()));
    let lines = BufReader::new(pool.0.stdout.take().unwrap()).lines();
    let pids = Vec::from_iter(lines.take(4).map(Result::unwrap));
    let output = tempfile::NamedTempFile::new().unwrap();
    let mut record = phaseprof();
    record.args(["record", "-F", "499", "-d", "2s", "-p", &pool.pid().to_string(), "-o"]);
    stdout_of(record.arg(output.path()));
    stdout_of(Command::new("sh").args(["-c", &format!("kill {}", pids.join(" "))]));
    for pid in pids {
        let mut rows = cpu_rows(output.path());
        rows.retain(|row| row.number("pid").to_string() == pid);
        assert!(share(&rows, |row| row.calls("main::work")) > 0.5, "{:?}", rows.first());
    }
}

#[test]
fn perls_stacks_are_its_own() {
    for version in versions(&PERLS) {
        let recorded = chains(
            "perl/chains.pl",
            version,
            "",
            "plain deep sorted compared native tied evaluated thread",
        );
        let rows = check_callers(version, &recorded, "main::work", plain_perl);
        for order in [
            ["Shop::Cart::total", "Perl_pp_sort", "main::__ANON__", "(main)"],
            ["(eval)", "Shop::Cart::FETCH", "Perl_call_sv", "main::measure"],
        ] {
            assert!(has_in_order(&rows, &order), "{version}: {order:?}");
        }
        check_readers(
            &chains("perl/chains.pl", version, "", "plain waiting"),
            "main::measure",
            "(main);main::measure;main::__ANON__;Shop::Cart::total;Shop::Cart::checkout;main::work ",
        );
    }
}

#[test]
fn real_programs_are_whole_and_their_workers_are_typed() {
    for program in Program::ALL {
        let (folder, (worker, function)) = (tempfile::tempdir().unwrap(), program.worker());
        let mut rows = cpu_rows(&program.record(2, folder.path()));
        assert!(
            rows.iter().all(|row| !row.calls(function) || row.text("type") == worker),
            "{program:?}"
        );
        rows.retain(|row| row.text("type") == worker && row.text("stack_end") != "no_user_stack");
        // The benchmark holds them to 99%.
        let whole = share(&rows, is_whole);
        assert!(whole > 0.9 && count(&rows, |row| row.calls(function)) > 5, "{program:?}: {whole}");
    }
}

#[test]
fn the_committed_layouts_are_those_of_the_headers() {
    // PHP's headers take long to install, and the tests above would show a wrong offset.
    let phps = &versions(&PHPS)[..versions(&PHPS).len() - 1];
    for (language, versions) in [("perl", versions(&PERLS)), ("php", phps)] {
        let table = std::fs::read_to_string(
            workspace().join(format!("profiler/src/runtimes/{language}/layouts.rs")),
        )
        .unwrap();
        assert!(
            versions.iter().all(|it| table.contains(&scripting::layout(language, it))),
            "run `cargo xtask layouts`"
        );
    }
}

#[test]
fn rubys_waits_for_its_own_lock_are_told_from_others() {
    for version in versions(&RUBIES) {
        let mut ruby = Command::new(scripting::program("ruby", version));
        let rows = record("--off-cpu", ruby.arg(workload::source("ruby/waits.rb"))).rows;
        let has = |method: &str, key: &str, value: Value| {
            rows.iter().any(|row| row.calls(method) && row.0.get(key) == Some(&value))
        };
        assert!(has("Object#crunch", "lock", "gil".into()), "{version}");
        assert!(has("Object#refresh_prices", "lock", "mutex".into()), "{version}");
        assert!(has("Object#wait_for_work", "idle", true.into()), "{version}");
        assert!(!has("Object#wait_for_work", "lock", "gil".into()), "{version}");
    }
}
