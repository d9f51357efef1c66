use profiler_tests::phaseprof;
use profiler_tests::process::stdout_of;
use profiler_tests::python::{self, DEBIAN, script};
use profiler_tests::recording::{count, rows, share};
use serde_json::Value;

use crate::Recorded;

const NAMES: [&str; 4] = ["MainThread", "pool_0", "größe", "with_dict"];

#[test]
fn threads_have_their_python_names_beside_the_kernels() {
    for version in python::versions() {
        let recorded = Recorded::of("", &[&python::bare(&version), &script("threads.py")]);
        for name in NAMES {
            let mut own = recorded.rows.clone();
            own.retain(|row| row.calls(name));
            assert!(count(&own, |_| true) > 100, "{version} {name}");
            assert!(
                share(&own, |row| row.0["runtime_thread"] == name) > 0.99,
                "{version} {name}: {:?}",
                own[0].0["runtime_thread"]
            );
        }
        let chosen = rows(&recorded.path(), &["--thread", "pool_0"]);
        assert!(share(&chosen, |row| row.calls("pool_0")) > 0.9, "{version}");
        assert!(version.starts_with("3.14") || chosen[0].text("thread") == "python3");
        assert!(recorded.read("report --by thread").contains("größe"));
    }
}

#[test]
fn rules_give_types_by_those_names() {
    let config = tempfile::NamedTempFile::new().unwrap();
    let rules = "[[type]]\nname = 'app'\nmatch.comm = 'python3'\nonly_threads = ['pooled']\n\
                 [[type.thread]]\nname = 'pooled'\nmatch.runtime_thread = 'pool_*'";
    std::fs::write(&config, rules).unwrap();
    let flags = format!("--config {}", config.path().display());
    let rows = Recorded::of(&flags, &[&python::bare(DEBIAN), &script("threads.py")]).rows;
    assert!(count(&rows, |row| row.calls("pool_0")) > 200);
    assert!(
        rows.iter()
            .all(|row| row.text("thread_type") == "pooled" && row.0["runtime_thread"] == "pool_0")
    );
}

#[test]
fn monitors_go_by_those_names_too() {
    let config = tempfile::NamedTempFile::new().unwrap();
    let rules = "[[type]]\nname = 'app'\nmatch.comm = 'python3'\n\
                 [[type.thread]]\nname = 'pooled'\nmatch.runtime_thread = 'pool_*'";
    std::fs::write(&config, rules).unwrap();
    let mut stats = phaseprof();
    stats.args("stats --as-root --by thread --probes children --format json --config".split(' '));
    stats.arg(config.path()).arg("--").arg(python::bare(DEBIAN)).arg(script("dozing.py"));
    let stats: Value = serde_json::from_str(&stdout_of(&mut stats)).unwrap();
    let groups = stats["groups"].as_array().unwrap();
    let pooled =
        groups.iter().find(|it| it["name"] == "pooled").unwrap_or_else(|| panic!("{stats}"));
    assert!(pooled["ticks"].as_u64().unwrap() >= 3 * 40, "{stats}");
    let names =
        pooled["children"].as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap());
    let names = Vec::from_iter(names.map(|name| name.rsplit_once(" (").unwrap().0));
    assert_eq!(names, ["python3"; 3]);
}
