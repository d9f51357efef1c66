//! The hard cases of `tests/tests/stacks`, as an arm64 guest runs them: all in one recording.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use profiler_tests::architecture::Architecture::Arm64;
use profiler_tests::process::stdout_of;
use profiler_tests::{go, hard_cases, workload};

const SIGNED: &str = "-mbranch-protection=standard";
const GO_MAIN: &str = "runtime.goexit runtime.main main.main";
/// A program for 32-bit ARM that is only a header and a loop, with its exit.
#[rustfmt::skip]
const PROGRAM_OF_32_BITS: [u32; 27] = [
    0x464c_457f, 0x0001_0101, 0, 0, 0x0028_0002, 1, 0x1_0054, 52, 0, 0x0500_0000, 0x0020_0034, 1, 0,
    1, 0, 0x1_0000, 0x1_0000, 108, 108, 5, 0x1_0000,
    // mov r0, #1 << 27; subs r0, r0, #1; bne; mov r7, #SYS_exit; svc #0
    0xe3a0_0302, 0xe250_0001, 0x1aff_fffd, 0xe3a0_7001, 0xef00_0000, 0,
];

pub struct Case {
    /// A file or a folder in `tests/workloads/stacks`, and then the flags to build it with.
    pub program: String,
    pub arguments: String,
    /// Samples that have these words must have the whole chain.
    pub part: String,
    pub chain: String,
}

/// A case's program is named after its place in this list.
pub fn all() -> Vec<Case> {
    let mut all = Vec::new();
    let mut add = |program: &str, arguments: &str, part: &str, chain: &str| {
        let [program, arguments, part, chain] = [program, arguments, part, chain].map(String::from);
        all.push(Case { program, arguments, part, chain });
    };
    let mut from_main = |program: &str, case: &str, chain: &str| {
        let name = case.split(' ').next().unwrap_or(case);
        add(program, case, "", &format!("_start [libc] main {name} {chain}"));
    };
    for (case, chain) in hard_cases::FRAMES {
        from_main(&format!("frames.c {SIGNED}"), case, chain);
    }
    for (case, chain) in hard_cases::LIBC {
        from_main("libc.c", case, chain);
    }
    from_main("frames.c", "recursion 400", &format!("{} leaf", "descend ".repeat(400)));
    from_main("frames.c -fstack-clash-protection", "stack_probes", "probes?");
    from_main(
        "frameless.c -fno-omit-frame-pointer -fno-asynchronous-unwind-tables -fno-unwind-tables",
        "calls_it",
        "has_no_frame",
    );
    from_main("libc.c", "vdso", "clock_gettime@plt|[libc]? [vdso]?");
    from_main("libc.c", "system_call", "[libc]");
    for flags in ["", "-fuse-ld=gold"] {
        from_main(&format!("libc.c {flags}"), "linkage_table", "sched_getcpu@plt|[libc]? [vdso]?");
    }
    from_main("libc.c -Wl,-z,lazy", "lazy_binding", "[loader]|[libc]|sched_getcpu@plt? [vdso]?");
    from_main("probed.c", "nested", "outer inner leaf");
    from_main("probed.c", "tail_call", "inner leaf");
    from_main("probed.c", "long_jump", "outer inner leaf");
    from_main(
        "shop.cpp",
        "cleanup",
        "shop::pay shop::Receipt::~Receipt shop::(anonymous_namespace)::count",
    );
    from_main("shop.cpp", "throwing", "...");
    add("frames.c", "dead_end", "", "!no_frame_pointer hides_its_caller leaf ...");
    add("libc.c", "thread", "", "[libc] thread_main leaf");
    add("libc.c", "raw_clone", "", "[libc] clone_main leaf");
    add("libc.c", "coroutine", "", "[libc] coroutine_main leaf");
    add("libc.c", "after_main", "", "_start [libc] last_words leaf");
    add("fibers.cpp", "working", "", "make_fcontext *fiber_entry* task leaf");
    add("fibers.cpp", "ended_by_zero", "", "coroutine_main task leaf");
    let no_tables = "-fno-asynchronous-unwind-tables -fno-unwind-tables";
    for flags in [
        "-O0",
        "-Os -fstack-protector-all",
        no_tables,
        &format!("{no_tables} {SIGNED} -fno-omit-frame-pointer"),
    ] {
        add(
            &format!("plain.c -DNAME=first {flags}"),
            "",
            "",
            "_start [libc] main first_outer first_inner",
        );
    }
    let mut in_go = |program: &str, case: &str, part: &str, chain: &str| {
        add(program, case, part, &chain.replace("MAIN", GO_MAIN));
    };
    in_go("go", "", "main.count", "MAIN main.pay main.(*cart).add main.count ...");
    in_go(
        "go_switches",
        "grow",
        "runtime.copystack",
        "runtime.goexit main.grow.func1 main.descend ... runtime.morestack runtime.newstack ...",
    );
    in_go(
        "go_switches",
        "yield",
        "runtime.goschedImpl runtime.casgstatus",
        "MAIN main.yield runtime.Gosched runtime.mcall runtime.gosched_m ...",
    );
    in_go(
        "go_switches",
        "trace",
        "runtime.callers.func1",
        "MAIN main.trace runtime.Callers runtime.callers runtime.systemstack ...",
    );
    in_go("go_switches", "clock", "time.now ... [vdso]", "MAIN main.clock time.Now ... [vdso]");
    in_go(
        "go_switches",
        "signal",
        "syscall.Tgkill ... runtime.sigtramp",
        "MAIN main.signal syscall.Tgkill ... [vdso] runtime.sigtramp ...",
    );
    in_go(
        "go_switches",
        "fault",
        "runtime.sigpanic",
        "MAIN main.fault main.load runtime.sigpanic ...",
    );
    in_go(
        "cgo",
        "",
        "c_inner",
        "MAIN main._Cfunc_c_outer runtime.cgocall runtime.asmcgocall ... c_outer c_inner ...",
    );
    in_go(
        "cgo",
        "back",
        "main.count",
        "MAIN main._Cfunc_c_calls_back ... runtime.cgocallbackg1 ... main.calledBack main.count ...",
    );
    all
}

/// `system` has Boost for arm64.
pub fn build(folder: &Path, system: &Path) -> Result<()> {
    fs::create_dir_all(folder)?;
    // An emulator would spend much of each Go case on the signals that preempt it.
    let (cases, mut script) =
        (all(), String::from("export GOMAXPROCS=1 GODEBUG=asyncpreemptoff=1\n"));
    for (nth, case) in cases.iter().enumerate() {
        let output = folder.join(format!("app{nth}"));
        match cases[..nth].iter().position(|other| other.program == case.program) {
            Some(first) => std::os::unix::fs::symlink(format!("app{first}"), output)?,
            None => compile(&case.program, &output, system),
        }
        let environment = if case.arguments == "lazy_binding" { "LD_BIND_NOT=1" } else { "" };
        script += &format!("{environment} /opt/cases/app{nth} {}\n", case.arguments);
    }
    fs::write(folder.join("all.sh"), script)?;
    Arm64.compile("stacks/inlined.c", &folder.join("app_whole"), &["-g"]);
    stdout_of(Command::new(Arm64.tool("strip")).current_dir(folder).args([
        "app_whole",
        "-o",
        "app_stripped",
    ]));
    // The guest is not to find its names.
    fs::rename(folder.join("app_whole"), folder.join("symbols"))?;
    fs::write(folder.join("app_32_bit"), PROGRAM_OF_32_BITS.map(u32::to_le_bytes).as_flattened())?;
    stdout_of(Command::new("chmod").arg("+x").arg(folder.join("app_32_bit")));
    Ok(())
}

fn compile(program: &str, output: &Path, system: &Path) {
    let mut words = program.split_whitespace();
    let source = format!("stacks/{}", words.next().unwrap_or_default());
    if workload::source(&source).is_dir() {
        stdout_of(go::build_for(Arm64, &source).arg("-o").arg(output));
        return;
    }
    let boost = ["-I{}/include", "{}/libboost_context.a"]
        .map(|it| it.replace("{}", &system.to_string_lossy()));
    let flags = words.chain(["-DWORK_MS=400"]).chain(boost.iter().map(String::as_str));
    Arm64.compile(&source, output, &Vec::from_iter(flags));
}
