//! Who is let in, and what is refused.

use std::io::{Read as _, Write as _};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt as _;
use std::os::unix::process::CommandExt as _;
use std::process::Command;
use std::time::{Duration, Instant};

use profiler_proto::{Batch, encode_body};
use profiler_tests::collector::{Client, Collector, Port, Store};
use profiler_tests::process::{Running, stdout_of, wait_for};
use profiler_tests::{phaseprof, phaseprof_path, tools};
use reqwest::blocking::RequestBuilder;

use crate::fleet::{numbered, stored_numbers};

const WRITE_TOKEN: &str = "write-0123456789abcdef";
const READ_TOKEN: &str = "read-0123456789abcdef";
const READ_ROUTES: [&str; 5] = ["/v1/page", "/v1/batches", "/v1/sum", "/v1/labels", "/metrics"];

fn start(flags: &[&str]) -> (Collector, Client, Store) {
    let store = Store::sqlite();
    let collector = Collector::start(&store.location(), flags);
    let client = collector.client();
    (collector, client, store)
}

fn status(request: RequestBuilder) -> u16 {
    request.send().unwrap().status().as_u16()
}

fn body() -> Vec<u8> {
    encode_body(&numbered(0))
}

/// Sends an upload's head, and none of its body.
fn begin_upload(collector: &Collector, length_header: &str) -> TcpStream {
    let mut stream = TcpStream::connect(collector.address()).unwrap();
    let head = format!(
        "POST /v1/batches HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/x-protobuf\r\n\
         Content-Encoding: zstd\r\n{length_header}\r\n\r\n"
    );
    stream.write_all(head.as_bytes()).unwrap();
    stream
}

fn status_on(stream: &mut TcpStream) -> u16 {
    let mut start = [0; "HTTP/1.1 200".len()];
    stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    stream.read_exact(&mut start).unwrap();
    str::from_utf8(&start[9..]).unwrap().parse().unwrap()
}

#[test]
fn each_kind_of_token_does_one_thing() {
    let folder = tempfile::tempdir().unwrap();
    let [write, read] = [WRITE_TOKEN, READ_TOKEN].map(|token| {
        let path = folder.path().join(&token[..4]);
        std::fs::write(&path, format!("# a comment\nanother-{token}\n{token}\n")).unwrap();
        path.display().to_string()
    });
    let (collector, client, _store) = start(&["--write-tokens", &write, "--read-tokens", &read]);
    for (token, writing, reading) in
        [("wrong", 401, 401), (READ_TOKEN, 403, 200), (WRITE_TOKEN, 200, 403)]
    {
        assert_eq!(status(client.upload(body()).bearer_auth(token)), writing);
        for route in READ_ROUTES {
            assert_eq!(status(client.get(route).bearer_auth(token)), reading, "{route}");
            assert_eq!(status(client.get(route).basic_auth("me", Some(token))), reading);
            assert_eq!(status(client.get(route)), 401);
        }
    }
    assert_eq!([status(client.upload(body())), status(client.get("/healthz"))], [401, 200]);

    assert_eq!(status(client.get("/")), 401);
    assert_eq!(status(client.get("/").basic_auth("", Some(READ_TOKEN))), 200);

    let mut export = phaseprof();
    export.args(["export", &collector.url(), "--format=folded"]);
    let refused = export.env_remove("PHASEPROF_TOKEN").output().unwrap();
    assert!(String::from_utf8_lossy(&refused.stderr).contains("PHASEPROF_TOKEN"), "{refused:?}");
    assert_eq!(stdout_of(export.env("PHASEPROF_TOKEN", READ_TOKEN)), "main;f0 1\n");
}

#[test]
fn mistakes_in_the_flags_are_refused_before_anything_is_opened() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("short"), "secret\n").unwrap();
    std::fs::write(folder.path().join("good"), WRITE_TOKEN).unwrap();
    for (flags, advice) in [
        ("--listen 0.0.0.0:0", "--allow-anonymous"),
        ("--listen 0.0.0.0:0 --write-tokens good", "--read-tokens"),
        ("--listen 127.0.0.1:0 --read-tokens short", "16 characters"),
        ("--listen 127.0.0.1:0 --tls-cert good --tls-key good", "PEM"),
        ("--listen 127.0.0.1:0 --retention 0s", "1s or more"),
        ("--listen 127.0.0.1:0 --store clickhouse://me:secret@", "PHASEPROF_CLICKHOUSE_PASSWORD"),
    ] {
        // In a network of its own, where a guard that failed would reach nothing.
        let mut collect = Command::new("unshare");
        collect.arg("-n").arg(phaseprof_path()).arg("collect").args(flags.split(' '));
        let output = collect.current_dir(&folder).output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(2), "{flags}: {message}");
        assert!(message.contains(advice) && !message.contains("secret"), "{flags}: {message}");
    }
    assert!(!folder.path().join("phaseprof.db").exists());
}

#[test]
fn it_needs_no_root_and_no_set_up() {
    const NOBODY: u32 = 65534;
    let (folder, port) = (tempfile::tempdir().unwrap(), Port::reserve());
    std::fs::set_permissions(&folder, std::fs::Permissions::from_mode(0o777)).unwrap();
    let program = folder.path().join("phaseprof");
    // By another process, so that no thread of ours forks while the copy is open for writing.
    stdout_of(Command::new("cp").arg(phaseprof_path()).arg(&program));
    let mut collect = Command::new(program);
    collect.args(["collect", "--listen", &port.address()]).current_dir(&folder);
    let _collector = Running::start(collect.uid(NOBODY).gid(NOBODY));
    wait_for("the collector", || port.is_listening().then_some(()));
    assert_eq!(status(Client::new(&format!("http://{}", port.address())).upload(body())), 200);
    assert!(folder.path().join("phaseprof.db").exists());
}

#[test]
fn it_serves_tls() {
    tools::apt(&["openssl"]);
    let folder = tempfile::tempdir().unwrap();
    let [certificate, key] = ["cert", "key"].map(|it| format!("{}/{it}", folder.path().display()));
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test \
                   -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    let mut openssl = Command::new("openssl");
    stdout_of(openssl.args(request.split(' ')).args(["-out", &certificate, "-keyout", &key]));
    let (plain, _, store) = start(&[]);
    plain.upload_all(&[numbered(0)]);
    let secure =
        Collector::start(&store.location(), &["--tls-cert", &certificate, "--tls-key", &key]);

    let mut export = phaseprof();
    export.args(["export", &format!("https://{}", secure.address()), "--format=folded"]);
    assert!(!export.output().unwrap().status.success(), "an unknown certificate was trusted");
    assert_eq!(stdout_of(export.env("SSL_CERT_FILE", &certificate)), "main;f0 1\n");
    assert!(secure.client().get("/healthz").send().is_err());
}

#[test]
fn other_sites_can_neither_read_nor_write() {
    let (_collector, client, _store) = start(&["--host-name", "profiles.example"]);
    assert_eq!(status(client.upload(body()).header("origin", "https://other.example")), 403);
    let linked = client.get("/?type=app").header("sec-fetch-site", "cross-site").send().unwrap();
    assert_eq!(linked.status(), 200);
    assert_eq!(linked.headers()["content-security-policy"], "frame-ancestors 'none'");
    // What a form can send with no preflight.
    assert_eq!(status(client.post("/v1/batches").header("content-type", "text/plain")), 415);
    for route in READ_ROUTES {
        for (header, value, expected) in [
            ("origin", "https://other.example", 403),
            ("sec-fetch-site", "cross-site", 403),
            ("sec-fetch-site", "same-site", 403),
            ("host", "rebound.example:4242", 403),
            ("sec-fetch-site", "same-origin", 200),
            ("host", "profiles.example", 200),
        ] {
            let answer = client.get(route).header(header, value).send().unwrap();
            assert_eq!(answer.status(), expected, "{route} with {header}: {value}");
            assert!(!answer.headers().contains_key("access-control-allow-origin"));
            assert_eq!(answer.headers()["cross-origin-resource-policy"], "same-origin");
        }
    }
    assert_eq!(stored_numbers(&client), [0; 0]);
}

#[test]
fn bad_bodies_and_queries_are_refused_in_bounded_memory() {
    let (collector, client, _store) = start(&[]);
    let compress = |message: &[u8]| zstd::encode_all(message, 1).unwrap();
    let changed = |change: fn(&mut Batch)| {
        let mut batch = numbered(0);
        change(&mut batch);
        encode_body(&batch)
    };
    let gibibyte_of_zeros = compress(&[0; 1 << 20]).repeat(1024);
    let millions_of_empty_profiles = compress(&[14 << 3 | 2, 0].repeat(15 << 20));
    for (case, body, expected) in [
        ("nothing", vec![], 400),
        ("not zstd", b"hello".to_vec(), 400),
        ("not protobuf", compress(&[0xff; 100]), 400),
        ("cut short", body()[..40].to_vec(), 400),
        ("a bad index", changed(|batch| batch.profiles[0].samples[0].stack = 99), 400),
        ("no id", changed(|batch| batch.id.clear()), 400),
        ("a later version", changed(|batch| batch.version = 99), 400),
        ("an endless window", changed(|batch| batch.end_unix_ns = u64::MAX), 400),
        ("zeros", gibibyte_of_zeros, 413),
        ("profiles", millions_of_empty_profiles, 413),
    ] {
        assert_eq!(status(client.upload(body)), expected, "{case}");
    }
    assert_eq!(status_on(&mut begin_upload(&collector, "Content-Length: 99999999999")), 413);
    let mut endless = begin_upload(&collector, "Transfer-Encoding: chunked");
    let chunk = [b"100000\r\n", &[0; 1 << 20][..], b"\r\n"].concat();
    (0..33).for_each(|_| drop(endless.write_all(&chunk)));
    assert_eq!(status_on(&mut endless), 413);
    for query in ["tpye=x", "since=soon", "pid=x", "keep=all", "step=0s", "attribute=x"] {
        assert_eq!(status(client.get(&format!("/v1/sum?{query}"))), 400, "{query}");
    }
    assert!(collector.peak_memory_kib() < 300 << 10, "{} KiB", collector.peak_memory_kib());
    collector.upload_all(&[numbered(5)]);
    assert_eq!(stored_numbers(&client), [5]);
}

#[test]
fn slow_clients_are_dropped_and_overload_gets_429() {
    let (collector, client, _store) = start(&["--max-uploads", "1"]);
    let started = Instant::now();
    let mut headless = TcpStream::connect(collector.address()).unwrap();
    headless.write_all(b"POST /v1/bat").unwrap();
    let (mut slow, refusal) = wait_for("a 429", || {
        let slow = begin_upload(&collector, "Content-Length: 100000");
        std::thread::sleep(Duration::from_millis(200));
        let answer = client.upload(body()).send().unwrap();
        (answer.status() == 429).then_some((slow, answer))
    });
    assert_eq!(refusal.headers()["retry-after"], "1");
    assert_eq!(status(client.get("/v1/sum")), 200);

    // A byte now and then does not keep the place.
    let mut drip = slow.try_clone().unwrap();
    std::thread::spawn(move || {
        while drip.write_all(b"x").is_ok() {
            std::thread::sleep(Duration::from_millis(200));
        }
    });
    assert_eq!(status_on(&mut slow), 408);
    headless.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
    headless.read_to_end(&mut Vec::new()).unwrap();
    assert!(started.elapsed() < Duration::from_secs(40));
    assert_eq!(status(client.upload(body())), 200);
}
