use std::fs;
use std::process::Command;

use profiler_tests::process::stdout_of;
use profiler_tests::{build_folder, workspace};

use crate::example::{self, sdk};

#[test]
fn the_rust_example_works_in_a_crate_of_its_own() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    example::copy("worker.rs", folder);
    let manifest = format!(
        r#"package = {{ name = "worker", edition = "2024" }}
        bin = [{{ name = "worker", path = "worker.rs" }}]
        profile.dev.debug = false

        [dependencies]
        profiler-sdk = {{ path = {:?}, features = ["tracing"] }}
        tokio = {{ version = "1", features = ["rt"] }}
        tracing = {{ version = "0.1", default-features = false }}
        tracing-subscriber = {{ version = "0.3", default-features = false }}"#,
        sdk()
    );
    fs::write(folder.join("Cargo.toml"), manifest).unwrap();
    for pins in ["Cargo.lock", "rust-toolchain.toml"] {
        fs::copy(workspace().join(pins), folder.join(pins)).unwrap();
    }
    let target = build_folder().with_file_name("example");
    let mut cargo = Command::new(env!("CARGO"));
    stdout_of(cargo.current_dir(folder).arg("build").arg("--target-dir").arg(&target));
    example::check(&[&target.join("debug/worker")]);
}
