//! Read by Go's `pprof`.

use std::path::Path;
use std::process::Command;

use profiler_proto::example::APP_BUILD_ID;
use profiler_proto::file::Reader;
use profiler_tests::collector::{Collector, Store};
use profiler_tests::process::stdout_of;
use profiler_tests::tools;

use crate::{Counts, Described, Recording, labels, place};

fn pprof(profile: &Path, flags: &str) -> String {
    // This is the last Go that comes with the tool already built.
    let go = tools::conda("pprof", &["--no-deps", "go=1.24"]);
    let mut pprof = Command::new(go.join("go/pkg/tool/linux_amd64/pprof"));
    stdout_of(pprof.arg("-symbolize=none").args(flags.split(' ')).arg(profile))
}

/// pprof tidies the paths that it prints.
fn without_folders(place: &str) -> String {
    Vec::from_iter(place.split(' ').filter_map(|word| word.rsplit('/').next())).join(" ")
}

/// A trace has lines of `key:  value value`, and then its stack, which begins with the count.
fn read_trace(trace: &str) -> Option<(Described, u64)> {
    let ((mut stack, mut labels), mut count) = (Described::default(), None);
    for line in trace.lines().skip(1).map(str::trim) {
        if count.is_some() {
            stack.push(without_folders(line));
        } else if let Some((key, values)) = line.split_once(":  ") {
            labels.extend(values.split(' ').map(|value| format!("{key}={value}")));
        } else {
            let (number, leaf) = line.split_once("   ")?;
            count = Some(number.parse().unwrap());
            stack.push(without_folders(leaf));
        }
    }
    Some(((stack, labels), count?))
}

#[test]
fn pprof_finds_every_stack_with_its_lines_and_labels() {
    for recording in [Recording::made_up(), Recording::real()] {
        let traces = pprof(&recording.export("pprof", &[]), "-traces -lines -sample_index=samples");
        let found: Counts = traces.split("-----------+").skip(1).filter_map(read_trace).collect();
        let expected = recording.expected(|row| {
            let mut labels = labels(row);
            labels.extend(row.list("activities").iter().map(|name| format!("activity={name}")));
            (row.frames().iter().map(|frame| without_folders(&place(frame))).collect(), labels)
        });
        assert_eq!(found, expected);
    }
}

#[test]
fn with_by_only_those_labels_stay_and_a_collector_sums_them() {
    let (recording, store) = (Recording::made_up(), Store::sqlite());
    let collector = Collector::start(&store.location(), &[]);
    collector.upload_all(&Vec::from_iter(Reader::open(&recording.path).unwrap().flatten()));
    let remote = Recording { path: collector.url().into(), ..Recording::empty() };
    for input in [&recording, &remote] {
        let profile = input.export("pprof", &["--by=thread-type,attribute:version"]);
        let traces = pprof(&profile, "-traces -lines -sample_index=samples");
        let found: Counts = traces.split("-----------+").skip(1).filter_map(read_trace).collect();
        let expected = recording.expected(|row| {
            let thread_type = format!("thread_type={}", row.text("thread_type"));
            let stack = row.frames().iter().map(|frame| without_folders(&place(frame))).collect();
            (stack, [thread_type, "attribute.version=1.4".into()].into())
        });
        assert_eq!(found, expected);
    }
    let downloads = r#"requests_total{route="GET /v1/batches",status="200"}"#;
    assert_eq!(collector.client().metric(downloads), None);
}

#[test]
fn pprof_focuses_on_a_label_and_knows_the_files() {
    let recording = Recording::made_up();
    let profile = recording.export("pprof", &[]);
    for (flags, total, first) in [
        ("-relative_percentages", "4000ms", "1400ms render"),
        ("-tagfocus=phase=^load$", "600ms", "600ms sys_read"),
        ("-tagfocus=phase=serve", "2600ms", "1400ms render"),
        ("-tagfocus=type=server", "1000ms", "500ms hash (inline)"),
        ("-tagfocus=activity=flush", "600ms", "600ms compress"),
        ("-tagfocus=queue=1:5", "1800ms", "1400ms render"),
        ("-sample_index=off_cpu", "500ms", "500ms schedule"),
    ] {
        let top = pprof(&profile, &format!("-top -unit=ms {flags}"));
        assert!(top.contains(&format!("accounting for {total},")), "{flags}: {top}");
        let row = top.lines().skip_while(|line| !line.contains("flat%")).nth(1).unwrap();
        let columns: Vec<&str> = row.split_whitespace().collect();
        assert_eq!([&columns[..1], &columns[5..]].concat().join(" "), first, "{flags}");
    }
    let raw = pprof(&profile, "-raw");
    let program =
        format!("1: 0x2000/0x1002000/0x1000 /usr/bin/app {APP_BUILD_ID} [FN][FL][LN][IN]");
    for expected in [&program, "[kernel.kallsyms]", "Period: 10000000", "Duration: 20s"] {
        assert!(raw.contains(expected), "{expected}: {raw}");
    }
}
