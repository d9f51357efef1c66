//! All that compilers, linkers and the C library emit.

use profiler_tests::chain::{Case, Mode, has_chain};
use profiler_tests::hard_cases;
use profiler_tests::recording::{Row, share};

use crate::{FIRST, from_main, plain};

/// One test for each case of a program.
macro_rules! cases {
    ($source:literal, $table:ident: $($name:ident),*) => {
        const _: () = assert!(hard_cases::$table.len() == [$(stringify!($name)),*].len());
        $(
            #[test]
            fn $name() {
                let (name, chain) = hard_cases::$table.iter().find(|it| it.0 == stringify!($name)).unwrap();
                let chain = from_main(&format!("{name} {chain}"));
                Case::of($source, "").check(&format!("./app {name}"), &[&chain]);
            }
        )*
    };
}

cases! {
    "frames.c", FRAMES:
    variable_frame, realigned_frame, needs_frame_pointer, last_instruction, cold_part,
    aligned_stack, tail_call, prologues, other_register, return_in_register, scratch_register,
    frame_in_red_zone, pointer_in_red_zone, wrong_table, frame_pointer_only, bare_assembly,
    large_frame, huge_frame
}

cases! {
    "libc.c", LIBC:
    callback, string_function, page_faults, signal_handler, first_instruction, long_jump,
    alternate_stack, nested_signals
}

#[test]
fn recursion_400_deep() {
    let chain = from_main(&format!("recursion {} leaf", "descend ".repeat(400)));
    Case::of("frames.c", "").check("./app recursion 400", &[&chain]);
}

#[test]
fn a_copy_that_comes_in_pieces_is_whole() {
    let chain = from_main(&format!("recursion {} leaf", "descend ".repeat(1000)));
    let case = Case::of("frames.c", "").with_flags(&["--unwind", "copy", "--ring-size", "256MiB"]);
    case.record(Mode::Command, "./app recursion 1000").check(&[&chain]);
}

#[test]
fn recursion_past_the_limit_says_so() {
    let chain = format!("!depth_limit {} leaf", "descend ".repeat(1023));
    // No copy holds it, and on a busy machine the kernel gets its tables late. So it runs for longer.
    Case::of("frames.c", "-DWORK_MS=1500").check("./app recursion 5000", &[&chain]);
}

#[test]
fn code_that_hides_its_caller_is_not_taken_for_a_root() {
    Case::of("frames.c", "").check("./app dead_end", &["!no_frame_pointer hides_its_caller leaf"]);
}

#[test]
fn stack_probes() {
    let case = Case::of("frames.c", "-fstack-clash-protection");
    case.check("./app stack_probes", &[&from_main("stack_probes probes?")]);
}

#[test]
fn compiler_flags() {
    for flags in ["-O0", "-Os -fcf-protection -fno-plt -fstack-protector-all"] {
        plain(flags).check("./app", &[FIRST]);
    }
}

#[test]
fn no_tables() {
    for flags in ["-fno-omit-frame-pointer", "-fomit-frame-pointer"] {
        plain(&format!("{flags} -fno-asynchronous-unwind-tables")).check("./app", &[FIRST]);
    }
}

#[test]
fn a_path_with_no_frame_in_a_large_program() {
    let case = Case::of("frameless.c", "-fno-omit-frame-pointer -fno-asynchronous-unwind-tables");
    case.check("./app calls_it", &[&from_main("calls_it has_no_frame")]);
}

#[test]
fn rules_only_in_debug_frame() {
    let case = plain("-g -fno-asynchronous-unwind-tables");
    case.check("./app", &[&format!("{FIRST} spin_ms spin_turns?")]);
}

#[test]
fn rules_only_in_a_debug_file() {
    // Only a DWARF expression finds the caller of the first, and the second never returns.
    let chain = from_main("realigned_frame leaf spin_ms spin_turns?");
    let other = from_main("last_instruction never_returns leaf spin_ms spin_turns?");
    let flags = "-g -fno-asynchronous-unwind-tables -Wl,--build-id=0xabcdef01";
    let case = Case::of("frames.c", flags).with_flags(&["--debug-dir", "debug"]);
    case.shell(
        "mkdir -p debug/.build-id/ab; strip app -o app.stripped
         objcopy --only-keep-debug --compress-debug-sections app debug/.build-id/ab/cdef01.debug
         mv app.stripped app",
    );
    case.check("./app realigned_frame", &[&chain]);
    case.shell(
        "mv debug/.build-id/ab/cdef01.debug symbols; objcopy --add-gnu-debuglink=symbols app",
    );
    case.check("./app realigned_frame; ./app last_instruction", &[&chain, &other]);
}

#[test]
fn vdso() {
    let chain = from_main("vdso clock_gettime@plt|[libc]? [vdso]?");
    for recording in Case::of("libc.c", "").check("./app vdso", &[&chain]) {
        assert!(share(&recording.rows, |row| has_chain(row, "... [vdso]")) > 0.3);
    }
}

#[test]
fn inside_a_system_call() {
    let chain = from_main("system_call [libc]");
    for recording in Case::of("libc.c", "").check("./app system_call", &[&chain]) {
        let is_reading = |row: &Row| row.frames()[0]["kind"] == "kernel" && row.calls("vfs_read");
        assert!(share(&recording.rows, is_reading) > 0.8, "{:?}", recording.rows[0]);
    }
}

#[test]
fn every_linkers_stubs() {
    profiler_tests::tools::apt(&["lld", "mold"]);
    let chain = from_main("linkage_table sched_getcpu@plt|sched_getcpu$plt|[libc]? [vdso]?");
    for flags in ["-Wl,-z,ibtplt", "-fuse-ld=gold", "-fuse-ld=lld", "-fuse-ld=mold"] {
        Case::of("libc.c", flags).check("./app linkage_table", &[&chain]);
    }
}

#[test]
fn lazy_binding() {
    let chain = from_main("lazy_binding [loader]|[libc]|sched_getcpu@plt? [vdso]?");
    Case::of("libc.c", "-Wl,-z,lazy").check("LD_BIND_NOT=1 ./app lazy_binding", &[&chain]);
}

#[test]
fn threads_and_stacks_of_their_own() {
    let case = Case::of("libc.c", "");
    case.check("./app thread", &["[libc] thread_main leaf"]);
    case.check("./app raw_clone", &["[libc] clone_main leaf"]);
    case.check("./app coroutine", &["[libc] coroutine_main leaf"]);
}

#[test]
fn before_and_after_main() {
    let case = Case::of("libc.c", "");
    case.check("BEFORE_MAIN=1 ./app nothing", &["_start [libc] first_words leaf"]);
    case.check("./app after_main", &["_start [libc] last_words leaf"]);
}

#[test]
fn exceptions() {
    let case = Case::of("shop.cpp", "");
    let count = "shop::(anonymous_namespace)::count";
    let chain = from_main(&format!("cleanup shop::pay shop::Receipt::~Receipt {count}"));
    case.check("./app cleanup", &[&chain]);
    case.check("./app throwing", &[&from_main("throwing ...")]);
}
