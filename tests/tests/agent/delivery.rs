//! Receivers, credentials and the way to them.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use profiler_tests::agent::Agent;
use profiler_tests::host::Host;
use profiler_tests::process::{stdout_of, wait_for};
use profiler_tests::{phaseprof, tools};
use rustls::ServerConfig;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject as _};

use crate::receiver::{Mood, Receiver};
use crate::{assert_has, steps_type};

#[test]
fn a_dead_receiver_holds_up_no_other_and_a_refusal_blocks_nothing() {
    let host = Host::boot();
    let [hanging, busy, refusing] =
        [Mood::Hanging, Mood::Answering(429), Mood::Answering(400)].map(Receiver::start);
    let tables = hanging.table("timeout = '10m'") + &busy.table("") + &refusing.table("");
    let _app = host.start(&mut host.steps("app pulse=3600000"));
    let agent = Agent::start(&host, &(tables + &steps_type("app", "")));

    let refused = refusing.wait_for_requests(Mood::Answering(400), 2);
    assert_ne!(refused[0].body, refused[1].body, "a refused batch is not sent again");
    refusing.set(Mood::Well);
    refusing.wait_for_requests(Mood::Well, 3);
    assert!(agent.spool().join("refused").read_dir().unwrap().count() >= 2);
    agent.wait_until("the count", |status| status["lost"]["receiver_missed_batches"].is_u64());
    assert_eq!(hanging.requests().len(), 1);

    let attempts = busy.wait_for_requests(Mood::Answering(429), 3);
    assert!(attempts.windows(2).all(|it| it[1].time - it[0].time >= Duration::from_secs(1)));
    let status = stdout_of(&mut agent.command("status"));
    assert_has(&status, "failing: 429 Too Many Requests");
    assert_has(&status, "last error: 400 Bad Request");
    busy.set(Mood::Well);
    assert_eq!(busy.wait_for_requests(Mood::Well, 4)[0].body, refused[0].body);
}

/// Makes `ca.pem`, and a certificate from it for 127.0.0.1.
fn private_authority(folder: &Path) -> Arc<ServerConfig> {
    tools::apt(&["openssl"]);
    let issue = |words: &str| {
        let common = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
        let mut openssl = Command::new("openssl");
        stdout_of(openssl.current_dir(folder).args(common.split(' ')).args(words.split(' ')));
    };
    issue("-subj /CN=authority -keyout ca.key -out ca.pem");
    issue(
        "-subj /CN=receiver -keyout key.pem -out certificate.pem -CA ca.pem -CAkey ca.key \
         -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    );
    let certificate = CertificateDer::from_pem_file(folder.join("certificate.pem")).unwrap();
    let key = PrivateKeyDer::from_pem_file(folder.join("key.pem")).unwrap();
    #[allow(deprecated, reason = "the provider that it suggests is a long C build")]
    let config = ServerConfig::builder().with_no_client_auth();
    Arc::new(config.with_single_cert(vec![certificate], key).unwrap())
}

#[test]
fn tls_trusts_a_private_authority_and_the_token_stays_secret() {
    let host = Host::boot();
    let receiver =
        Receiver::start_with(Mood::Answering(401), Some(private_authority(host.folder())));
    let token = host.folder().join("token");
    fs::write(&token, "first-secret\n").unwrap();
    let config = |keys: &str| {
        receiver.table(&format!("token_file = 'token'\n{keys}")).replace("http:", "https:")
            + &steps_type("app", "")
    };
    let _app = host.start(&mut host.steps("app pulse=3600000"));
    let agent = Agent::start(&host, &config(""));
    let error_has = |part: &str| {
        let has = |error: Option<&str>| error.is_some_and(|error| error.contains(part));
        agent.wait_until(part, |it| has(it["delivery"]["receivers"][0]["last_error"].as_str()))
    };
    error_has("`ca_file`");
    assert!(receiver.requests().is_empty());

    agent.reload(&config("ca_file = 'ca.pem'"));
    let status = error_has("401 Unauthorized not with Bearer [token]");
    assert_eq!(receiver.requests()[0].headers["authorization"], "Bearer first-secret");
    fs::write(&token, "second-secret").unwrap();
    receiver.set(Mood::Well);
    let has_new = |it: &crate::receiver::Request| it.headers["authorization"].contains("second");
    wait_for("the new token", || receiver.requests().into_iter().find(has_new));
    receiver.set(Mood::Answering(401));
    agent.reload(&config("ca_file = 'ca.pem'\nuser = 'me'"));
    error_has("not with Basic [token]");
    assert!(!(agent.log() + &status.to_string()).contains("-secret"));
}

#[test]
fn a_password_may_look_as_if_it_had_a_comment_or_a_quote() {
    let (host, receiver) = (Host::boot(), Receiver::start(Mood::Well));
    receiver.begin_with(&[Mood::Answering(401)]);
    let token = host.folder().join("token");
    fs::write(&token, "a #1\n").unwrap();
    let config = receiver.table("token_file = 'token'\nuser = 'me'") + &steps_type("app", "");
    let _app = host.start(&mut host.steps("app pulse=3600000"));
    let _agent = Agent::start(&host, &config);
    receiver.wait_for_requests(Mood::Well, 2);
    let sent =
        || Vec::from_iter(receiver.requests().iter().map(|it| it.headers["authorization"].clone()));
    // In Base64: `me:a`, `me:a #1` and `me:"a`.
    assert_eq!(sent()[..3], ["Basic bWU6YQ==", "Basic bWU6YSAjMQ==", "Basic bWU6YSAjMQ=="]);
    fs::write(&token, "\"a\n").unwrap();
    wait_for("the new password", || sent().into_iter().find(|it| it == "Basic bWU6ImE="));
}

#[test]
fn a_proxy_comes_from_the_environment() {
    let (host, proxy) = (Host::boot(), Receiver::start(Mood::Well));
    let mut program = phaseprof();
    program.env_clear().env("HTTP_PROXY", format!("http://127.0.0.1:{}", proxy.port));
    // This address is not exempt as loopback is, and leads to the same mock with or without a proxy.
    let url = format!("http://0.0.0.0:{}", proxy.port);
    let config = format!("[[upload]]\nurl = '{url}'") + &steps_type("app", "");
    let _app = host.start(&mut host.steps("app pulse=3600000"));
    let _agent = Agent::start_as(&host, &config, program);
    let request = &proxy.wait_for_requests(Mood::Well, 1)[0];
    assert_eq!(request.target, url + "/v1/batches");
    assert_eq!(request.headers["content-type"], "application/x-protobuf");
    assert_eq!(request.headers["content-encoding"], "zstd");
}

/// CPU time by service, in what the receiver has stored.
fn read_uploads(protocol: &str, receiver: &Receiver, folder: &Path) -> BTreeMap<String, u64> {
    let mut totals = BTreeMap::new();
    for row in receiver.decode_as(protocol, folder) {
        *totals.entry(row.text("service").to_owned()).or_default() += row.number("ns");
    }
    totals
}

#[test]
fn otlp_and_pyroscope_get_what_our_own_receiver_does() {
    let host = Host::boot();
    let [native, otlp, pyroscope] = [Mood::Answering(503); 3].map(Receiver::start);
    let config = native.table("")
        + &otlp.table("protocol = 'otlp'")
        + &pyroscope.table("protocol = 'pyroscope'\nheaders = { X-Scope-OrgID = 'team' }")
        + &steps_type("app", "")
        + &steps_type("app/helper", "");
    let mut agent = Agent::start(&host, &config);
    host.run(&mut host.steps("app spin=300"));
    host.run(&mut host.steps("app/helper spin=200"));
    for receiver in [&native, &otlp, &pyroscope] {
        let repeats = receiver.wait_for_requests(Mood::Answering(503), 2);
        assert!(repeats[0].body == repeats[1].body);
        receiver.set(Mood::Well);
    }
    agent.wait_for_batches(3);
    agent.wait_until("an empty spool", |status| status["delivery"]["spool_batches"] == 0);
    agent.stop();

    let mut wanted = BTreeMap::new();
    for row in native.rows(host.folder()) {
        *wanted.entry(row.text("type").to_owned()).or_default() += row.number("weight_ns");
    }
    assert_eq!(wanted.len(), 2);
    // OTLP has counts and a mean period, which is rounded to a nanosecond.
    let rounded = read_uploads("otlp", &otlp, host.folder());
    assert!(rounded.keys().eq(wanted.keys()), "{rounded:?}");
    assert!(rounded.iter().all(|(name, ns)| ns.abs_diff(wanted[name]) < 1000), "{rounded:?}");
    assert_eq!(read_uploads("pyroscope", &pyroscope, host.folder()), wanted);
    let (otlp, pyroscope) = (&otlp.requests()[0], &pyroscope.requests()[0]);
    assert_eq!(otlp.target, "/v1development/profiles");
    assert_eq!(otlp.headers["content-encoding"], "gzip");
    assert_eq!(pyroscope.target, "/push.v1.PusherService/Push");
    assert_eq!(pyroscope.headers["content-type"], "application/proto");
    assert_eq!(pyroscope.headers["x-scope-orgid"], "team");
}

#[test]
fn each_part_of_a_push_is_answered_for_once() {
    let (host, receiver) = (Host::boot(), Receiver::start(Mood::Well));
    receiver.begin_with(&[Mood::Answering(400), Mood::Well, Mood::Answering(503)]);
    let types = ["a", "b", "c"];
    let config = receiver.table("protocol = 'pyroscope'")
        + &types.map(|name| steps_type(name, "frequency = 499")).concat();
    let agent = Agent::start(&host, &format!("batch_interval = '10m'{config}"));
    types.iter().for_each(|name| host.run(&mut host.steps(&format!("{name} spin=200"))));
    agent.reload(&format!("batch_interval = '100ms'{config}"));
    agent.wait_until("the refusal", |status| status["delivery"]["receivers"][0]["refused"] == 1);
    let bodies: Vec<_> = receiver.requests().into_iter().map(|request| request.body).collect();
    assert!(bodies[0] != bodies[1] && bodies[1] != bodies[2] && bodies[2] == bodies[3]);
}
