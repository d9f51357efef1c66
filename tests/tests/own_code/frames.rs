//! Made-up recordings, whose every number is known.

use profiler_proto::example::BatchBuilder;
use profiler_tests::recording::write;
use profiler_tests::shop::{placed, shop};
use serde_json::json;
use tempfile::TempDir;

use crate::run;

pub fn folder() -> TempDir {
    let folder = TempDir::new().unwrap();
    write(folder.path().join("phaseprof.pb"), [shop(200)]);
    write(folder.path().join("slower.pb"), [shop(600)]);
    folder
}

#[test]
fn each_level_keeps_every_sample_and_hides_only_what_it_says() {
    let folder = folder();
    let folded = |flags: &str| run(folder.path(), &format!("export --format folded{flags}"));
    assert_eq!(folded("").out, folded(" --frames all").out);
    folded("").says("run_[j];PyObject_Vectorcall;_PyEval_EvalFrameDefault;Cart.checkout_[j]");
    assert_eq!(
        folded(" --frames code").out,
        "__libc_start_main;_PyEval_EvalFrameDefault 40\n\
         __libc_start_main;run_[j];Cart.checkout_[j] 500\n\
         __libc_start_main;run_[j];Cart.checkout_[j];dumps_[j];encode_dict 200\n\
         __libc_start_main;run_[j];gc_collect_main 260\n"
    );
    let mine = "[other code] 40\nrun_[j] 260\nrun_[j];Cart.checkout_[j] 700\n";
    assert_eq!(folded(" --frames mine").out, mine);
    assert_eq!(folded(" --mine json/*.py").out, "[other code] 800\ndumps_[j] 200\n");
    folded(" --mine nowhere").says("[other code] 1000").says("no frame is yours");
    assert_eq!(folded(" --mine [").says("unclosed character class").status, 2);
}

#[test]
fn every_export_takes_the_level() {
    let folder = folder();
    for format in ["jsonl", "firefox", "otlp"] {
        let export = |flags: &str| run(folder.path(), &format!("export --format {format}{flags}"));
        export("").says("_PyEval_EvalFrameDefault");
        export(" --frames mine").says("Cart.checkout").says("[other code]").never_says("_PyEval");
    }
    for format in ["pprof", "chromium"] {
        let [all, mine] = ["all", "mine"].map(|level| {
            let arguments = format!("export --format {format} --frames {level} -o {level}");
            assert_eq!(run(folder.path(), &arguments).status, 0);
            folder.path().join(level).metadata().unwrap().len()
        });
        assert!(mine < all, "{format}");
    }
}

#[test]
fn the_text_hides_the_machinery_and_json_does_not() {
    let folder = folder();
    let text = run(folder.path(), "report");
    text.says("5.00 s 70.0% Cart.checkout cart.py").never_says("PyObject_Vectorcall");
    text.says("250 ms pthread_mutex_lock ‹ Cart.checkout ‹ run\n");
    let first = |arguments| run(folder.path(), arguments).json()["functions"][0]["name"].take();
    assert_eq!(first("report --format json"), "_PyEval_EvalFrameDefault");
    assert_eq!(first("report --format json --frames code"), "Cart.checkout");
    run(folder.path(), "report --frames all")
        .says("pthread_mutex_lock ‹ Cart.checkout ‹ … ‹ run\n");
}

#[test]
fn scripts_of_one_name_in_two_files_are_two_functions() {
    let report = run(folder().path(), "report --frames mine --format json").json();
    let runs = report["functions"].as_array().unwrap().iter().filter(|it| it["name"] == "run");
    let runs = Vec::from_iter(runs.map(|it| json!([it["file"], it["total"]])));
    assert_eq!(runs, [json!(["/srv/shop/cron.py", 260]), json!(["/srv/shop/app.py", 700])]);
}

#[test]
fn lines_are_grouped_after_the_frames_are_chosen() {
    let report = run(folder().path(), "report --by line --frames mine --format json").json();
    let groups = report["groups"].as_array().unwrap().iter();
    let groups = groups.map(|it| json!([it["name"], it["samples"], it["off_cpu"]["samples"]]));
    let expected = json!([
        ["/srv/shop/cart.py:6", 500, 0],
        ["/srv/shop/cron.py:9", 260, 0],
        ["/srv/shop/cart.py:8", 200, 0],
        ["(none)", 40, 0],
        ["/srv/shop/cart.py:7", 0, 1],
    ]);
    assert_eq!(json!(Vec::from_iter(groups)), expected);
}

#[test]
fn the_call_tree_cuts_the_librarys_frames_first() {
    let library = |from: u32| {
        Vec::from_iter((from..from + 9).map(|it| format!("library_call_{it}@@/usr/lib/libx.so")))
            .join(";")
    };
    let stack = format!("{};main;{};handle;{}", library(10), library(20), library(30));
    let folder = TempDir::new().unwrap();
    let batch = BatchBuilder::new(0).process(1, "app").sample(&stack, 100).build();
    write(folder.path().join("phaseprof.pb"), [placed(batch)]);
    run(folder.path(), "report")
        .says("library_call_10 › … › main › … › handle › … › library_call_3");
}

#[test]
fn a_diff_names_the_users_function_and_line() {
    let folder = folder();
    let diff = |flags: &str| run(folder.path(), &format!("diff phaseprof.pb slower.pb{flags}"));
    let text = diff(" --fail-above 5%");
    text.says("+40.0% * Cart.checkout [cart.py] at /srv/shop/cart.py:8\n");
    text.says("encode_dict grew by 40.0% (in Cart.checkout at /srv/shop/cart.py:8).\n");
    assert_eq!(text.never_says("PyObject_Vectorcall").status, 1);

    let json = diff(" --fail-above 5% --format json").says("PyObject_Vectorcall").json();
    let blame = json!({"name": "Cart.checkout", "file": "/srv/shop/cart.py", "line": 8});
    assert_eq!([&json["gate"]["regressions"][0]["mine"], &json["slower"][0]["mine"]], [&blame; 2]);
    diff(" --fail-above 5% --frames mine").says("5%: Cart.checkout [cart.py] grew by 40.0%.\n");
    diff(" --fail-above 5% --mine json").says("encode_dict grew by 40.0% (in dumps at /usr/lib/");
}

#[test]
fn the_report_opens_with_what_is_worth_acting_on() {
    let folder = TempDir::new().unwrap();
    for (stack, samples, opening, remedy) in [
        (
            "main;work",
            25,
            "! Too few samples to trust: with 25 samples, a share can be 20",
            "-F 999",
        ),
        ("main;?", 100, "! Names are missing in 100% of the samples, mostly in app", "symbolize"),
        (
            "main;_PyEval_EvalFrameDefault;free",
            100,
            "! The Python functions could not",
            "runtimes on",
        ),
        ("Builtins_JSEntry;?_[j]", 100, "! The JavaScript functions could not", "runtimes on"),
        ("main;py::f:/a.py_[j];_PyEval_EvalFrameDefault", 100, "1.00 s of CPU time", "py::f"),
    ] {
        let batch = BatchBuilder::new(0).process(1, "app").sample(stack, samples).build();
        write(folder.path().join("phaseprof.pb"), [batch]);
        let report = run(folder.path(), "report");
        assert!(report.says(remedy).out.starts_with(opening), "{}", report.out);
        assert!(report.out.matches("! ").count() <= 1, "{}", report.out);
    }
}
