//! `phaseprof diff`

mod command;
mod recorded;

use std::path::Path;
use std::process::Output;

use profiler_tests::phaseprof;

struct Outcome {
    status: i32,
    stdout: String,
    stderr: String,
}

impl Outcome {
    #[track_caller]
    fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).expect(&self.stderr)
    }
}

fn diff(folder: &Path, arguments: &str) -> Outcome {
    let mut command = phaseprof();
    command.current_dir(folder).arg("diff").args(arguments.split(' '));
    let Output { status, stdout, stderr } = command.output().unwrap();
    let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Outcome { status: status.code().unwrap(), stdout, stderr }
}
