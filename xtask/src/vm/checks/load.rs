use super::{Check, Results};
use crate::vm::kernel::numbers;

pub const CHECKS: &[Check] = &[
    ("a release that can deadlock is refused, unless it has the fix", deadlock_gate),
    ("every program loads, and doctor names the path that the kernel takes", doctor),
    ("the kernel logs no warning", no_warning),
];

/// With the first series that has each. Debian's 5.10 has one of them backported.
pub const FEATURES: [(&str, [u32; 2]); 5] = [
    ("typed_tasks", [5, 15]),
    ("attach_cookies", [5, 15]),
    ("lost_counts", [5, 10]),
    ("maps_on_demand", [6, 1]),
    ("symbol_lookup", [5, 13]),
];

fn doctor(results: &Results) {
    let text = results.text("doctor.txt");
    assert!(
        text.contains("This host can be profiled") && !text.contains("will not work"),
        "{text}"
    );
    for (name, since) in FEATURES {
        let is_used = numbers(results.release)[..2] >= since[..]
            && !results.without.iter().any(|it| it == name);
        let line =
            if is_used { format!("ok    {name}\n") } else { format!("note  without {name}: ") };
        assert!(text.contains(&line), "{text}");
    }
}

fn no_warning(results: &Results) {
    let log = results.text("dmesg.txt");
    assert!(!log.to_lowercase().contains("call trace"), "{log}");
}

fn deadlock_gate(results: &Results) {
    let [usual, backported] = ["deadlock.txt", "backported.txt"].map(|file| results.text(file));
    assert!(usual.contains("Linux 6.2.16 can deadlock"), "{usual}");
    assert!(backported.contains("above this kernel's limit"), "{backported}");
}
