//! The gate, on recordings of a real program.

use profiler_tests::phaseprof;
use profiler_tests::process::stdout_of;
use profiler_tests::workload::compile;
use tempfile::TempDir;

use crate::diff;

#[test]
fn reruns_pass_nineteen_times_in_twenty_and_a_planted_regression_is_named() {
    let folder = TempDir::new().unwrap();
    let folder = folder.path();
    let program = compile("diff/stages.c", &folder.join("stages"), &[]);
    let rebuilt = compile("diff/stages.c", &folder.join("rebuilt"), &["-DREGRESSION"]);
    // These are 5,000 samples, in which a stage's noise is near the limit.
    let record = |program, output: &str| {
        let mut record = phaseprof();
        record.current_dir(folder).args(["record", "-F", "4999", "-o", output, "--"]);
        stdout_of(record.arg(program).arg("1000"));
    };
    record(&rebuilt, "worse.pb");
    (0..=20).for_each(|run| record(&program, &format!("{run}.pb")));

    let gate =
        |a: &str, b: &str| diff(folder, &format!("{a}.pb {b}.pb --fail-above 5% --format json"));
    let reruns = (0..20).map(|run| gate(&run.to_string(), &(run + 1).to_string()));
    let failures: Vec<_> =
        reruns.filter(|it| it.status != 0).map(|it| it.json()["gate"].take()).collect();
    let caught = (0..20).map(|run| gate(&run.to_string(), "worse"));
    let is_named = |it: &crate::Outcome| it.json()["gate"]["regressions"][0]["name"] == "render";
    let caught = caught.filter(|it| it.status == 1 && is_named(it)).count();
    println!(
        "{} of 20 reruns passed; the regression was named in {caught} of 20",
        20 - failures.len()
    );
    assert!(failures.len() <= 1, "{failures:#?}");
    assert!(caught >= 19, "{}", diff(folder, "0.pb worse.pb").stdout);
}
