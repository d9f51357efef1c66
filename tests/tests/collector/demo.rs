//! `cargo xtask demo --serve`

use std::io::{BufRead as _, BufReader};
use std::net::TcpStream;
use std::process::{Command, Stdio};

use profiler_tests::build_folder;
use profiler_tests::collector::Client;
use profiler_tests::host::Host;
use profiler_tests::process::wait_for;
use serde_json::{Value, json};

#[test]
fn the_demo_serves_its_service_until_it_is_interrupted() {
    let (host, mut xtask) = (Host::boot(), Command::new(build_folder().join("xtask")));
    xtask.args(["demo", "--serve", "--no-build"]).stdout(Stdio::piped());
    let mut demo = host.start(&mut xtask);
    let mut lines = BufReader::new(demo.0.stdout.take().unwrap()).lines();
    let line = lines.next().unwrap().unwrap();
    let (address, query) = line.strip_prefix("Open http://").unwrap().split_once('/').unwrap();

    let client = Client::new(&format!("http://{address}"));
    assert!(client.bytes(&format!("/{query}"), &[]).starts_with(b"<!doctype html>"));
    wait_for("every type", || {
        let labels: Value = serde_json::from_slice(&client.bytes("/v1/labels", &[])).unwrap();
        let has = |name| labels["types"].as_array().unwrap().contains(&json!(name));
        ["gateway", "indexer", "worker"].into_iter().all(has).then_some(())
    });
    demo.signal(libc::SIGINT);
    assert!(demo.0.wait().unwrap().success());
    assert!(TcpStream::connect(address).is_err());
}
