//! Debug files from a server.

use std::io::{BufRead as _, BufReader, Write as _};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use profiler_tests::chain::{Case, Mode, Recording};
use profiler_tests::phaseprof_path;

use crate::debug_data::{WHOLE, split, unnamed};

struct Server {
    url: String,
    /// How the request for `app.debug` starts.
    wanted: String,
    requests: Arc<Mutex<Vec<String>>>,
}

/// Gives the case's `app.debug`, which leaves its folder, for the build id of `app`. A server that
/// `stalls` never answers.
fn serve(case: &Case, stalls: bool) -> Server {
    let content = std::fs::read(case.path("app.debug")).unwrap();
    let build_id = case.shell("rm app.debug; readelf -n app | sed -n 's/.*Build ID: //p'");
    let wanted = format!("GET /buildid/{}/debuginfo ", build_id.trim());
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let requests = Arc::<Mutex<Vec<String>>>::default();
    let server = Server { url, wanted: wanted.clone(), requests: requests.clone() };
    std::thread::spawn(move || {
        let mut stalled = Vec::new();
        for mut client in listener.incoming().flatten() {
            let lines = BufReader::new(&client).lines().map_while(Result::ok);
            let request: String = lines.take_while(|line| !line.is_empty()).collect();
            let (status, body) =
                if request.starts_with(&wanted) { (200, &content[..]) } else { (404, &[][..]) };
            requests.lock().unwrap().push(request);
            if stalls {
                stalled.push(client);
                continue;
            }
            let head = format!("HTTP/1.0 {status} -\r\nContent-Length: {}\r\n\r\n", body.len());
            let _ = client.write_all(&[head.as_bytes(), body].concat());
        }
    });
    server
}

#[test]
fn is_off_unless_asked_for() {
    let case = split("");
    let server = serve(&case, false);
    let case = case.with_wrapper(&format!("DEBUGINFOD_URLS={} exec", server.url));
    let recording = case.record(Mode::Command, "./app");
    recording.check(&[&unnamed("no_symbols")]);
    assert!(server.requests.lock().unwrap().is_empty());

    let (phaseprof, url) = (phaseprof_path(), &server.url);
    case.shell(&format!(
        "rm app; {phaseprof:?} symbolize Command.pb --debuginfod {url} -o named.pb"
    ));
    Recording::read(&case.path("named.pb")).check(&[WHOLE]);
}

#[test]
fn names_a_recording_and_downloads_once() {
    let case = split("");
    let server = serve(&case, false);
    case.with_flags(&["--debuginfod", &server.url]).check("./app", &[WHOLE]);
    let requests = server.requests.lock().unwrap();
    assert_eq!(requests.iter().filter(|it| it.starts_with(&server.wanted)).count(), 1);
}

#[test]
fn a_file_of_another_build_is_refused() {
    let case = split("");
    case.compile("inlined.c", "app.debug", "-g -Dhidden_leaf=impostor");
    let server = serve(&case, false);
    case.with_flags(&["--debuginfod", &server.url])
        .check("./app", &[&unnamed("debug_file_mismatch")]);
}

#[test]
fn a_server_that_never_answers_costs_no_samples() {
    let case = split("");
    let server = serve(&case, true);
    let case = case.with_flags(&["--debuginfod", &server.url]);
    case.record(Mode::Command, "./app").check(&[&unnamed("no_symbols")]);
    assert!(!server.requests.lock().unwrap().is_empty());
}
