//! What the pages under test show. Every sample stands for 10 ms.

use profiler_proto::Batch;
use profiler_proto::example::BatchBuilder;

pub const HOSTILE: &str = "</script><img src=x onerror=alert(1)><!-- \"'&amp#$&@DOCUMENT@";

/// 1,000 ordered samples of a server and two workers, with a marker, a wait, a hang and losses.
pub fn service() -> Batch {
    BatchBuilder::new(0)
        .ordered(true)
        .process(100, "server")
        .phase("startup/config")
        .sample("main;load_config;parse", 100)
        .phase("startup/cache")
        .sample("main;warm_cache;hash_[i]", 100)
        .phase("serve")
        .sample("main;accept_loop;sys_accept_[k]", 50)
        .process(101, "worker")
        .phase("load")
        .sample("main;load_model;read", 200)
        .phase("serve")
        .activities(&["request"])
        .sample("main;serve;handle;render", 300)
        .marker("paint", 1_000_000_000)
        .sample("main;serve;handle;script_[j]", 100)
        .thread(102, "io-0", "io")
        .activities(&["flush"])
        .sample("start_thread;flush;compress", 90)
        .sample_ending("?;?;compress", "no_frame_pointer", 10)
        .wait("start_thread;flush;recv;schedule_[k]", 250_000_000, "server", "read")
        .process(103, "worker")
        .phase("serve")
        .sample("main;serve;handle;render", 50)
        .trigger("hang")
        .thread(103, "main", "main")
        .sample("main;serve;spin_lock", 40)
        .lost("ring_full", 3)
        .build()
}

/// 500 samples, in which every name is [`HOSTILE`].
pub fn hostile() -> Batch {
    BatchBuilder::new(0)
        .host(HOSTILE)
        .process(100, HOSTILE)
        .attribute(HOSTILE, HOSTILE)
        .phase(HOSTILE)
        .thread(101, HOSTILE, HOSTILE)
        .activities(&[HOSTILE])
        .sample(&format!("main;{HOSTILE}"), 500)
        .marker(HOSTILE, 1_000_000_000)
        .lost(HOSTILE, 1)
        .build()
}

/// Stacks that share 30 calls, part into `left` and `right`, and go on for 40 more.
pub fn deep() -> Batch {
    let calls = |name: &str, count| (0..count).map(|it| format!("{name}{it};")).collect::<String>();
    let (trunk, twig, scope) = (calls("outer", 30), calls("inner", 39), "scope::".repeat(20));
    BatchBuilder::new(0)
        .process(100, "worker")
        .sample(&format!("{trunk}left;{twig}{scope}sort"), 60)
        .sample(&format!("{trunk}right;{twig}hash"), 40)
        .build()
}

/// 2,000 samples of version 1.4, on the host `db1`.
pub fn old_build(window: u64) -> Batch {
    BatchBuilder::new(window)
        .host("db1")
        .process(100, "worker")
        .attribute("version", "1.4")
        .phase("load")
        .sample("main;parse", 800)
        .phase("serve")
        .sample("main;render", 800)
        .sample("main;compress", 400)
        .build()
}

/// 2,400 samples of version 1.5, on the host `db2`. The compiler has renamed `parse`.
pub fn new_build() -> Batch {
    BatchBuilder::new(0)
        .host("db2")
        .process(200, "worker")
        .attribute("version", "1.5")
        .phase("load")
        .sample("main;parse.isra.0", 810)
        .phase("serve")
        .sample("main;render", 1400)
        .sample("main;compress", 185)
        .sample(&format!("main;{HOSTILE}"), 5)
        .build()
}
