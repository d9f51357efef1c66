//! Every linker, and every way to load code.

use profiler_tests::chain::Case;
use profiler_tests::tools::apt;

use crate::{FIRST, from_main, plain};

const LIBRARY: &str = "entry first_outer first_inner";

/// `loading.c` as `app`, with `first.so` and `second.so`.
fn loader(library_flags: &str) -> Case {
    let case = Case::of("loading.c", "");
    for name in ["first", "second"] {
        let flags = format!("-shared -fPIC -DLIBRARY -DNAME={name} {library_flags}");
        case.compile("plain.c", &format!("{name}.so"), &flags);
    }
    case
}

#[test]
fn linkers() {
    apt(&["lld", "mold"]);
    for linker in ["bfd", "gold", "lld", "mold"] {
        plain(&format!("-fuse-ld={linker}")).check("./app", &[FIRST]);
    }
    plain("-no-pie").check("./app", &[FIRST]);
    plain("-no-pie -fuse-ld=lld").check("./app", &[FIRST]);
    loader("-fuse-ld=lld")
        .check("./app opened ./first.so", &[&from_main(&format!("opened {LIBRARY}"))]);
}

#[test]
fn static_programs() {
    let chain = "_start __libc_start_main __libc_start_call_main? main first_outer first_inner";
    for flags in ["-static", "-static-pie"] {
        plain(flags).check("./app", &[chain]);
    }
}

#[test]
fn segments_in_odd_places() {
    for flags in [
        "-Wl,-z,noseparate-code,-z,max-page-size=0x200000,--no-eh-frame-hdr,--build-id=none",
        "-no-pie -Wl,-Ttext-segment=0x20000000,--section-start=.text=0x30000000",
    ] {
        plain(flags).check("./app", &[FIRST]);
    }
}

#[test]
fn no_section_headers() {
    let case = plain("");
    case.shell("dd if=/dev/zero of=app bs=1 seek=58 count=6 conv=notrunc");
    case.check("./app", &["(no_symbols) [libc] (no_symbols) (no_symbols) (no_symbols)"]);
}

/// It has neither unwind tables nor frame pointers.
#[test]
fn musl() {
    apt(&["musl-tools"]);
    let case = Case::default();
    case.shell("musl-gcc -O2 -fomit-frame-pointer -DMUSL -I$SOURCES/.. $SOURCES/libc.c -o app");
    case.check("./app callback", &[&from_main("callback [libc] compare")]);
    case.check("./app signal_handler", &[&from_main("signal_handler [libc] handler leaf")]);
    case.check("./app thread", &["[libc] thread_main leaf"]);
}

#[test]
fn started_by_the_loader() {
    let case = plain("");
    case.shell("ln -s /lib64/ld-linux-x86-64.so.2 app-loader");
    case.check("./app-loader ./app", &[FIRST]);
}

#[test]
fn libraries_opened_in_every_way() {
    let case = loader("");
    for way in ["own_namespace", "library_in_memory", "made_writable", "copied"] {
        case.check(&format!("./app {way} ./first.so"), &[&from_main(&format!("{way} {LIBRARY}"))]);
    }
}

#[test]
fn generated_code_in_a_librarys_place_does_not_get_its_names() {
    loader("").check("./app not_copied ./first.so", &[&from_main("not_copied (no_perf_map) leaf")]);
}

#[test]
fn constructors_of_libraries() {
    let case = loader("-DCONSTRUCTOR");
    let work = "construct first_outer first_inner";
    let opened = from_main(&format!("only_opened [libc] [loader] ... [loader] {work}"));
    case.check("./app only_opened ./first.so", &[&opened]);
    case.check("LD_PRELOAD=./first.so ./app || true", &[&format!("[loader] {work}")]);
}

#[test]
fn a_program_that_exists_only_in_memory() {
    let case = Case::of("large.c", "");
    case.compile("loading.c", "launcher", "");
    // Kernels differ in what they call such a process, so it names itself.
    case.check("./launcher program_in_memory ./app odd_name", &[&from_main("odd_name leaf")]);
}

fn visits(way: &str) -> [String; 2] {
    ["first", "second"]
        .map(|name| from_main(&format!("{way} visit_{name} entry {name}_outer {name}_inner")))
}

#[test]
fn a_library_loaded_where_another_was() {
    let [first, second] = visits("same_address");
    let case = loader("-DMS=150");
    // The same addresses need other rules, too.
    case.compile("plain.c", "second.so", "-shared -fPIC -DLIBRARY -DNAME=second -DMS=150 -O0");
    case.check("./app same_address ./first.so ./second.so", &[&first, &second]);
}

#[test]
fn a_library_overwritten_in_place_and_loaded_again() {
    let [first, second] = visits("overwritten");
    let script = "cp first.so both.so; ./app overwritten ./both.so ./second.so";
    loader("-DMS=500").check(script, &[&first, &second]);
}

#[test]
fn two_libraries_with_one_build_id() {
    let [first, second] = visits("same_address");
    let case = loader("-DMS=150 -Wl,--build-id=0x0123456789abcdef");
    case.check("./app same_address ./first.so ./second.so", &[&first, &second]);
}

#[test]
fn three_hundred_libraries() {
    let case = loader("-DMS=300");
    case.shell("for at in $(seq 0 299); do cp first.so lib$at; done");
    let chain = from_main(&format!("many_libraries {LIBRARY}"));
    for mut recording in case.record_both("./app many_libraries ./lib 300") {
        recording.rows.retain(|row| !row.calls("dlopen"));
        recording.check(&[&chain]);
    }
}
