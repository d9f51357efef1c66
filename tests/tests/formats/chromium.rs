//! Read by `protoc`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::process::Command;

use profiler_proto::example::APP_BUILD_ID;
use profiler_tests::process::stdout_of;
use profiler_tests::recording::Row;
use profiler_tests::{tools, workspace};

use crate::{Counts, Described, Recording, plain};

/// A message or a field of protobuf's text format.
#[derive(Default)]
struct Node {
    text: String,
    fields: BTreeMap<String, Vec<Node>>,
}

impl Node {
    fn parse<'a>(lines: &mut impl Iterator<Item = &'a str>) -> Self {
        let mut message = Self::default();
        while let Some(line) = lines.next().map(str::trim).filter(|line| *line != "}") {
            let (name, field) = match line.split_once(": ") {
                Some((name, text)) => {
                    (name, Self { text: text.trim_matches('"').into(), ..Self::default() })
                }
                None => (line.strip_suffix(" {").unwrap(), Self::parse(lines)),
            };
            message.fields.entry(name.into()).or_default().push(field);
        }
        message
    }

    fn all(&self, name: &str) -> &[Self] {
        self.fields.get(name).map_or(&[], Vec::as_slice)
    }

    fn text(&self, name: &str) -> Option<&str> {
        self.all(name).first().map(|field| &*field.text)
    }

    /// The entry of one of this message's tables that a field of `from` points to.
    fn entry(&self, table: &str, from: &Self, index: &str) -> &Self {
        &self.all(table)[from.text(index).unwrap().parse::<usize>().unwrap()]
    }
}

fn read(recording: &Recording) -> Node {
    tools::apt(&["protobuf-compiler"]);
    let mut protoc = Command::new("protoc");
    protoc.current_dir(workspace().join("tests/tests/formats"));
    protoc.stdin(File::open(recording.export("chromium", &[])).unwrap());
    Node::parse(&mut stdout_of(protoc.args(["--decode=Log", "metrics.proto"])).lines())
}

/// Plays the changes of metadata forward. An item becomes the label `KEY:HASH=VALUE`.
fn samples(sampled: &Node) -> Vec<(Described, u64)> {
    let (profile, mut metadata) = (&sampled.all("call_stack_profile")[0], BTreeMap::new());
    let read = |sample: &Node| {
        for item in sample.all("metadata") {
            let hash = &profile.entry("metadata_name_hash", item, "name_hash_index").text;
            let name = format!("{}:{hash}", item.text("key").unwrap_or(""));
            let value = item.text("value").map(str::to_owned);
            let before = metadata.insert(name, value.clone()).flatten();
            assert_ne!(before, value, "a sample lists only what has changed");
        }
        let set = metadata.iter().filter_map(|(name, it)| Some(format!("{name}={}", it.as_ref()?)));
        let kinds = ["process", "thread", "trigger_event"]
            .map(|key| format!("{key}={}", sampled.text(key).unwrap()));
        let frames = profile.entry("stack", sample, "stack_index").all("frame").iter();
        let stack = frames.map(|frame| frame.text("function_name").unwrap_or("null").into());
        let count = sample.text("count").map_or(1, |count| count.parse().unwrap());
        ((stack.collect(), set.chain(kinds).collect()), count)
    };
    profile.all("stack_sample").iter().map(read).collect()
}

#[test]
fn protoc_finds_every_stack_with_its_process_thread_and_metadata() {
    for (recording, trigger) in [(Recording::made_up(), 4), (Recording::real(), 0)] {
        let mut hashes = BTreeMap::new();
        let mut hash =
            |name: &str| *hashes.entry(name.to_owned()).or_insert_with(|| md5(&recording, name));
        let describe = |row: &Row| {
            let types = [("browser", 1), ("renderer", 2)];
            let process = types.iter().find(|it| it.0 == row.text("type")).map_or(9, |it| it.1);
            let types = [("main", 1), ("io", 6)];
            let thread = types.iter().find(|it| it.0 == row.text("thread_type"));
            let mut labels = BTreeSet::from([
                format!("process={process}"),
                format!("thread={}", thread.map_or(12, |it| it.1)),
                format!("trigger_event={trigger}"),
            ]);
            for (key, list) in [(1, "phases"), (2, "parent_phases")] {
                let reached = row.list(list).into_iter().zip(1..);
                labels.extend(reached.map(|(name, order)| format!("{key}:{}={order}", hash(name))));
            }
            labels.extend(row.list("activities").iter().map(|name| format!("3:{}=1", hash(name))));
            let values = row.0["values"].as_object().unwrap().iter();
            labels.extend(values.map(|(name, value)| format!(":{}={value}", hash(name))));
            let frames = row.frames().iter().filter(|frame| frame["inlined"] != true);
            (frames.map(|frame| plain(&frame["name"])).collect(), labels)
        };
        let found: Counts =
            read(&recording).all("sampled_profile").iter().flat_map(samples).collect();
        assert_eq!(found, recording.expected(describe));
    }
}

#[test]
fn protoc_finds_modules_and_times() {
    let recording = Recording::made_up();
    let log = read(&recording);
    // The worker's second thread, whose first sample comes 1.2 s after the process started.
    let profile = &log.all("sampled_profile")[2].all("call_stack_profile")[0];
    let module = &profile.all("module_id")[0];
    assert_eq!(module.text("build_id"), Some(&*(APP_BUILD_ID.to_uppercase() + "0")));
    assert_eq!(module.text("name_md5_prefix"), Some(&*md5(&recording, "app").to_string()));
    assert_eq!(profile.text("sampling_period_ms"), Some("10"));
    assert_eq!(profile.text("profile_time_offset_ms"), Some("1200"));
    let times = profile.all("stack_sample").iter().map(|it| it.text("sample_time_offset_ms"));
    let times: Vec<u32> = times.map(|time| time.unwrap().parse().unwrap()).collect();
    assert_eq!(times, Vec::from_iter((0..300).step_by(10)));
}

/// The first 8 bytes of a name's MD5.
fn md5(recording: &Recording, name: &str) -> u64 {
    fs::write(recording.file("name"), name).unwrap();
    let sum = stdout_of(Command::new("md5sum").arg(recording.file("name")));
    u64::from_str_radix(&sum[..16], 16).unwrap()
}
