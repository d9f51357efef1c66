//! Container images, as archives in the OCI layout.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use anyhow::{Context as _, Result};
use profiler_tests::architecture::Architecture;
use profiler_tests::process::stdout_of;
use profiler_tests::tools;
use serde_json::{Value, json};
use sha2::{Digest as _, Sha256};

use super::tree::{self, PROGRAM, copy};
use crate::{cross, shell};

const MEDIA_TYPE: &str = "application/vnd.oci.image";
/// Those that the host lends the image, by architecture.
const PACKAGES: [[&str; 3]; 2] = [
    ["ca-certificates", "libc6", "libgcc-s1"],
    ["ca-certificates", "libc6-arm64-cross", "libgcc-s1-arm64-cross"],
];
const CERTIFICATES: &str = "etc/ssl/certs/ca-certificates.crt";
/// The same files give the same digests.
const TAR: [&str; 6] =
    ["--owner=0", "--group=0", "--numeric-owner", "--sort=name", "--mtime=@0", "--create"];

/// Fills `root` with the program, its libraries and the authorities' certificates. It has no shell.
pub fn fill(root: &Path, installed: &Path, architecture: Architecture) -> Result<()> {
    let packages = PACKAGES[architecture as usize];
    tools::apt(&packages);
    match architecture {
        Architecture::Amd64 => add_program(root, &installed.join(PROGRAM), PROGRAM)?,
        Architecture::Arm64 => add_foreign_program(root, &installed.join(PROGRAM), architecture)?,
    }
    copy(&Path::new("/").join(CERTIFICATES), &root.join(CERTIFICATES), 0o644)?;
    for package in packages {
        let terms = format!("usr/share/doc/{package}/copyright");
        copy(&Path::new("/").join(&terms), &root.join(terms), 0o644)?;
    }
    for file in [tree::CONFIG, tree::LICENCES[0], tree::LICENCES[1]] {
        copy(&installed.join(file), &root.join(file), 0o644)?;
    }
    fs::write(root.join("etc/passwd"), "root:x:0:0::/:\n")?;
    fs::create_dir_all(root.join("var/tmp"))?;
    std::os::unix::fs::symlink("var/tmp", root.join("tmp"))?;
    shell::run(Command::new("chmod").args(["-R", "u=rwX,go=rX"]).arg(root))?;
    shell::run(Command::new("chmod").arg("1777").arg(root.join("var/tmp")))
}

/// Copies a program to `path` under `root`, with this host's libraries that it needs.
pub fn add_program(root: &Path, program: &Path, path: &str) -> Result<()> {
    // It fails for a static program, which needs none.
    let libraries = Command::new("ldd").arg(program).env_remove("LD_LIBRARY_PATH").output()?.stdout;
    for library in String::from_utf8(libraries)?.split_whitespace().filter(|it| it.starts_with('/'))
    {
        copy(Path::new(library), &root.join(&library[1..]), 0o755)?;
    }
    copy(program, &root.join(path), 0o755)
}

fn add_foreign_program(root: &Path, program: &Path, architecture: Architecture) -> Result<()> {
    let mut list = cross::command(architecture, program);
    let list = stdout_of(list.env("QEMU_SET_ENV", "LD_TRACE_LOADED_OBJECTS=1"));
    for name in list.split_whitespace().filter_map(|it| Some(it.rsplit_once('/')?.1)) {
        copy(&architecture.libraries().join(name), &root.join("lib").join(name), 0o755)?;
    }
    copy(program, &root.join(PROGRAM), 0o755)
}

/// Makes an image of one layer. `name` is such as `docker.io/library/phaseprof:1.0`.
pub fn pack(
    (root, architecture): (&Path, Architecture),
    name: &str,
    entry_point: &[&str],
    gzip: &str,
    output: &Path,
) -> Result<()> {
    let layout = tempfile::tempdir()?;
    let (blobs, draft) = (layout.path().join("blobs/sha256"), layout.path().join("draft"));
    fs::create_dir_all(&blobs)?;
    let keep_draft = |kind: &str| {
        let (hash, size) = (sha256(&draft)?, fs::metadata(&draft)?.len());
        fs::rename(&draft, blobs.join(&hash))?;
        let (media_type, digest) = (format!("{MEDIA_TYPE}.{kind}"), format!("sha256:{hash}"));
        anyhow::Ok(json!({ "mediaType": media_type, "digest": digest, "size": size }))
    };
    let keep = |kind: &str, document: Value| {
        fs::write(&draft, document.to_string())?;
        keep_draft(&format!("{kind}.v1+json"))
    };
    let archive = |folder: &Path, file: &Path| {
        stdout_of(Command::new("tar").args(TAR).arg("-f").arg(file).arg("-C").arg(folder).arg("."))
    };

    archive(root, &draft);
    let unpacked = format!("sha256:{}", sha256(&draft)?);
    shell::run(Command::new("gzip").arg(gzip).arg(&draft))?;
    fs::rename(draft.with_extension("gz"), &draft)?;
    let layer = keep_draft("layer.v1.tar+gzip")?;
    let process = json!({ "Entrypoint": entry_point, "Env": ["PATH=/usr/bin"] });
    let files = json!({ "type": "layers", "diff_ids": [unpacked] });
    let config = json!({ "architecture": architecture.debian(), "os": "linux", "config": process, "rootfs": files });
    let (config, media_type) = (keep("config", config)?, format!("{MEDIA_TYPE}.manifest.v1+json"));
    let manifest =
        json!({ "schemaVersion": 2, "mediaType": media_type, "config": config, "layers": [layer] });
    let mut manifest = keep("manifest", manifest)?;
    let (_, tag) = name.rsplit_once(':').context("an image's name needs a tag")?;
    manifest["annotations"] =
        json!({ "io.containerd.image.name": name, "org.opencontainers.image.ref.name": tag });
    let index = json!({ "schemaVersion": 2, "manifests": [manifest] });
    fs::write(layout.path().join("index.json"), index.to_string())?;
    fs::write(layout.path().join("oci-layout"), r#"{"imageLayoutVersion":"1.0.0"}"#)?;
    archive(layout.path(), output);
    Ok(())
}

fn sha256(file: &Path) -> Result<String> {
    let mut hasher = Sha256::new();
    std::io::copy(&mut File::open(file)?, &mut hasher)?;
    Ok(format!("{:x}", hasher.finalize()))
}
