//! Numbers as people like to read them.

/// To three figures: `7.25 ms`, `41.0 s`, `2.50 h`.
pub fn duration(ns: u64) -> String {
    const UNITS: [(f64, f64, &str); 6] = [
        (1e3, 999.5, "µs"),
        (1e6, 999.5, "ms"),
        (1e9, 599.5, "s"),
        (60e9, 119.5, "min"),
        (3600e9, 999.5, "h"),
        (86400e9, f64::MAX, "d"),
    ];
    if ns < 1000 {
        return if ns == 0 { "0".into() } else { format!("{ns} ns") };
    }
    let fitting = UNITS.into_iter().find(|(size, limit, _)| ns as f64 / size < *limit);
    let (size, _, unit) = fitting.expect("the last unit has no limit");
    let value = ns as f64 / size;
    let decimals = usize::from(value < 9.995) + usize::from(value < 99.95);
    format!("{value:.decimals$} {unit}")
}

/// To three figures: `512 B`, `7.25 MiB`.
pub fn bytes(bytes: u64) -> String {
    let power = (1..=5).take_while(|power| bytes as f64 >= 999.5 * 1024f64.powi(power - 1)).last();
    let Some(power) = power else { return format!("{bytes} B") };
    let value = bytes as f64 / 1024f64.powi(power);
    let decimals = usize::from(value < 9.995) + usize::from(value < 99.95);
    format!("{value:.decimals$} {}iB", ["K", "M", "G", "T", "P"][power as usize - 1])
}

/// `1,234,567`
pub fn count(number: u64) -> String {
    let mut text = number.to_string();
    for position in (1..text.len()).rev().skip(2).step_by(3) {
        text.insert(position, ',');
    }
    text
}

/// `1 sample`, `2 samples`
pub fn counted(number: u64, one: &str, many: &str) -> String {
    format!("{} {}", count(number), if number == 1 { one } else { many })
}

pub fn share(part: u64, whole: u64) -> f64 {
    if whole == 0 { 0.0 } else { (part as f64 / whole as f64).min(1.0) }
}

/// Never rounds to all or to nothing: one broken stack in a million is not `100%` whole.
pub fn percent(share: f64) -> String {
    match share {
        1.0.. => "100%".into(),
        0.9995.. => "99.9%".into(),
        0.0005.. => format!("{:.1}%", share * 100.0),
        _ if share > 0.0 => "<0.1%".into(),
        _ => "0%".into(),
    }
}

/// Eight columns stand for the whole.
pub fn bar(share: f64) -> String {
    let eighths = (share * 64.0).round() as usize;
    "█".repeat(eighths / 8) + ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_moves_to_the_next_unit() {
        let durations = [999, 999_499, 999_500, 9_996_000, 600_000_000_000].map(duration);
        assert_eq!(durations, ["999 ns", "999 µs", "1.00 ms", "10.0 ms", "10.0 min"]);
        assert_eq!([999, 1000, 200 << 20].map(bytes), ["999 B", "0.98 KiB", "200 MiB"]);
        assert_eq!([0, 999, 1000, 1_234_567].map(count), ["0", "999", "1,000", "1,234,567"]);
        assert_eq!([0.0, 1e-9, 0.999_999, 1.0].map(percent), ["0%", "<0.1%", "99.9%", "100%"]);
    }
}
