//! What the guest's recordings must show. A check that fails panics.

use std::path::Path;

use profiler_tests::recording::{self, Row, count, cpu_rows, report, share, whole_share};

type Check = (&'static str, fn(&Path));

pub const ALL: [Check; 12] = [
    ("whole stacks, walked in the kernel", whole_stacks),
    ("phases and activities", annotations),
    ("a phase from a uprobe", probed),
    ("monitors", monitors),
    ("off-CPU stacks", off_cpu),
    ("the profiler in a PID namespace", |results| spins_for_a_second(results, "namespace")),
    ("a kernel module's frames", module),
    ("a BPF program's frames", bpf),
    ("kptr_restrict", restricted),
    ("a CPU that comes online later", |results| spins_for_a_second(results, "late_cpu")),
    ("a CPU that goes offline and comes back", |results| {
        spins_for_a_second(results, "returning_cpu")
    }),
    ("a throttled timer is counted", throttled),
];

fn rows(results: &Path, name: &str) -> Vec<Row> {
    cpu_rows(&results.join(format!("{name}.pb")))
}

/// An emulated agent is slow to give the kernel its tables.
fn whole_stacks(results: &Path) {
    let rows = rows(results, "phases");
    let has_chain = |row: &Row| row.calls("main") && row.functions().last() == Some(&"_start");
    assert!(whole_share(&rows) > 0.97 && share(&rows, has_chain) > 0.9);
    let report = report(&results.join("phases.pb"), &[]);
    let figure = |name: &str| report[name].as_f64().expect("a number");
    assert!(
        figure("unwound_in_kernel") > 0.3 * figure("samples"),
        "{}",
        figure("unwound_in_kernel")
    );
}

fn annotations(results: &Path) {
    for (case, function, key, names) in [
        ("phases", "load_data", "phases", &["load"][..]),
        ("phases", "serve_requests", "phases", &["load", "serve"]),
        ("activities", "parse", "activities", &["parse"]),
        ("activities", "render", "activities", &["render"]),
    ] {
        let inside: Vec<_> =
            rows(results, case).into_iter().filter(|row| row.calls(function)).collect();
        assert!(
            count(&inside, |_| true) > 20 && share(&inside, |row| row.list(key) == names) >= 0.99,
            "{function}"
        );
    }
}

/// A tick can fall in the probe's own trap, before its program has run.
fn probed(results: &Path) {
    let mut spinning = rows(results, "probed");
    spinning.retain(|row| row.calls("spin") && !row.calls("asm_exc_int3"));
    assert!(share(&spinning, |row| row.list("phases") == ["spinning"]) > 0.99);
}

/// Emulation stretches the times. A reader of a Unix socket also wakes when its peer reads.
fn monitors(results: &Path) {
    let group = |file: &str, name: &str| {
        let text = std::fs::read_to_string(results.join(file)).expect("the counters");
        let stats: serde_json::Value = serde_json::from_str(&text).expect("JSON");
        let mut groups = stats["groups"].as_array().into_iter().flatten();
        groups.find(|group| group["name"] == name).expect("the group").clone()
    };
    let client = group("calls.json", "client");
    let wait = &client["waits"][0];
    assert!(wait["waker"] == "server" && wait["count"].as_u64() >= Some(20), "{client}");
    assert!(client["blocked_ns"].as_u64() > Some(450_000_000), "{client}");
    let bursts = group("bursts.json", "scheduling");
    assert!(
        bursts["durations"][1].as_u64().is_some_and(|count| (50..55).contains(&count)),
        "{bursts}"
    );
}

fn off_cpu(results: &Path) {
    let rows = recording::rows(&results.join("off_cpu.pb"), &["--type", "client"]);
    let waits = rows.iter().filter(|row| row.text("kind") == "off_cpu" && row.calls("main"));
    let waited_ns: u64 = waits.map(|row| row.number("weight_ns")).sum();
    assert!(waited_ns > 400_000_000, "{waited_ns} ns");
}

/// An emulated timer misses some of its 299 ticks when the host is busy.
fn spins_for_a_second(results: &Path, case: &str) {
    let whole =
        count(&rows(results, case), |row| row.calls("spin") && row.text("stack_end") == "root");
    assert!(whole > 60, "{whole} samples");
}

fn has_kernel_frame(row: &Row, is_wanted: impl Fn(&str, &str) -> bool) -> bool {
    row.frames().iter().filter(|frame| frame["kind"] == "kernel").any(|frame| {
        is_wanted(
            frame["module"].as_str().unwrap_or_default(),
            frame["name"].as_str().unwrap_or_default(),
        )
    })
}

fn module(results: &Path) {
    let in_module =
        |row: &Row| has_kernel_frame(row, |module, name| module == "[brd]" && name.contains("brd"));
    assert!(count(&rows(results, "module"), in_module) > 0);
}

fn bpf(results: &Path) {
    let in_program = |row: &Row| {
        has_kernel_frame(row, |_, name| name.contains("on_exec") || name.contains("search_piece"))
    };
    assert!(count(&rows(results, "bpf"), in_program) > 0);
}

/// At 1, root still sees the kernel's addresses. At 2 nobody does, and no name may be made up.
fn restricted(results: &Path) {
    assert!(share(&rows(results, "restricted1"), |row| row.calls("vfs_read")) > 0.5);
    let rows = rows(results, "restricted2");
    assert!(
        share(&rows, |row| has_kernel_frame(row, |_, _| true)) > 0.5 && whole_share(&rows) > 0.9
    );
    assert_eq!(count(&rows, |row| has_kernel_frame(row, |_, name| !name.is_empty())), 0);
}

fn throttled(results: &Path) {
    let lost = &report(&results.join("throttled.pb"), &[])["lost"];
    assert!(lost["timer_throttled"].as_u64() > Some(10), "{lost}");
}
