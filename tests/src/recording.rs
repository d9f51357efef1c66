//! Writes a recording, and reads one as users do: through `export` and `report`.

use std::borrow::Borrow;
use std::fs::File;
use std::path::{Path, PathBuf};

use profiler_proto::Batch;
use profiler_proto::file::Writer;
use serde_json::Value;

use crate::phaseprof;
use crate::process::stdout_of;

/// One line of `export --format jsonl`.
#[derive(Clone, Debug)]
pub struct Row(pub Value);

impl Row {
    pub fn text(&self, key: &str) -> &str {
        self.0[key].as_str().unwrap_or_else(|| panic!("no text {key} in {}", self.0))
    }

    pub fn number(&self, key: &str) -> u64 {
        self.0[key].as_u64().unwrap_or_else(|| panic!("no number {key} in {}", self.0))
    }

    pub fn list(&self, key: &str) -> Vec<&str> {
        let list = self.0[key].as_array().unwrap_or_else(|| panic!("no list {key} in {}", self.0));
        list.iter().filter_map(Value::as_str).collect()
    }

    pub fn frames(&self) -> &[Value] {
        self.0["frames"].as_array().map_or(&[], Vec::as_slice)
    }

    /// Leaf first. A frame with no name is left out.
    pub fn functions(&self) -> Vec<&str> {
        self.frames().iter().filter_map(|frame| frame["name"].as_str()).collect()
    }

    pub fn calls(&self, function: &str) -> bool {
        self.functions().contains(&function)
    }
}

pub fn write<B: Borrow<Batch>>(
    path: impl Into<PathBuf>,
    batches: impl IntoIterator<Item = B>,
) -> PathBuf {
    let path = path.into();
    let mut file = Writer::new(File::create(&path).expect("a file")).expect("a header");
    batches.into_iter().for_each(|batch| file.write(batch.borrow()).expect("room for a batch"));
    path
}

pub fn rows(input: &Path, filters: &[&str]) -> Vec<Row> {
    let mut export = phaseprof();
    export.arg("export").arg(input).args(["--format", "jsonl"]).args(filters);
    let lines = stdout_of(&mut export);
    lines.lines().map(|line| Row(serde_json::from_str(line).expect("a JSON line"))).collect()
}

pub fn cpu_rows(input: &Path) -> Vec<Row> {
    rows(input, &[]).into_iter().filter(|row| row.text("kind") == "cpu").collect()
}

pub fn report(input: &Path, arguments: &[&str]) -> Value {
    let mut report = phaseprof();
    report.arg("report").arg(input).args(["--format", "json"]).args(arguments);
    serde_json::from_str(&stdout_of(&mut report)).expect("a JSON report")
}

/// How many samples the rows that `wanted` picks stand for.
pub fn count(rows: &[Row], wanted: impl Fn(&Row) -> bool) -> u64 {
    rows.iter().filter(|row| wanted(row)).map(|row| row.number("count")).sum()
}

pub fn share(rows: &[Row], wanted: impl Fn(&Row) -> bool) -> f64 {
    count(rows, wanted) as f64 / count(rows, |_| true) as f64
}

pub fn whole_share(rows: &[Row]) -> f64 {
    let whole = count(rows, |row| row.text("stack_end") == "root");
    whole as f64 / count(rows, |row| row.text("stack_end") != "no_user_stack") as f64
}
