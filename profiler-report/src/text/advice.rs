//! What the report opens with, where something is worth acting on before its figures are believed.

use std::collections::BTreeMap;
use std::io;

use super::numbers::{counted, percent, share};
use super::table::{Page, Style};
use crate::Summary;
use crate::frames::Role;
use crate::frames::runtimes::{Runtime, V8_INTERPRETER, is_runtime_module};

/// Beyond this share of the samples, missing names are pointed out.
const NOTABLE: f64 = 0.05;
/// With fewer samples, a share can be out by more than ten points.
const ENOUGH_SAMPLES: u64 = 100;

pub fn write(page: &mut Page<'_>, summary: &Summary) -> io::Result<()> {
    let gap = runtime_gap(summary);
    let runtimes = Vec::from_iter(unread_runtimes(summary, gap.is_some()).into_iter().chain(gap));
    let names = missing_names(summary, !runtimes.is_empty());
    let doubts = if summary.memory_kind().is_some() {
        of_heaps(summary)
    } else {
        Vec::from_iter(too_few(summary))
    };
    let advice = Vec::from_iter(doubts.into_iter().chain(runtimes).chain(names));
    for (finding, remedy) in &advice {
        page.line(&[(Style::Warning, &format!("! {finding}"))])?;
        page.line(&[(Style::Plain, &format!("  {remedy}"))])?;
    }
    if advice.is_empty() { Ok(()) } else { page.line(&[]) }
}

/// What is wrong, and what to do about it.
type Advice = (String, &'static str);

const OF_HEAPS: [(&str, &str, &str); 4] = [
    (
        "heap_backed_off",
        "Probes on an allocator passed their budget and came off, so bytes are missing.",
        "`allocated` has only the time with probes, and `live` starts anew after each pause. Raise --heap-budget, or use --memory.",
    ),
    (
        "heap_no_allocator",
        "No allocator was found in some process.",
        "A program that is linked statically needs its symbols. --memory needs nothing.",
    ),
    (
        "heap_go_profile_off",
        "A Go program keeps no profile of its allocations.",
        "The linker leaves it out unless the program can write one: import `net/http/pprof`, or use --memory.",
    ),
    (
        "heap_go_unreadable",
        "A Go program's own profile could not be read.",
        "Its version may be too new. Use --memory.",
    ),
];

fn of_heaps(summary: &Summary) -> Vec<Advice> {
    let is_of_heap = summary.memory_kind() != Some(crate::Kind::Resident);
    let told =
        OF_HEAPS.into_iter().filter(|it| is_of_heap && summary.books.lost.contains_key(it.0));
    told.map(|(_, finding, remedy)| (finding.into(), remedy)).collect()
}

fn too_few(summary: &Summary) -> Option<Advice> {
    let mostly_wait = summary.wall_time().is_some_and(|time| time.running_ns < time.total_ns / 10);
    let samples = Some(summary.all.cpu.total.samples)
        .filter(|it| (1..ENOUGH_SAMPLES).contains(it) && !mostly_wait)?;
    // Two standard errors of a share of one half.
    let (amount, points) = (counted(samples, "sample", "samples"), 100.0 / (samples as f64).sqrt());
    let finding =
        format!("Too few samples to trust: with {amount}, a share can be {points:.0} points out.");
    Some((finding, "Record for longer, record with `-F 999`, or select more."))
}

/// What the agent itself says that it could not read, of the CPU's samples or else of the waits'.
fn runtime_gap(summary: &Summary) -> Option<Advice> {
    let kinds = [(&summary.all.cpu, "samples"), (&summary.all.off_cpu, "waits")];
    let (weights, what) = kinds.into_iter().find(|(it, _)| it.runtime_gap_share() > NOTABLE)?;
    let (reason, _) = weights.runtime_gaps.iter().max_by_key(|(_, samples)| **samples)?;
    let share = percent(weights.runtime_gap_share());
    let remedy = match reason.as_str() {
        "unknown_version" => {
            "phaseprof cannot read this version. `phaseprof explain PID` says what it is, and what to do."
        }
        "not_yet_known" => "Those are the first samples of a program. Record for longer.",
        "depth_limit" => "Those stacks are over 1,024 calls deep, and keep their innermost calls.",
        "unreadable" | "code_unreadable" => {
            "The code was gone before it could be read, or the process's memory is swapped out or damaged."
        }
        "code_limited" => "The process makes new functions faster than their names are copied.",
        _ => "The manual's page on runtimes explains that reason.",
    };
    Some((
        format!("A runtime's functions could not be read in {share} of the {what} ({reason})."),
        remedy,
    ))
}

/// Those that ran a script of which the stack has no name. `has_gap` says that the cause has been given.
fn unread_runtimes(summary: &Summary, has_gap: bool) -> Vec<Advice> {
    let functions = summary.stacks.functions();
    let entered = Vec::from_iter(functions.iter().map(|it| Runtime::entered_by(&it.name)));
    if entered.iter().all(Option::is_none) {
        return Vec::new();
    }
    let is_script =
        Vec::from_iter(functions.iter().map(|it| it.place().role_in_runtime() == Role::SCRIPT));
    let mut unread = BTreeMap::<Runtime, u64>::new();
    for (&stack, weight) in &summary.all.cpu.by_stack {
        let calls = summary.stacks.calls(stack).iter().map(|call| call.function().0 as usize);
        // Under a named script, only V8's interpreter stands for one that is not named.
        let mut inner = calls.clone().take_while(|&function| !is_script[function]);
        let runtime = match calls.clone().find(|&function| is_script[function]) {
            Some(script) if is_runtime_module(&functions[script].module) => None,
            Some(_) => {
                inner.any(|it| functions[it].name == V8_INTERPRETER).then_some(Runtime::Node)
            }
            None => inner.find_map(|function| entered[function]),
        };
        if let Some(runtime) = runtime.filter(|_| !has_gap) {
            let samples = unread.entry(runtime).or_default();
            *samples = samples.saturating_add(weight.samples);
        }
    }
    let advice = |(runtime, share)| {
        let language = match runtime {
            Runtime::Python => "Python",
            Runtime::Node => "JavaScript",
            Runtime::Java => "Java",
            Runtime::Ruby => "Ruby",
            Runtime::Php => "PHP",
            Runtime::Perl => "Perl",
        };
        (
            format!(
                "The {language} functions could not be read in {} of the samples.",
                percent(share)
            ),
            TURN_ON,
        )
    };
    let whole = summary.all.cpu.total.samples;
    let shares = unread.into_iter().map(|(runtime, samples)| (runtime, share(samples, whole)));
    shares.filter(|&(_, share)| share > NOTABLE).map(advice).collect()
}

const TURN_ON: &str = "Record with runtimes on, as they are by default. `phaseprof explain PID` says whether it can be read.";

fn missing_names(summary: &Summary, skips_scripts: bool) -> Option<Advice> {
    let (cpu, mut unnamed) = (&summary.all.cpu, BTreeMap::<_, u64>::new());
    for (&stack, weight) in &cpu.by_stack {
        let leaf = summary.stacks.function(summary.stacks.leaf(stack));
        if let Some(reason) = &leaf.unnamed_reason
            && !(skips_scripts && &*leaf.module == "[jit]")
        {
            let samples = unnamed.entry((&leaf.module, reason)).or_default();
            *samples = samples.saturating_add(weight.samples);
        }
    }
    let share = share(unnamed.values().copied().fold(0, u64::saturating_add), cpu.total.samples);
    let ((module, reason), _) = unnamed.iter().max_by_key(|it| it.1).filter(|_| share > NOTABLE)?;
    let remedy = match reason.as_str() {
        "no_perf_map" | "not_in_perf_map" => {
            "Have the runtime write a perf map: `node --perf-basic-prof`, or `jcmd PID Compiler.perfmap`."
        }
        "perf_map_refused" => "The perf map must be a plain file of the process's own user.",
        "kernel_addresses_hidden" => "Record again after `sysctl kernel.kptr_restrict=1`.",
        _ if module.starts_with('[') => "The manual's page on stacks explains that reason.",
        "debug_file_mismatch" => {
            "The debug file is of another build. Give the right one to `phaseprof symbolize --debug-dir DIR`."
        }
        _ => {
            "Run `phaseprof symbolize --debug-dir DIR`, where DIR has its debug file or an unstripped copy."
        }
    };
    let finding = format!(
        "Names are missing in {} of the samples, mostly in {module} ({reason}).",
        percent(share)
    );
    Some((finding, remedy))
}
