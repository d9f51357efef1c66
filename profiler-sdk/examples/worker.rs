//! cargo run -p profiler-sdk --features tracing --example worker

use phaseprof::{ActivityLayer, FutureExt as _, name};
use tokio::task::yield_now;
use tracing::Instrument as _;
use tracing_subscriber::layer::SubscriberExt as _;

async fn compute() {
    for _ in 0..4 {
        (0..500_000).for_each(|turn| _ = std::hint::black_box(turn));
        // The other task runs here, and its samples carry none of this task's annotations.
        yield_now().await;
    }
}

async fn serve() {
    for number in 0..20 {
        let _interval = phaseprof::interval(name!("latency"));
        compute().in_activity(name!("request")).with_value(name!("tenant"), number % 2).await;
    }
}

async fn clean_up() {
    for _ in 0..20 {
        compute().instrument(tracing::info_span!("cleanup")).await;
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    phaseprof::set_process_type("worker");
    phaseprof::phase("serve");
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(ActivityLayer))?;

    let runtime = tokio::runtime::Builder::new_current_thread().build()?;
    let cleaner = runtime.spawn(clean_up());
    runtime.block_on(serve());
    Ok(runtime.block_on(cleaner)?)
}
