//! Talks to a collector as agents and readers do.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use profiler_proto::Batch;
use profiler_proto::file::Reader;
use reqwest::blocking::RequestBuilder;

pub struct Client {
    http: reqwest::blocking::Client,
    url: String,
}

impl Client {
    pub fn new(url: &str) -> Self {
        let http = reqwest::blocking::Client::builder().no_proxy().tls_built_in_root_certs(false);
        let http = http.timeout(Duration::from_secs(150)).pool_idle_timeout(Duration::from_secs(1));
        Self { http: http.build().expect("a client"), url: url.into() }
    }

    pub fn get(&self, path: &str) -> RequestBuilder {
        self.http.get(format!("{}{path}", self.url))
    }

    pub fn post(&self, path: &str) -> RequestBuilder {
        self.http.post(format!("{}{path}", self.url))
    }

    pub fn upload(&self, body: Vec<u8>) -> RequestBuilder {
        let request = self.post("/v1/batches").header("content-type", "application/x-protobuf");
        request.header("content-encoding", "zstd").body(body)
    }

    /// The body of an answer that must succeed.
    #[track_caller]
    pub fn bytes(&self, path: &str, parameters: &[(&str, &str)]) -> Vec<u8> {
        let answer = self.get(path).query(parameters).send().expect("an answer");
        assert!(answer.status().is_success(), "{path} {parameters:?}: {:?}", answer.text());
        answer.bytes().expect("a whole answer").into()
    }

    #[track_caller]
    pub fn batches(&self, path: &str, parameters: &[(&str, &str)]) -> Vec<Batch> {
        let file = self.bytes(path, parameters);
        Reader::new(&file[..]).expect("a file").map(|batch| batch.expect("a batch")).collect()
    }

    /// The value of `phaseprof_collector_NAME`, where `name` includes any labels.
    pub fn metric(&self, name: &str) -> Option<f64> {
        let text = String::from_utf8(self.bytes("/metrics", &[])).expect("text");
        let prefix = format!("phaseprof_collector_{name} ");
        text.lines().find_map(|line| line.strip_prefix(&prefix)?.parse().ok())
    }
}

/// Calls `task` with each number below `tasks`.
pub fn in_parallel(tasks: usize, threads: usize, task: impl Fn(usize) + Sync) {
    let next = AtomicUsize::new(0);
    let take = || Some(next.fetch_add(1, Ordering::Relaxed)).filter(|&index| index < tasks);
    std::thread::scope(|scope| {
        for _ in 0..threads.min(tasks) {
            scope.spawn(|| std::iter::from_fn(take).for_each(&task));
        }
    });
}
