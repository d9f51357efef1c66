//! The programs of `tests/workloads/requests`, each built once with its language's library.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use profiler_tests::process::stdout_of;
use profiler_tests::{build_folder, go, jits, sdk, workload, workspace};

static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("requests");
    let _ = fs::remove_dir_all(&folder);
    fs::create_dir_all(&folder).unwrap();
    folder
});
static PKG_CONFIG_PATH: LazyLock<PathBuf> = LazyLock::new(|| sdk::install(&FOLDER));

fn with_mode(program: &Path, mode: &str) -> Command {
    let mut command = Command::new(program);
    command.arg(mode);
    command
}

pub fn c(mode: &str) -> Command {
    static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| {
        workload::compile_annotated("requests/service.c", &FOLDER.join("service"), &["-g"])
    });
    with_mode(&PROGRAM, mode)
}

pub fn python(mode: &str) -> Command {
    static SCRIPT: LazyLock<PathBuf> = LazyLock::new(|| {
        let script = FOLDER.join("python/service.py");
        sdk::install_wheel(script.parent().unwrap());
        fs::copy(workload::source("requests/service.py"), &script).map(|_| script).unwrap()
    });
    let mut python = sdk::python_tool("python");
    python.arg(&*SCRIPT).arg(mode);
    python
}

pub fn go(mode: &str) -> Command {
    static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| {
        let (program, mut build) = (FOLDER.join("go-service"), go::build("requests/service"));
        let libraries = format!("-ldflags=-r={}", FOLDER.join("lib").display());
        stdout_of(
            build.env("PKG_CONFIG_PATH", &*PKG_CONFIG_PATH).args([&libraries, "-o"]).arg(&program),
        );
        program
    });
    with_mode(&PROGRAM, mode)
}

pub fn vet_go() {
    let build = go::build("requests/service");
    let mut vet = Command::new(build.get_program());
    vet.envs(build.get_envs().filter_map(|(key, value)| Some((key, value?))));
    vet.env("PKG_CONFIG_PATH", &*PKG_CONFIG_PATH).current_dir(workload::source("requests/service"));
    stdout_of(vet.args(["vet", ".", "phaseprof"]));
    let mut format = Command::new(Path::new(build.get_program()).with_file_name("gofmt"));
    assert_eq!(
        stdout_of(format.arg("-l").args([sdk::folder().join("go"), workload::source("requests")])),
        ""
    );
}

pub fn java(mode: &str) -> Command {
    static JDK: LazyLock<PathBuf> = LazyLock::new(|| {
        let (jdk, build) = (jits::jdk(jits::JAVAS[2]), FOLDER.join("java"));
        let mut make = Command::new("make");
        make.arg("-C")
            .arg(sdk::folder().join("java"))
            .env("CFLAGS", "-O2 -Werror")
            .env("PKG_CONFIG_PATH", &*PKG_CONFIG_PATH);
        stdout_of(make.env("JAVA_HOME", &jdk).env("BUILD", &build));
        let mut javac = Command::new(jdk.join("bin/javac"));
        javac.current_dir(&build).args([
            "-Xlint:all",
            "-Werror",
            "-cp",
            "phaseprof.jar",
            "-d",
            ".",
        ]);
        stdout_of(javac.arg(workload::source("requests/Service.java")));
        jdk
    });
    let (mut java, build) =
        (Command::new(JDK.join("bin/java")), FOLDER.join("java").display().to_string());
    java.args([
        "-XX:-UsePerfData",
        "--enable-native-access=ALL-UNNAMED",
        &format!("-Djava.library.path={build}"),
    ]);
    java.args(["-cp", &format!("{build}/phaseprof.jar:{build}"), "Service", mode]);
    java
}

pub fn node() -> Command {
    let (node, project) = (jits::node(jits::NODES[2]), FOLDER.join("node"));
    let bin = node.parent().unwrap();
    fs::create_dir(&project).unwrap();
    fs::write(project.join("package.json"), "{}").unwrap();
    fs::copy(workload::source("requests/tasks.mjs"), project.join("tasks.mjs")).unwrap();
    let mut npm = Command::new(bin.join("npm"));
    npm.env("PATH", format!("{}:{}", bin.display(), std::env::var("PATH").unwrap()))
        .env("PKG_CONFIG_PATH", &*PKG_CONFIG_PATH);
    // With its headers at hand, node-gyp downloads nothing.
    npm.env("npm_config_nodedir", bin.parent().unwrap()).envs([
        ("CC", "gcc"),
        ("CXX", "g++"),
        ("CFLAGS", "-Werror"),
    ]);
    stdout_of(
        npm.current_dir(&project)
            .args(["install", "--install-links", "--no-audit", "--no-fund"])
            .arg(sdk::folder().join("node")),
    );
    let mut command = Command::new(node);
    command.arg(project.join("tasks.mjs"));
    command
}

pub fn rust() -> Command {
    let folder = FOLDER.join("rust");
    fs::create_dir(&folder).unwrap();
    let manifest = format!(
        r#"package = {{ name = "traced", edition = "2024" }}
        bin = [{{ name = "traced", path = {:?} }}]
        profile.dev.debug = "line-tables-only"
        [workspace]
        [dependencies]
        profiler-sdk = {{ path = {:?}, features = ["opentelemetry"] }}
        opentelemetry = {{ version = "0.33", default-features = false }}
        opentelemetry_sdk = {{ version = "0.33", default-features = false, features = ["trace"] }}
        tracing = {{ version = "0.1", default-features = false }}
        tracing-opentelemetry = {{ version = "0.34", default-features = false }}
        tracing-subscriber = {{ version = "0.3", default-features = false }}"#,
        workload::source("requests/traced.rs"),
        sdk::folder()
    );
    fs::write(folder.join("Cargo.toml"), manifest).unwrap();
    fs::copy(workspace().join("Cargo.lock"), folder.join("Cargo.lock")).unwrap();
    let target = build_folder().with_file_name("example");
    stdout_of(
        Command::new(env!("CARGO"))
            .current_dir(folder)
            .arg("build")
            .arg("--target-dir")
            .arg(&target),
    );
    Command::new(target.join("debug/traced"))
}

pub fn record(flags: &str, command: &Command) -> profiler_tests::recorded::Recorded {
    let words = Vec::from_iter([command.get_program()].into_iter().chain(command.get_args()));
    profiler_tests::recorded::Recorded::of(flags, &Vec::from_iter(words.iter().map(|it| it as _)))
}
