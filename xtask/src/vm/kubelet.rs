//! The fleet tutorial on a real node: a kubelet, containerd and runc, in QEMU. The control plane runs
//! on the host.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use profiler_tests::cluster::{self, ADMINISTRATOR, Cluster, SERVICE_ADDRESSES, tutorial};
use profiler_tests::process::{Running, stdout_of};
use profiler_tests::{build_folder, tools, workload};
use serde_json::json;

use super::guest;
use super::kernel::Catalogue;
use crate::package::{Tree, image};
use crate::shell::{self, cargo};

/// The API server reaches the kubelet by this name.
const NODE: &str = "localhost";
/// As the tutorial calls it.
const IMAGE: &str = concat!("registry.example/you/phaseprof:", env!("CARGO_PKG_VERSION"));
/// In the order in which Linux 6.1 needs them.
#[rustfmt::skip]
const MODULES: [&str; 10] = [
    "virtio_ring", "virtio", "virtio_pci_legacy_dev", "virtio_pci_modern_dev", "virtio_pci",
    "failover", "net_failover", "virtio_net", "veth", "overlay",
];
#[rustfmt::skip]
const PROGRAMS: [&str; 8] = [
    "/usr/bin/containerd", "/usr/bin/containerd-shim-runc-v2", "/usr/bin/ctr", "/usr/sbin/runc",
    "/usr/lib/cni/ptp", "/usr/lib/cni/host-local", "/usr/lib/cni/loopback", "/usr/sbin/dnsmasq",
];
/// The node has the image already. An emulated agent would be over its budget.
const STAND_INS: &str = r#"
cargo() { :; }
skopeo() { :; }
helm() { command helm "$@" --set agent.config.cpu_budget=200%,agent.config.frequency=49; }
"#;
const LIMIT: Duration = Duration::from_mins(30);

pub fn run() -> Result<()> {
    shell::run(&mut cargo(&["build", "--workspace", "--locked"]))?;
    tools::apt(&["qemu-system-x86", "busybox-static", "e2fsprogs", "xz-utils"]);
    tools::apt(&["containerd", "runc", "containernetworking-plugins", "dnsmasq-base"]);
    let folder = build_folder().join("kubelet");
    let _ = fs::remove_dir_all(&folder);
    let (root, catalogue) = (folder.join("root"), Catalogue::read(Default::default())?);
    let kernel = catalogue.fetch_with(&catalogue.find("6.1")?, &MODULES)?;
    fill(&root)?;
    fs::create_dir(root.join("modules"))?;
    for (number, name) in MODULES.iter().enumerate() {
        fs::copy(kernel.module(name), root.join(format!("modules/{number}-{name}.ko")))?;
    }

    let mut cluster = Cluster::start();
    cluster.start_controllers();
    cluster.start_scheduler();
    fs::copy(cluster.certificate(), root.join("etc/ca.crt"))?;
    let kubeconfig =
        cluster::kubeconfig("https://10.96.0.1", "/etc/ca.crt".as_ref(), ADMINISTRATOR);
    fs::write(root.join("etc/kubeconfig"), kubeconfig)?;
    let _guest = boot(&kernel.image(), &folder)?;
    let volume = json!({
        "capacity": { "storage": "20Gi" }, "accessModes": ["ReadWriteOnce"], "hostPath": { "path": "/volume" },
    });
    cluster.create(
        "/api/v1/persistentvolumes",
        &json!({ "metadata": { "name": "store" }, "spec": volume }),
    );

    let started = Instant::now();
    let pause = || {
        let events = || cluster.kubectl("get events -A");
        ensure!(started.elapsed() < LIMIT, "gave up:\n{}see {}", events(), folder.display());
        sleep(Duration::from_secs(5));
        Ok(())
    };
    while !cluster.kubectl("get nodes").contains(" Ready ") {
        pause()?;
    }
    // The controller that would do this does not run.
    cluster.patch(&format!("/api/v1/nodes/{NODE}"), &json!({ "spec": { "taints": null } }));
    tutorial::deploy_shop(&cluster);
    let mut shell = tutorial::start(&cluster, STAND_INS);
    let status = loop {
        match shell.0.try_wait()? {
            Some(status) => break status,
            None => pause()?,
        }
    };
    println!("{}", tutorial::output(&cluster));
    ensure!(status.success(), "the tutorial failed: the node's log is in {}", folder.display());
    tutorial::check(&cluster, NODE);
    stdout_of(&mut tutorial::uninstall(&cluster));
    println!("ok    the tutorial on a real kubelet, {:.0?}", started.elapsed());
    Ok(())
}

/// The node's files.
fn fill(root: &Path) -> Result<()> {
    let kubelet = cluster::programs().join("kubelet");
    for program in PROGRAMS.iter().map(Path::new).chain([&*kubelet]) {
        let name = program.file_name().unwrap_or_default().display();
        image::add_program(root, program, &format!("usr/bin/{name}"))?;
    }
    image::add_program(root, "/bin/busybox".as_ref(), "bin/busybox")?;
    ["dev", "etc", "images"].iter().try_for_each(|it| fs::create_dir_all(root.join(it)))?;
    fs::write(root.join("init"), include_str!("node.sh"))?;
    shell::run(Command::new("chmod").arg("+x").arg(root.join("init")))?;

    let (images, small) = (root.join("images"), tempfile::tempdir()?);
    Tree::of(Default::default(), &build_folder(), small.path())?
        .image(IMAGE, &images.join("phaseprof"))?;
    workload::compile("steps.c", &small.path().join("steps"), &["-static"]);
    fs::copy("/bin/busybox", small.path().join("busybox"))?;
    shell::run(Command::new("chmod").arg("755").arg(small.path()))?;
    image::pack(
        (small.path(), Default::default()),
        tutorial::SHOP_IMAGE,
        &["/steps"],
        "-1n",
        &images.join("steps"),
    )?;
    let pause = ["/busybox", "sleep", "1d"];
    image::pack(
        (small.path(), Default::default()),
        "registry.example/pause:1",
        &pause,
        "-1n",
        &images.join("pause"),
    )
}

fn boot(kernel: &Path, folder: &Path) -> Result<Running> {
    let mut format = Command::new("mke2fs");
    stdout_of(format.current_dir(folder).args(["-qt", "ext4", "-d", "root", "disk", "4G"]));
    fs::remove_dir_all(folder.join("root"))?;
    let mut qemu = Command::new("qemu-system-x86_64");
    qemu.current_dir(folder).args(guest::MACHINE).args(["-m", "3072", "-serial", "file:console"]);
    qemu.args(["-drive", "file=disk,format=raw,if=none,id=disk,cache=unsafe"]);
    qemu.args(["-device", "nvme,serial=disk,drive=disk", "-nic"]);
    qemu.arg(format!(
        "user,model=virtio-net-pci,net={SERVICE_ADDRESSES},host=10.96.0.1,hostfwd=tcp:127.0.0.1:10250-:10250"
    ));
    let root = "console=ttyS0 root=/dev/nvme0n1 rw rootwait devtmpfs.mount=1 init=/init";
    qemu.arg("-kernel").arg(kernel).args(["-append", &format!("{} {root}", guest::OPTIONS)]);
    Ok(Running::start(qemu.stdin(Stdio::null()).stderr(File::create(folder.join("qemu.log"))?)))
}
