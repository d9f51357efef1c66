//! Languages other than C.

use profiler_tests::chain::{Case, Recording, has_chain};
use profiler_tests::go;
use profiler_tests::process::stdout_of;
use profiler_tests::tools::{apt, conda};

use crate::perf_maps::in_container;
use crate::{check_lines, from_main};

#[test]
fn cpp() {
    let count = "shop::(anonymous_namespace)::count spin_ms spin_turns?";
    let calls = ["shop::Cart<int>::operator()", "shop::Cart<int>::add"];
    let chain = from_main(&format!("names {} {count}", calls.join(" ")));
    for recording in Case::of("shop.cpp", "-g").check("./app names", &[&chain]) {
        check_lines(&recording, "shop.cpp", &calls);
    }
}

#[test]
fn rust() {
    let case = Case::default();
    let calls = ["app::main", "<app::Cart as app::Total>::total", "app::prices::add"];
    let chain = format!(
        "_start [libc] main ... {} app::prices::count",
        calls.map(|call| call.replace(' ', "_")).join(" ")
    );
    for flags in ["", "-Csymbol-mangling-version=v0"] {
        let rustc = "rustc -O -g -Cforce-frame-pointers=no --crate-name app shop.rs";
        case.shell(&format!("out=$PWD; cd $SOURCES; {rustc} {flags} -o $out/app"));
        for recording in case.check("./app", &[&chain]) {
            check_lines(&recording, "shop.rs", &calls);
        }
    }
}

fn go(folder: &str, flags: &str) -> Case {
    let (case, mut build) = (Case::default(), go::build(&format!("stacks/{folder}")));
    stdout_of(build.args(flags.split(',')).arg("-o").arg(case.path("app")));
    case
}

const GO_WORK: &str = "main.pay main.(*cart).add main.count";

/// The runtime's monitor wakes by the clock, so its share differs from host to host.
#[track_caller]
fn check_go(case: &Case, script: &str, chain: &str) -> [Recording; 2] {
    case.record_both(script).map(|mut recording| {
        recording.rows.retain(|row| !has_chain(row, "runtime.mstart ... runtime.sysmon ..."));
        recording.check(&[chain]);
        recording
    })
}

#[test]
fn go_whole_and_stripped() {
    apt(&["lld"]);
    let external = "-buildmode=pie,-ldflags=-s -w -linkmode=external";
    let by_lld = format!("{external} -extldflags=-fuse-ld=lld");
    for flags in ["-buildmode=exe", "-ldflags=-s -w", external, &by_lld] {
        let case = go("go", flags);
        let chain = format!("runtime.goexit runtime.main main.main {GO_WORK}");
        for recording in check_go(&case, "./app", &chain) {
            check_lines(&recording, "go/main.go", &["main.main", "main.pay", "main.(*cart).add"]);
        }
    }
    let chain = format!("runtime.goexit main.main.gowrap1? main.shopper {GO_WORK}");
    check_go(&go("go", "-ldflags=-s"), "./app goroutine", &chain);
}

#[test]
fn go_through_cgo() {
    let case = go("cgo", "-buildmode=exe");
    let call = |function: &str| {
        let stubs = "runtime.cgocall runtime.asmcgocall _cgo_*?";
        format!("runtime.goexit runtime.main main.main main._Cfunc_{function} {stubs} {function}")
    };
    check_go(&case, "./app", &format!("{} c_inner", call("c_outer")));
    let back = "runtime.goexit runtime.main main.main main._Cfunc_c_calls_back ... \
                runtime.cgocallbackg1 ... main.calledBack main.count";
    check_go(&case, "./app back", back);
}

pub fn with_node() -> Case {
    let case = Case::default().with_flags(&["--ordered"]);
    if !case.command("command -v node").output().unwrap().status.success() {
        apt(&["nodejs"]);
    }
    case
}

#[test]
fn node() {
    let case = with_node();
    let node = "node --perf-basic-prof --interpreted-frames-native-stack --no-turbo-inlining \
                $SOURCES/chain.js";
    let chain = "_start [libc] ... node::Start ... *jsMain_* *jsOuter_* *jsInner_*";
    case.check(node, &[chain]);
    case.check(&in_container(node), &[chain]);
}

#[test]
fn java() {
    let case = Case::default().with_flags(&["--ordered"]);
    if !case.command("command -v javac").output().unwrap().status.success() {
        apt(&["default-jdk-headless"]);
    }
    case.shell("javac -d . $SOURCES/Chain.java");
    let java = "java -XX:+PreserveFramePointer -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit \
                -XX:-Inline -XX:-TieredCompilation -Xbatch -XX:-UsePerfData Chain";
    let chain = "[libc] ... Chain.main *Chain.outer(int) *Chain.inner(int)";
    case.check(java, &[chain]);
    case.check(&in_container(java), &[chain]);
}

#[test]
fn python() {
    let python = conda("python-3.13", &["python=3.13"]).join("bin/python");
    let case = Case::default().with_flags(&["--ordered"]);
    let python = format!("{python:?} -X perf $SOURCES/chain.py");
    let chain = "_start [libc] ... py::<module>:* ... py::py_outer:* ... py::py_inner:* ...";
    case.check(&python, &[chain]);
    case.check(&in_container(&python), &[chain]);
}
