//! How fast the exported page opens and answers, in headless Chromium without a GPU.
//!
//! The recording is made up, from a fixed seed: 100,000 distinct stacks of 8 to 48 frames over 20,000
//! functions, as one ordered sample each, in 24 processes of 4 types, with 4 phases. A new stack
//! shares a random part of an earlier one, and goes on with up to 12 frames of its own. Of the
//! functions, a quarter are the user's Python, a quarter a package's, and one in eight is machinery.
//!
//! "Open" runs from the start of navigation until the frame that shows the table has been drawn.
//! A click runs from the event's own timestamp until the next frame has been drawn. Each is measured
//! in 5 fresh tabs of 1366 by 700 pixels.

use std::collections::BTreeSet;
use std::fs::{self, File};

use anyhow::Result;
use profiler_proto::Batch;
use profiler_proto::example::BatchBuilder;
use profiler_proto::file::Writer;
use profiler_tests::process::stdout_of;
use profiler_tests::shop::placed;
use profiler_tests::{phaseprof, web};

const STACKS: usize = 100_000;
const FUNCTIONS: u32 = 20_000;
const PROCESSES: usize = 24;
const PHASES: [&str; 4] = ["startup", "load", "serve", "shutdown"];

pub fn run() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (input, page) = (folder.path().join("large.pb"), folder.path().join("large.html"));
    Writer::new(File::create(&input)?)?.write(&recording())?;
    stdout_of(phaseprof().arg("export").arg(&input).args(["--format", "html", "-o"]).arg(&page));
    println!("{STACKS} distinct stacks: {:.1} MB", fs::metadata(&page)?.len() as f64 / 1e6);

    let json = stdout_of(web::in_browser("speed").arg(format!("file://{}", page.display())));
    for (action, mut times) in serde_json::from_str::<Vec<(String, Vec<f64>)>>(&json)? {
        times.sort_by(f64::total_cmp);
        let (median, worst) = (times[times.len() / 2], times[times.len() - 1]);
        let goal = if action == "open" { 2000 } else { 100 };
        println!("{action:<26} median {median:>5.0} ms, worst {worst:>5.0} ms (goal: {goal} ms)");
    }
    Ok(())
}

fn stacks(random: &mut fastrand::Rng) -> Vec<Vec<u32>> {
    let mut stacks: Vec<Vec<u32>> = vec![(0..24).collect()];
    let mut known = BTreeSet::from([stacks[0].clone()]);
    while stacks.len() < STACKS {
        let earlier = &stacks[random.usize(..stacks.len())];
        let mut stack = earlier[..random.usize(earlier.len() / 2..=earlier.len())].to_vec();
        // A few functions are called from everywhere.
        let function = |_| (random.f64().powi(3) * f64::from(FUNCTIONS)) as u32;
        stack.extend((0..1 + stacks.len() % 12).map(function));
        if (8..=48).contains(&stack.len()) && known.insert(stack.clone()) {
            stacks.push(stack);
        }
    }
    stacks
}

fn recording() -> Batch {
    let name = |&function: &u32| {
        let (module, line) = (function % 97, 1 + function / 97);
        match function % 8 {
            0 | 1 => format!("Type.method{function}@/srv/app/module{module}.py:{line}@[python]"),
            2 | 3 => format!("call{function}@/srv/site-packages/module{module}.py:{line}@[python]"),
            4 => format!("_PyEval_EvalFrame{function}@@/usr/bin/python3"),
            _ => format!("app::module{module}::Type::function{function}"),
        }
    };
    let stacks = stacks(&mut fastrand::Rng::with_seed(7));
    let mut builder = BatchBuilder::new(0).ordered(true);
    for (index, stacks) in stacks.chunks(STACKS.div_ceil(PROCESSES)).enumerate() {
        builder = builder.process(100 + index as u32, &format!("type{}", index % 4));
        for (phase, stacks) in PHASES.iter().zip(stacks.chunks(stacks.len().div_ceil(4))) {
            builder = builder.phase(phase);
            for stack in stacks {
                builder = builder.sample(&stack.iter().map(name).collect::<Vec<_>>().join(";"), 1);
            }
        }
    }
    let mut batch = placed(builder.build());
    let length_ns = STACKS.div_ceil(PROCESSES) as u64 * batch.period_ns;
    batch.end_ns = batch.start_ns + length_ns;
    batch.end_unix_ns = batch.start_unix_ns + length_ns;
    batch
}
