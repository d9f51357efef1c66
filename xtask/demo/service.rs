//! A small annotated service: a gateway, which starts two workers and an indexer.
//!
//! With `--forever`, it serves at a leisurely pace until its gateway is stopped.

use std::collections::BTreeMap;
use std::hint::black_box;
use std::os::unix::process::parent_id;
use std::process::{Child, Command};
use std::time::Duration;

const REQUESTS: u64 = 300;

fn main() -> std::io::Result<()> {
    let arguments: Vec<String> = std::env::args().collect();
    let forever = arguments.iter().any(|word| word == "--forever");
    match arguments.get(1).map(String::as_str) {
        Some("worker") => worker(forever),
        Some("indexer") => indexer(forever),
        _ => gateway(forever)?,
    }
    Ok(())
}

fn gateway(forever: bool) -> std::io::Result<()> {
    phaseprof::set_process_type("gateway");
    phaseprof::phase("startup");
    let start = |role| {
        Command::new(std::env::current_exe()?)
            .arg(role)
            .args(forever.then_some("--forever"))
            .spawn()
    };
    let children: Vec<Child> =
        ["worker", "worker", "indexer"].into_iter().map(start).collect::<Result<_, _>>()?;
    black_box(build_routes(400_000));
    phaseprof::phase("serve");
    serve(forever, |request| {
        let _activity = phaseprof::activity("route");
        black_box(parse_request(request, 12_000));
    });
    children.into_iter().try_for_each(|mut child| child.wait().map(drop))
}

fn worker(forever: bool) {
    phaseprof::set_process_type("worker");
    phaseprof::phase("warm-up");
    let primes = sieve_primes(20_000_000);
    phaseprof::phase("serve");
    serve(forever, |request| {
        let _interval = phaseprof::interval("request");
        {
            let _activity = phaseprof::activity("query");
            black_box(rank_results(request, 30_000));
        }
        let _activity = phaseprof::activity("sign");
        black_box(sign_reply(&primes[..300_000]));
    });
}

fn indexer(forever: bool) {
    phaseprof::set_process_type("indexer");
    phaseprof::phase("scan");
    black_box(rank_results(1, 2_000_000));
    phaseprof::phase("index");
    serve(forever, |_| drop(black_box(build_routes(4_000))));
}

fn serve(forever: bool, mut handle: impl FnMut(u64)) {
    let parent = parent_id();
    for request in (0..)
        .take_while(|request| if forever { parent_id() == parent } else { *request < REQUESTS })
    {
        handle(request);
        if forever {
            std::thread::sleep(Duration::from_millis(15));
        }
    }
}

fn scramble(number: u64) -> u64 {
    let mixed = number.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    mixed ^ mixed >> 29
}

#[inline(never)]
fn build_routes(count: u64) -> BTreeMap<u64, u64> {
    let mut routes = BTreeMap::new();
    for route in 0..count {
        routes.insert(scramble(route), route);
    }
    routes
}

#[inline(never)]
fn parse_request(request: u64, fields: u64) -> u64 {
    let text: String =
        (0..fields).map(|field| format!("{},", scramble(request + field) % 1000)).collect();
    text.split(',').filter_map(|field| field.parse::<u64>().ok()).sum()
}

#[inline(never)]
fn sieve_primes(limit: usize) -> Vec<u64> {
    let (mut is_composite, mut primes) = (vec![false; limit], Vec::new());
    for number in 2..limit {
        if !is_composite[number] {
            primes.push(number as u64);
            (number * number..limit)
                .step_by(number)
                .for_each(|multiple| is_composite[multiple] = true);
        }
    }
    primes
}

#[inline(never)]
fn rank_results(request: u64, count: u64) -> Vec<u64> {
    let mut scores: Vec<u64> =
        (0..count).map(|result| scramble(request * count + result)).collect();
    scores.sort();
    scores
}

#[inline(never)]
fn sign_reply(primes: &[u64]) -> u64 {
    primes.iter().fold(1, |signature, prime| scramble(signature) % prime + signature)
}
