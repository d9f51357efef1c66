//! Made-up recordings of a service in Python and C, with the files, lines and modules of real ones.

use profiler_proto::example::BatchBuilder;
use profiler_proto::{Batch, Module, frame};

/// Gives each frame that is named `function@file:line@module` that file, line and module.
pub fn placed(mut batch: Batch) -> Batch {
    let Batch { strings, modules, frames, .. } = &mut batch;
    for frame in frames {
        for line in &mut frame.lines {
            let name = strings[line.function as usize].clone();
            let [function, place, module] = Vec::from_iter(name.split('@'))[..] else { continue };
            let (file, number) = place.split_once(':').unwrap_or((place, "0"));
            let [function, file, path] = [function, file, module].map(|text| {
                strings.push(text.into());
                strings.len() as u32 - 1
            });
            (line.function, line.file, line.line) =
                (function, file, number.parse().expect("a line"));
            frame.module = modules.len() as u32;
            modules.push(Module { path, ..Module::default() });
            if module == "[python]" {
                frame.kind = frame::Kind::Jit.into();
            }
        }
    }
    batch
}

pub const CART_PY: &str = "\
import json

class Cart:
    def checkout(self):
        # <img src=x onerror=alert(1)> \x1b[2J
        total = sum(self.prices)
        with self.lock:
            return json.dumps(total)

    def other(self):
        pass
";

/// 800 samples and `dumping` more, with `Cart.checkout` in `/srv/shop/cart.py`, and one wait.
pub fn shop(dumping: u64) -> Batch {
    let python = |name: &str| format!("{name}@Python/ceval.c:7@/usr/lib/libpython3.13.so");
    let libc = |name: &str| format!("{name}@./nptl/lock.c:9@/usr/lib/libc.so.6");
    let eval = python("_PyEval_EvalFrameDefault");
    let start = format!("{};{eval}", libc("__libc_start_main"));
    let call = format!("{};{eval}", python("PyObject_Vectorcall"));
    let checkout = |line| {
        format!(
            "{start};run@/srv/shop/app.py:3@[python];{call};Cart.checkout@/srv/shop/cart.py:{line}@[python]"
        )
    };
    let dumps = "dumps@/usr/lib/python3.13/json/__init__.py:231@[python]";
    let locking = ["pthread_mutex_lock", "lock_wait", "futex_wait", "syscall"].map(libc).join(";");
    let batch = BatchBuilder::new(0)
        .process(100, "shop")
        .sample(&format!("{};{eval}", checkout(6)), 500)
        .sample(&format!("{};{call};{dumps};{}", checkout(8), python("encode_dict")), dumping)
        .sample(
            &format!("{start};run@/srv/shop/cron.py:9@[python];{}", python("gc_collect_main")),
            260,
        )
        .sample(&start, 40)
        .wait(&format!("{};{locking};schedule_[k]", checkout(7)), 250_000_000, "shop", "lock");
    placed(batch.build())
}

/// 99 requests of 10 ms, whose traces are 1 to 99 and whose tenant is the trace's last bit. Then trace 100, of
/// 500 ms, which rebuilds for 300 ms and waits for a lock that `refresh` holds; and 100 ms of work and 5 s of
/// sleep outside any.
pub fn requests() -> Batch {
    const MS: u64 = 1_000_000;
    let mut batch = profiler_proto::example::BatchBuilder::new(0).process(1, "shop");
    for trace in 1..100 {
        batch =
            batch.request(trace, &[("request", 10 * MS)]).values(&[("tenant", trace as i64 % 2)]);
        batch = batch.sample("main;handle;render", 1).marker("request", 10 * MS);
    }
    batch
        .values(&[])
        .request(100, &[("request", 500 * MS)])
        .sample("main;handle;rebuild", 30)
        .wait("main;handle;price;futex_[k]", 200 * MS, "[self]", "lock")
        .because("mutex", "start;refresh")
        .marker("request", 500 * MS)
        .request(0, &[])
        .sample("main;sweep", 10)
        .wait("main;poll;schedule_[k]", 5000 * MS, "[unknown]", "poll")
        .because(profiler_proto::IDLE, "")
        .build()
}
