//! The packages, installed under a folder and run as their unit says.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use profiler_tests::agent::Agent;
use profiler_tests::host::Host;
use profiler_tests::process::stdout_of;
use profiler_tests::recording::{self, count, cpu_rows, share, whole_share};
use profiler_tests::{build_folder, servers, tools};

use crate::policies::Paused;
use crate::{assert_cpu_ms, assert_has, of_type, steps_type};

const CONFIG: &str = "etc/phaseprof/agent.toml";
const UNIT: &str = "usr/lib/systemd/system/phaseprof.service";

fn dpkg(root: &Path) -> Command {
    let mut dpkg = Command::new("dpkg");
    dpkg.arg(format!("--root={}", root.display())).arg("--log=/dev/null");
    dpkg.arg("--force-depends,script-chrootless");
    dpkg
}

/// Gives the package.
fn install(root: &Path) -> PathBuf {
    let mut package = Command::new(build_folder().join("xtask"));
    let package =
        stdout_of(package.args(["package", "--no-build", "--format=deb", "-o"]).arg(root));
    install_package(root, Path::new(package.trim()));
    package.trim().into()
}

fn install_package(root: &Path, package: &Path) {
    fs::create_dir_all(root.join("var/lib/dpkg")).unwrap();
    stdout_of(dpkg(root).arg("--install").arg(package));
}

/// The first release had its configuration as a conffile, which profiled nothing.
fn install_first_release(root: &Path, config: &str) {
    let (tree, package) = (root.join("old"), root.join("old.deb"));
    let control = include_str!("../../../packaging/debian/control").to_owned()
        + "Version: 0.0.1\nArchitecture: amd64\n";
    for (path, text) in [
        ("DEBIAN/control", &*control),
        ("DEBIAN/conffiles", &format!("/{CONFIG}\n")),
        (CONFIG, config),
    ] {
        fs::create_dir_all(tree.join(path).parent().unwrap()).unwrap();
        fs::write(tree.join(path), text).unwrap();
    }
    stdout_of(Command::new("dpkg-deb").arg("--build").args([&tree, &package]));
    install_package(root, &package);
}

#[test]
fn a_new_install_names_every_service_and_an_upgrade_changes_no_configuration() {
    let host = Host::boot();
    let [new, unedited, edited] = ["new", "unedited", "edited"].map(|it| host.folder().join(it));
    let package = install(&new);
    for (root, config) in [(&unedited, "frequency = 99\n"), (&edited, "frequency = 49\n")] {
        install_first_release(root, "frequency = 99\n");
        fs::write(root.join(CONFIG), config).unwrap();
        (0..2).for_each(|_| install_package(root, &package));
        assert_eq!(fs::read_to_string(root.join(CONFIG)).unwrap(), config);
    }

    // Only what would reach outside the test is changed.
    let config = fs::read_to_string(new.join(CONFIG)).unwrap().replace("= 4243", "= 'off'");
    let config = config.replace("/var/lib/phaseprof/", "").replace("/run/phaseprof/", "");
    let mut agent = Agent::start_as(&host, &config, Command::new(new.join("usr/bin/phaseprof")));
    let mut shop = host.steps("spin=300 wait");
    shop.env("OTEL_SERVICE_NAME", "shop").env("OTEL_RESOURCE_ATTRIBUTES", "team=cart");
    let _shop = Paused::start(&host, &mut shop);
    agent.stop();
    let report = recording::report(&agent.spool(), &["--by=type,attribute:team", "--type=shop"]);
    assert_eq!(report["groups"][0]["labels"]["attribute:team"], "cart", "{report}");
}

fn setting(root: &Path, key: &str) -> Vec<String> {
    let unit = fs::read_to_string(root.join(UNIT)).unwrap();
    let value = unit.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix('=')).unwrap();
    value.split(' ').map(str::to_owned).collect()
}

/// The system calls that these names and groups of systemd's stand for.
fn system_calls(names: Vec<String>) -> BTreeSet<String> {
    let members = |name: String| {
        if !name.starts_with('@') {
            return BTreeSet::from([name]);
        }
        let list = stdout_of(Command::new("systemd-analyze").args(["syscall-filter", &name]));
        let lines = list.lines().skip(1).map(|line| line.trim().to_owned());
        system_calls(lines.filter(|line| !line.starts_with('#')).collect())
    };
    names.into_iter().flat_map(members).collect()
}

#[test]
fn the_package_has_a_sound_unit_configuration_and_manuals() {
    tools::apt(&["systemd"]);
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path();
    install(root);
    let config = root.join(CONFIG);
    let check = || {
        let mut check = Command::new(root.join("usr/bin/phaseprof"));
        stdout_of(check.args(["agent", "--check", "--config"]).arg(&config))
    };
    check();
    let examples =
        fs::read_to_string(&config).unwrap().replace("\n# ", "\n## ").replace("\n#", "\n");
    fs::write(&config, examples).unwrap();
    assert_has(&check(), "api");

    let page = root.join("usr/share/man/man1/phaseprof-agent.1.gz");
    assert_has(&stdout_of(Command::new("zcat").arg(page)), "check");
    let script = root.join("usr/share/bash-completion/completions/phaseprof");
    let complete = "source $0; COMP_WORDS=(phaseprof unt); COMP_CWORD=1; _phaseprof phaseprof unt phaseprof; echo $COMPREPLY";
    assert_eq!(stdout_of(Command::new("bash").args(["-c", complete]).arg(script)), "untag\n");

    let unit = root.join("phaseprof.service");
    let text = fs::read_to_string(root.join(UNIT)).unwrap();
    fs::write(&unit, text.replace("=/usr/bin/", &format!("={}/usr/bin/", root.display()))).unwrap();
    let analyze =
        |words: &[&str]| Command::new("systemd-analyze").args(words).arg(&unit).output().unwrap();
    let verdict = analyze(&["verify", "--man=no"]);
    let complaints = String::from_utf8_lossy(&verdict.stderr);
    assert!(verdict.status.success() && !complaints.contains("phaseprof"), "{complaints}");
    let exposure = analyze(&["security", "--offline=yes", "--threshold=50"]);
    let findings = String::from_utf8_lossy(&exposure.stdout);
    assert!(exposure.status.success(), "{findings}");
    // Other settings can take back what the unit grants, as `ProtectKernelLogs` does.
    assert_has(&findings, "Service has access to kernel logging");
    assert_has(&findings, "Service has administrator privileges");

    stdout_of(dpkg(root).args(["--purge", "phaseprof"]));
    assert!(!config.exists() && !root.join(UNIT).exists());
}

#[test]
fn the_rpm_and_the_archive_have_the_same_files_and_need_only_an_old_glibc() {
    tools::apt(&["busybox-static"]);
    let folder = tempfile::tempdir().unwrap();
    let mut package = Command::new(build_folder().join("xtask"));
    let made = stdout_of(
        package.args(["package", "--no-build", "--format=rpm,tar", "-o"]).arg(folder.path()),
    );
    let [rpm, archive] = made.lines().collect::<Vec<_>>()[..] else { panic!("{made}") };
    let (installed, unpacked) = (folder.path().join("installed"), folder.path().join("unpacked"));
    let on_installed = |words: &[&str]| {
        stdout_of(
            Command::new("rpm").arg("--root").arg(&installed).arg("--dbpath=/rpmdb").args(words),
        )
    };
    // Its scripts need a shell.
    fs::create_dir_all(installed.join("bin")).unwrap();
    for name in ["sh", "cp"] {
        fs::copy("/bin/busybox", installed.join("bin").join(name)).unwrap();
    }
    on_installed(&["--install", "--nodeps", rpm]);
    fs::create_dir(&unpacked).unwrap();
    stdout_of(
        Command::new("tar").args(["--strip-components=1", "-xf", archive, "-C"]).arg(&unpacked),
    );
    stdout_of(
        Command::new("diff").arg("-r").args([&installed, &unpacked].map(|it| it.join("usr"))),
    );
    stdout_of(Command::new("diff").args([&installed, &unpacked].map(|it| it.join(CONFIG))));
    fs::write(installed.join(CONFIG), "frequency = 49").unwrap();
    on_installed(&["--upgrade", "--force", "--nodeps", rpm]);
    assert_eq!(fs::read_to_string(installed.join(CONFIG)).unwrap(), "frequency = 49");
    let mut check = Command::new(unpacked.join("usr/bin/phaseprof"));
    stdout_of(check.args(["agent", "--check", "--config"]).arg(unpacked.join(CONFIG)));
    assert_eq!(on_installed(&["-q", "--configfiles", "phaseprof"]), "/etc/phaseprof/agent.toml\n");

    // rpm has read these from the program.
    let needs = on_installed(&["-q", "--requires", "phaseprof"]);
    assert_has(&needs, "libc.so.6(GLIBC_2.");
    let basics =
        ["ld-linux", "libc.", "libdl.", "libgcc_s.", "libm.", "libpthread.", "librt.", "libutil."];
    for need in needs.lines().filter(|need| need.contains(".so")) {
        let minor = need.split_once("GLIBC_2.").and_then(|(_, rest)| rest.split(['.', ')']).next());
        assert!(minor.is_none_or(|minor| minor.parse::<u32>().unwrap() <= 28), "{need}");
        assert!(basics.iter().any(|library| need.starts_with(library)), "{need}");
    }
}

#[test]
fn the_installed_agent_needs_only_what_its_unit_grants() {
    tools::apt(&["strace", "systemd"]);
    let host = Host::boot();
    let (root, trace) = (host.folder().join("root"), host.folder().join("trace"));
    install(&root);
    // Another user's program, which only that user may read.
    let as_nobody = |words| {
        let steps = servers::words(&host.steps(words));
        std::os::unix::fs::chown(&steps[0], Some(65534), None).unwrap();
        stdout_of(Command::new("chmod").arg("700").arg(&steps[0]));
        let mut command = Command::new("setpriv");
        command.args(["--reuid=65534", "--regid=65534", "--clear-groups"]).args(steps);
        command
    };
    let mut early = Paused::start(&host, &mut as_nobody("early wait spin=400 wait"));

    let mut granted = setting(&root, "CapabilityBoundingSet");
    // Where the manual says that this one can go, the others must be enough.
    let paranoia = fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap();
    granted.retain(|name| name != "CAP_SYS_ADMIN" || paranoia.trim().parse::<i32>().unwrap() > 2);
    let bounding = format!("--bounding-set=-all,{}", granted.join(",").replace("CAP_", "+"));
    let mut program = Command::new("setpriv");
    program.arg(bounding.to_lowercase()).args(["--inh-caps=-all", "--no-new-privs"]);
    program.args(["strace", "-Dfqq", "-o"]).arg(&trace).arg(root.join("usr/bin/phaseprof"));
    let receiver = crate::receiver::Receiver::start(crate::receiver::Mood::Down);
    let config = "frequency = 499\nmetrics_listen = 0".to_owned() + &receiver.table("");
    let config = config + &steps_type("early", "") + &steps_type("late", "");
    let mut agent = Agent::start_as(&host, &config, program);
    let status = fs::read_to_string(format!("/proc/{}/status", agent.process.pid())).unwrap();
    let held = status.lines().find_map(|line| line.strip_prefix("CapEff:\t")).unwrap();
    assert_eq!(u64::from_str_radix(held, 16).unwrap().count_ones() as usize, granted.len());
    early.resume();
    let _late = Paused::start(&host, &mut as_nobody("late spin=400 wait"));
    agent.wait_for_batches(2);
    agent.stop();

    let rows = cpu_rows(&agent.spool());
    for name in ["early", "late"] {
        let rows = of_type(&rows, name);
        assert_cpu_ms(&rows, 400.0);
        assert!(whole_share(&rows) > 0.9 && share(&rows, |row| row.calls("spin")) > 0.8, "{name}");
    }
    let unnamed_in_kernel =
        |it: &serde_json::Value| it["kind"] == "kernel" && !it["name"].is_string();
    assert_eq!(count(&rows, |row| row.frames().first().is_some_and(unnamed_in_kernel)), 0);

    let (allowed, trace) =
        (system_calls(setting(&root, "SystemCallFilter")), fs::read(trace).unwrap());
    let trace = String::from_utf8_lossy(&trace);
    let calls =
        trace.lines().filter_map(|line| Some(line.split_whitespace().nth(1)?.split_once('(')?.0));
    let calls: BTreeSet<String> = calls.filter(|call| *call != "???").map(str::to_owned).collect();
    assert!(calls.contains("bpf"));
    assert_eq!(calls.difference(&allowed).collect::<Vec<_>>(), [""; 0]);
}
