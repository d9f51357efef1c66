//! The libraries for Go, Java and Node. In each, three tasks take turns, and two of them have labels.

use std::fs;
use std::process::Command;

use profiler_tests::process::stdout_of;
use profiler_tests::recording::rows;
use profiler_tests::{sdk, web};
use serde_json::json;

use crate::programs::{self, record};
use crate::{assert_ids_are_exact, under};

fn assert_labels_follow_their_tasks(command: &Command) {
    let recorded = record("", command);
    assert_ids_are_exact(
        &recorded.rows,
        &format!("first {0:032x} {0:016x}\nsecond {1:032x} {1:016x}", 1, 2),
    );
    for (name, other, number) in [("first", "second", 1), ("second", "first", 2)] {
        for row in under(&recorded.rows, name) {
            assert_eq!([row.list("activities"), row.list("phases")], [[name], ["serve"]]);
            assert_eq!(
                [&row.0["values"], &row.0["attributes"]["version"]],
                [&json!({"number": number}), &json!("1.4")]
            );
        }
        let during = rows(&recorded.path(), &["--during", name]);
        assert_eq!(under(&during, name).len(), under(&recorded.rows, name).len());
        assert!(under(&during, other).is_empty() && under(&during, "neither").is_empty());
    }
    assert!(under(&recorded.rows, "neither").iter().all(|row| row.list("activities").is_empty()));
    let mut markers = Vec::from_iter(
        recorded.rows.iter().filter(|row| row.text("kind") == "marker").map(|row| row.text("name")),
    );
    markers.sort_unstable();
    assert_eq!(markers, ["first", "ready", "second"]);
}

#[test]
fn labels_follow_goroutines() {
    assert_labels_follow_their_tasks(&programs::go("tasks"));
    programs::vet_go();
}

#[test]
fn labels_follow_virtual_threads() {
    assert_labels_follow_their_tasks(&programs::java("tasks"));
}

#[test]
fn labels_follow_async_calls() {
    assert_labels_follow_their_tasks(&programs::node());
}

#[test]
fn the_node_package_passes_its_checks_and_has_its_declarations() {
    web::install_packages();
    let (package, made) = (sdk::folder().join("node"), tempfile::tempdir().unwrap());
    let tool = |name: &str| {
        let mut node = web::program("node");
        node.current_dir(&package).arg(web::folder().join("node_modules/.bin").join(name));
        node
    };
    stdout_of(tool("tsc").arg("--outDir").arg(made.path()));
    stdout_of(
        tool("eslint")
            .arg("--config")
            .arg(web::folder().join("eslint.config.js"))
            .args(["index.js", "tasks.js"]),
    );
    stdout_of(tool("prettier").args(["--check", "index.js", "tasks.js"]));
    let declarations = fs::read_to_string(made.path().join("index.d.ts")).unwrap();
    if std::env::var_os("UPDATE").is_some() {
        fs::write(package.join("index.d.ts"), &declarations).unwrap();
    }
    let is_current = fs::read_to_string(package.join("index.d.ts")).unwrap() == declarations;
    assert!(is_current, "run `UPDATE=1 cargo test --workspace --test requests declarations`");
}
