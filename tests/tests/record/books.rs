//! Every sample arrives, or is counted as lost.

use std::fs::{self, File};
use std::io::{BufRead as _, BufReader, Read as _, Write as _};
use std::net::TcpListener;
use std::process::Command;

use profiler_tests::process::stdout_of;
use profiler_tests::recording::{Row, count, report};
use profiler_tests::{tools, workspace};

use crate::{Scene, messages};

#[test]
fn the_books_balance_when_the_ring_is_too_small() {
    let scene = Scene::with_steps();
    // The command stops the profiler for half of its work.
    let script = "./steps spin=500; kill -STOP $PPID; ./steps spin=500; kill -CONT $PPID";
    let output = scene.record("-F 1999 --ring-size 16KiB -- sh -c").arg(script).output().unwrap();
    assert!(
        output.status.success() && messages(&output).contains("ring_full"),
        "{}",
        messages(&output)
    );

    let report = report(&scene.recording(), &[]);
    let figure = |name: &str| report[name].as_u64().unwrap();
    assert!(
        figure("samples") > 100 && report["lost"]["ring_full"].as_u64().unwrap() > 500,
        "{}",
        report["lost"]
    );
    assert!(report["lost"].get("unaccounted").is_none());
    assert_eq!(figure("samples") + figure("samples_lost"), figure("samples_taken"));
    assert!(figure("samples_taken") >= 1700, "a second of CPU time calls for 1,999");
}

#[test]
fn mappings_that_overflow_are_counted_and_read_again() {
    let scene = Scene::with_steps();
    // Each program leaves over 300 bytes of records, in one CPU's ring of 256 KiB.
    let script = "kill -STOP $PPID; for n in $(seq 1500); do /bin/true; done; \
                  ./steps spin=1500 & sleep 0.1; kill -CONT $PPID; wait";
    let mut record = scene.record("-F 199 --ring-size 32MiB -- taskset -c 0 sh -c");
    stdout_of(record.arg(script));

    let lost = &report(&scene.recording(), &[])["lost"];
    assert!(lost["side_band_lost"].as_u64() > Some(1500), "{lost}");
    let is_named = |row: &Row| row.calls("spin") && row.text("stack_end") == "root";
    assert!(count(&scene.rows(), is_named) > 150);
}

#[test]
fn an_upload_is_a_batch_that_protoc_decodes() {
    tools::apt(&["protobuf-compiler"]);
    let (scene, listener) = (Scene::with_steps(), TcpListener::bind("127.0.0.1:0").unwrap());
    let url = format!("http://{}", listener.local_addr().unwrap());
    let receiver = std::thread::spawn(move || {
        let mut stream = BufReader::new(listener.accept().unwrap().0);
        let lines = stream.by_ref().lines().map(|line| line.unwrap().to_lowercase());
        let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        let len = head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
        let mut body = vec![0; len.parse().unwrap()];
        stream.read_exact(&mut body).unwrap();
        stream.get_mut().write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n").unwrap();
        (head, body)
    });
    stdout_of(
        &mut scene.record(&format!("--batch-interval 10m --upload {url} -- ./steps spin=300")),
    );

    let (head, body) = receiver.join().unwrap();
    for line in [
        "post /v1/batches http/1.1",
        "content-type: application/x-protobuf",
        "content-encoding: zstd",
    ] {
        assert!(head.iter().any(|found| found == line), "{head:?}");
    }
    fs::write(scene.path("batch"), zstd::decode_all(&body[..]).unwrap()).unwrap();
    let schema = fs::read_to_string(workspace().join("proto/phaseprof.proto")).unwrap();
    let package = schema
        .lines()
        .find_map(|line| line.strip_prefix("package "))
        .unwrap()
        .trim_end_matches(';');
    let mut protoc = Command::new("protoc");
    protoc
        .current_dir(workspace().join("proto"))
        .arg(format!("--decode={package}.Batch"))
        .arg("phaseprof.proto");
    let text = stdout_of(protoc.stdin(File::open(scene.path("batch")).unwrap()));
    let taken = &report(&scene.recording(), &[])["samples_taken"];
    assert!(
        text.contains("strings: \"spin\"") && text.contains(&format!("samples_taken: {taken}\n")),
        "{text}"
    );
}

#[test]
fn a_failed_upload_leaves_the_batches_in_the_file() {
    let (scene, listener) = (Scene::with_steps(), TcpListener::bind("127.0.0.1:0").unwrap());
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let _ = stream.read(&mut [0; 1 << 16]);
            let _ = stream.write_all(b"HTTP/1.1 400 Bad Request\r\nContent-Length: 0\r\n\r\n");
            let _ = std::io::copy(&mut stream, &mut std::io::sink());
        }
    });
    let output = scene.record(&format!("--upload {url} -- ./steps spin=300")).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(messages(&output).contains("in phaseprof.pb alone"), "{}", messages(&output));
    assert!(scene.rows().iter().any(|row| row.calls("spin")));
}
