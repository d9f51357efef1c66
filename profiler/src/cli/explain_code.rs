//! The part of `phaseprof explain` that says how a process's code is unwound and named.

use std::collections::HashSet;
use std::fmt::Write as _;

use profiler_report::text::printable;

use crate::host::files::{FileRequest, Files, MappedFile};
use crate::host::{moved_code, proc_fs};
use crate::model::{CodeMapping, monotonic_ns, text_of};
use crate::names::{
    Explanation, FileNames, FrameFileFinder, JitProcess, Options, jitdump_pid, reason,
};
use crate::runtimes::{Pages, Recognizer, Runtime};
use crate::stacks::unwind;

/// By the start of a program's name: how to make it write a perf map.
const RUNTIMES: [(&str, &str); 5] = [
    ("node", "start it with --perf-basic-prof"),
    ("java", "start it with -XX:+PreserveFramePointer, and run `jcmd PID Compiler.perfmap`"),
    ("dotnet", "start it with DOTNET_PerfMapEnabled=1"),
    ("chrom", "start it with --js-flags=--perf-basic-prof --no-sandbox"),
    ("ruby", "start it with --yjit-perf"),
];

pub fn explain(pid: u32, options: Options) -> String {
    if !rustix::process::geteuid().is_root() {
        return "\nTo see how its files are unwound and named, run this with sudo.\n".into();
    }
    let finder = FrameFileFinder::new(options.clone());
    let (files, names) = (Files::default(), FileNames::new(options));
    let (mut text, mut seen, mut read_jit) = (String::new(), HashSet::new(), None);
    let mut mappings = moved_code::code_mappings(pid, &files).unwrap_or_default();
    let mut has_generated = mappings.iter().any(is_generated);
    let dumps = mappings.extract_if(.., |it| jitdump_pid(&it.path).is_some());
    let dumps: Vec<_> = dumps.map(|it| text_of(&it.path)).collect();
    mappings.retain(|it| !is_generated(it) && it.inode != 0 && seen.insert((it.device, it.inode)));
    for mapping in &mappings {
        let request = FileRequest { pids: &[pid], mapping, time_ns: monotonic_ns() };
        let parts = match files.open(request) {
            Ok(file) if !file.has_code_for(mapping) => {
                has_generated = true;
                continue;
            }
            Ok(file) => {
                let mut parts = describe_file(&file, &names, &finder);
                if let Some(runtime) = Recognizer::default().runtime_in(&file) {
                    let (title, reading) = try_reading(&runtime, pid, mapping);
                    read_jit = read_jit
                        .or((runtime.generates_code && reading.is_ok()).then(|| title.clone()));
                    parts.extend(describe_runtime(&title, reading));
                }
                parts
            }
            Err(reason) => vec![("unreadable", reason.into())],
        };
        add(&mut text, &text_of(&mapping.path), &parts);
    }
    let program = proc_fs::facts(pid).map(|facts| facts.exe).unwrap_or_default();
    let program = program.rsplit('/').next().unwrap_or_default();
    if let Some(title) = read_jit {
        add(&mut text, "generated code", &[("named with", format!("the structures of {title}"))]);
    } else if has_generated {
        add(&mut text, "generated code", &describe_generated(pid, program, dumps));
    }
    text
}

fn is_generated(CodeMapping { inode, path, .. }: &CodeMapping) -> bool {
    let is_the_kernels = path.starts_with(b"[v") || path.starts_with(b"[uprobes");
    (*inode == 0 && !is_the_kernels) || path.starts_with(b"/dev/zero")
}

fn describe_file(
    file: &MappedFile,
    names: &FileNames,
    finder: &FrameFileFinder,
) -> Vec<(&'static str, String)> {
    let tables = unwind::tables_in(file, finder);
    let Explanation { named_with, advice } = names.explain(file);
    let mut parts = vec![("unwound with", tables.join(", ")), ("named with", named_with)];
    if tables.is_empty() {
        parts[0].1 = "frame pointers, if it keeps them".into();
        parts.push(("to do", "for whole stacks, build with -fasynchronous-unwind-tables".into()));
    }
    parts.extend(advice.map(|advice| ("to do", advice)));
    parts
}

/// Gives its title. The error says what to do.
fn try_reading(runtime: &Runtime, pid: u32, code: &CodeMapping) -> (String, Result<(), String>) {
    let title = runtime.title.clone();
    let mut memory = Pages::new(|address, len| proc_fs::memory(pid, address, len));
    match runtime.new_jit(code.start.wrapping_sub(code.offset)).map(|mut it| it.look(&mut memory)) {
        Some(Ok(set_up)) => (set_up.title.unwrap_or(title), Ok(())),
        Some(Err(why)) => {
            (title, Err(format!("{why}: upgrade phaseprof or the runtime, or use a perf map")))
        }
        None => (title, runtime.reading.as_ref().map(drop).map_err(|advice| (*advice).into())),
    }
}

fn describe_runtime(title: &str, reading: Result<(), String>) -> Vec<(&'static str, String)> {
    match reading {
        Ok(()) => vec![("runtime", format!("{title}, whose functions, files and lines are read"))],
        Err(advice) => {
            vec![("runtime", format!("{title}, whose functions cannot be read")), ("to do", advice)]
        }
    }
}

fn describe_generated(
    pid: u32,
    program: &str,
    mut sources: Vec<String>,
) -> Vec<(&'static str, String)> {
    let process = JitProcess::new(pid, proc_fs::stat(pid).map_or(0, |stat| stat.start_ns), &[]);
    let (path, mut parts) = (process.map_path(), vec![("unwound with", "frame pointers".into())]);
    let why = process.open_map().inspect(|_| sources.push(path.clone())).err();
    let Some(why) = why.filter(|_| sources.is_empty()) else {
        parts.push(("named with", sources.join(", ")));
        return parts;
    };
    let advice = match RUNTIMES.iter().find(|(name, _)| program.starts_with(name)) {
        _ if why == reason::PERF_MAP_REFUSED => {
            format!("{path} must be a plain file of the process's own user, and no link")
        }
        Some((_, how)) => format!("for names, {}", how.replace("PID", &pid.to_string())),
        None => format!("for names, have its runtime write {path}"),
    };
    parts.extend([("named with", format!("nothing ({why})")), ("to do", advice)]);
    parts
}

fn add(text: &mut String, title: &str, parts: &[(&str, String)]) {
    let _ = writeln!(text, "\n{}", printable(title));
    for (label, value) in parts {
        let _ = writeln!(text, "  {label:<12}  {}", printable(value));
    }
}
