//! `phaseprof record`, on the real kernel.

mod bad_input;
mod books;
mod command;
mod labels;
mod oracle;
mod stacks;

use std::path::PathBuf;
use std::process::{Command, Output};

use profiler_tests::recording::{Row, cpu_rows};
use profiler_tests::{phaseprof, workload};

/// A folder for one recording, and for the programs in it.
struct Scene(tempfile::TempDir);

impl Scene {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn recording(&self) -> PathBuf {
        self.path("phaseprof.pb")
    }

    fn rows(&self) -> Vec<Row> {
        cpu_rows(&self.recording())
    }

    /// With `./steps` at hand.
    fn with_steps() -> Self {
        let scene = Self::new();
        workload::compile("steps.c", &scene.path("steps"), &[]);
        scene
    }

    /// With `./annotated` at hand.
    fn with_annotated() -> Self {
        let scene = Self::new();
        workload::compile_annotated("record/annotated.c", &scene.path("annotated"), &[]);
        scene
    }

    fn record(&self, words: &str) -> Command {
        let mut command = phaseprof();
        command.current_dir(self.0.path()).arg("record").args(words.split_whitespace());
        command
    }
}

fn messages(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}
