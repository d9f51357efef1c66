//! Seeded batches with something of everything, spread over the ends of digests of every length.

use fastrand::Rng;
use profiler_proto::example::{BatchBuilder, START_NS};
use profiler_proto::{Batch, CounterGroup, Wait};

/// Counted from the start of 2026.
pub const MINUTES: [u64; 8] = [0, 1, 4, 5, 16, 61, 250, 1441];
const HOSTS: [&str; 3] = ["eu/a", "eu/b", "us/c"];
const STACKS: [&str; 5] = [
    "main;serve;render",
    "main;serve;parse_[i];parse",
    "main;load;read_[k]",
    "main;eval;pay_[p]",
    "?",
];

/// In order of time. `round` tells apart the batches of one window.
pub fn batches(round: u8, random: &mut Rng) -> Vec<Batch> {
    let windows = MINUTES.into_iter().flat_map(|minute| 6 * minute..6 * minute + 6);
    let mut batches = Vec::new();
    for (window, host) in windows.flat_map(|window| (0..HOSTS.len()).map(move |it| (window, it))) {
        if random.u8(..3) > 0 {
            let mut batch = batch(window, host, random);
            batch.id[0] = round;
            batches.push(batch);
        }
    }
    batches
}

fn batch(window: u64, host: usize, random: &mut Rng) -> Batch {
    let trigger = ["snapshot", "startup", "startup"].get(random.usize(..20)).unwrap_or(&"periodic");
    let builder = BatchBuilder::new(window).host(HOSTS[host]).ordered(random.u8(..12) == 0);
    let mut builder = builder.trigger(trigger).lost("ring_full", random.u64(..3));

    // It lives through all windows, and reaches its phases over the first.
    builder = builder.process(1, "web/front").attribute("version", ["1.4", "1.5"][host % 2]);
    for phase in ["load", "serve/warm", "serve/hot"].into_iter().take(window as usize / 4) {
        builder = if random.u8(..8) == 0 { work(builder, random) } else { builder }.phase(phase);
    }
    builder = work(builder, random);
    if random.bool() {
        builder = work(builder.thread(2, "main", "pool").runtime_thread("worker-1"), random);
    }
    if random.bool() {
        let job = builder.process(100 + window as u32, ["web/job", "cron"][random.usize(..2)]);
        let job =
            work(job.attribute("pod", &format!("job-{window}")).parent_phase("serve"), random);
        builder = if random.bool() { work(job.phase("serve"), random) } else { job };
    }
    if *trigger != "snapshot" && random.u8(..8) == 0 {
        builder = builder.trigger("hang").thread(3, "stuck", "main").sample(STACKS[0], 2);
    }

    let mut batch = builder.build();
    batch.processes[0].start_ns = START_NS - host as u64 * 1000;
    for (index, phase) in (0..).zip(&mut batch.processes[0].phases) {
        phase.time_ns = START_NS + (index + 1) * 4 * 10_000_000_000 + 5_000_000;
    }
    let slowness = random.u64(1..4);
    for profile in &mut batch.profiles {
        profile.samples.iter_mut().for_each(|sample| sample.weight_ns *= slowness);
        for marker in &mut profile.markers {
            (marker.late, marker.backward) = (random.u8(..10) == 0, random.u8(..5) == 0);
            marker.end_offset_ns -= i64::from(marker.late) * 12_000_000_000;
        }
    }
    let name = batch.processes[0].r#type;
    let waits = vec![Wait { waker: name, wait_class: name, count: 1, time_ns: random.u64(..99) }];
    let (durations, blocked_ns) = (vec![1; random.usize(..4)], Some(random.u64(..99)));
    let child = CounterGroup { name, ticks: 2, durations, blocked_ns, waits, ..<_>::default() };
    let (user_ns, system_ns) = (Some(random.u64(..99)), Some(1));
    let group = CounterGroup { children: vec![child.clone()], user_ns, system_ns, ..child };
    batch.counters.extend(random.bool().then_some(group));
    batch
}

fn work(mut builder: BatchBuilder, random: &mut Rng) -> BatchBuilder {
    for _ in 0..random.u8(1..5) {
        let (stack, count) = (STACKS[random.usize(..STACKS.len())], random.u64(1..20));
        builder = builder.activities(&["request", "flush"][..random.usize(..3)]);
        let within = [("request", (count % 9) << 20)];
        builder = builder.request((count % 3).into(), &within[..count as usize % 2]);
        builder = match random.u8(..10) {
            0 => builder.sample_ending("idle_[k]", "no_user_stack", count),
            1 => builder.runtime_gap(stack, "not_yet_known", count),
            2 if count % 3 > 0 => {
                let (reason, waker) = [("mutex", STACKS[3]), ("idle", "")][count as usize % 2];
                builder.wait(stack, random.u64(1..1 << 28), "[self]", "lock").because(reason, waker)
            }
            2 => builder.wait(stack, random.u64(1..1 << 28), "cron", "read"),
            3 | 4 => {
                builder.marker(["request", "render"][count as usize % 2], random.u64(..9) << 20)
            }
            _ => builder.values(&[("queue", count as i64 % 2)]).sample(stack, count),
        };
    }
    builder
}
