//! All that one module's frames are named with, and which of it is asked first.

use std::io;
use std::sync::Arc;

use super::contents::{Contents, mini_debug_file};
use super::debug_file::{DebugFile, Finder, Link, Missing};
use super::dwarf::{Dwarf, SplitSearch};
use super::identity::{address_of, identify};
use super::plt::Plt;
use crate::host::files::elf::Elf;
use crate::host::files::go::{Call, GoTable};
use crate::host::files::{MappedFile, PinnedFile};
use crate::model::{Line, Module, monotonic_ns, text_of};
use crate::names::{Lines, Options, only, reason};

/// A debug file may be installed while its program runs.
const SEARCH_AGAIN_NS: u64 = 30_000_000_000;

pub struct Sources {
    pub module: Arc<Module>,
    own: Contents,
    go: Option<GoTable>,
    plt: Plt,
    mini: Option<(PinnedFile, Contents)>,
    link: Option<Link>,
    debug: Result<DebugFile, Missing>,
    next_search_ns: u64,
    dwarf: Loaded,
}

enum Loaded {
    No,
    /// It has made room for another file's.
    Evicted,
    Yes(Box<Dwarf>),
    Failed,
}

pub struct Explanation {
    pub named_with: String,
    /// How to get what is missing.
    pub advice: Option<String>,
}

impl Sources {
    pub fn read(file: &MappedFile) -> io::Result<Self> {
        file.pinned.read(|open| {
            let elf = Elf::parse(open)?;
            let mini = mini_debug_file(&elf).ok().flatten().and_then(|mini| {
                let contents = mini.read(|open| Ok(Contents::read(&Elf::parse(open)?))).ok()?;
                Some((mini, contents))
            });
            Ok(Self {
                module: Arc::new(identify(&elf, &file.path)?),
                own: Contents::read(&elf),
                go: GoTable::find(&elf),
                plt: Plt::find(&elf),
                mini,
                link: Link::of(&elf),
                debug: Err(Missing::NotFound),
                next_search_ns: 0,
                dwarf: Loaded::No,
            })
        })
    }

    pub fn look_for_debug_file(&mut self, file: &MappedFile, finder: &Finder) {
        let is_complete = self.own.dwarf_size > 0 && self.own.full.is_some();
        if is_complete || self.debug.is_ok() || monotonic_ns() < self.next_search_ns {
            return;
        }
        self.debug = finder.find(file, &self.module.build_id, self.link.as_ref());
        if !matches!(self.debug, Err(Missing::Downloading)) {
            self.next_search_ns = monotonic_ns() + SEARCH_AGAIN_NS;
        }
    }

    pub fn dwarf_size(&self) -> u64 {
        let separate = self.debug.as_ref().map_or(0, |debug| debug.contents.dwarf_size);
        if self.own.dwarf_size > 0 { self.own.dwarf_size } else { separate }
    }

    pub fn loaded_dwarf_size(&self) -> u64 {
        if let Loaded::Yes(dwarf) = &self.dwarf { dwarf.size() } else { 0 }
    }

    pub fn unload_dwarf(&mut self) {
        if let Loaded::Yes(_) = self.dwarf {
            self.dwarf = Loaded::No;
        }
    }

    pub fn evict_dwarf(&mut self) {
        self.dwarf = Loaded::Evicted;
    }

    pub fn is_dwarf_evicted(&self) -> bool {
        matches!(self.dwarf, Loaded::Evicted)
    }

    pub fn symbol_bytes(&self) -> u64 {
        let mini = self.mini.as_ref().map_or(0, |(file, mini)| file.size() + mini.symbol_bytes());
        let debug = self.debug.as_ref().map_or(0, |debug| debug.contents.symbol_bytes());
        size_of::<Self>() as u64 + self.own.symbol_bytes() + mini + debug
    }

    pub fn name(
        &mut self,
        file: &MappedFile,
        offsets: &[u64],
        finder: &Finder,
        dwarf_budget: u64,
    ) -> Vec<Lines> {
        let addresses: Vec<_> = offsets.iter().map(|&at| address_of(&self.module, at)).collect();
        let go_lines = self.go_lines(file, &addresses);
        let (functions, why_not) = self.functions(file, &addresses);
        if go_lines.iter().any(Option::is_none) {
            self.load_dwarf(file, finder, dwarf_budget);
        }
        let of_others = addresses.iter().zip(&go_lines).map(|(at, go)| at.filter(|_| go.is_none()));
        let of_others: Vec<_> = of_others.collect();
        let calls =
            self.use_dwarf(file, finder, dwarf_budget, |dwarf, it| dwarf.lines(&of_others, it));
        let mut calls = calls.into_iter().flatten();
        let name = |(go_lines, function): (Option<_>, _)| {
            let lines = with_symbol(calls.next().flatten(), function);
            go_lines.or(lines).ok_or(why_not)
        };
        go_lines.into_iter().zip(functions).map(name).collect()
    }

    fn go_lines(&self, file: &MappedFile, addresses: &[Option<u64>]) -> Vec<Option<Box<[Line]>>> {
        let line = |Call { function, file, line, .. }| Line {
            function: text_of(&function).into(),
            file: file.map(|file| text_of(&file).into()),
            line,
            column: 0,
        };
        let lines = self.go.as_ref().and_then(|go| {
            let at =
                |open: &_, address| Some(go.calls(open, address)?.into_iter().map(line).collect());
            file.pinned.read(|open| Ok(addresses.iter().map(|it| at(open, (*it)?)).collect())).ok()
        });
        lines.unwrap_or_else(|| vec![None; addresses.len()])
    }

    /// From symbol tables; and the reason for those that have none.
    fn functions(
        &self,
        file: &MappedFile,
        addresses: &[Option<u64>],
    ) -> (Vec<Option<Arc<str>>>, &'static str) {
        let mut why_not = self.own.damage.unwrap_or(match self.debug {
            Err(Missing::Mismatch(_)) => reason::DEBUG_FILE_MISMATCH,
            _ => reason::NO_SYMBOLS,
        });
        let mut functions = vec![None; addresses.len()];
        let debug = self.debug.iter().map(|debug| (&debug.file.pinned, &debug.contents, None));
        let mini = self.mini.iter().map(|(file, contents)| (file, contents, None));
        let own = (&file.pinned, &self.own, Some(&self.plt));
        for (file, contents, plt) in [own].into_iter().chain(debug).chain(mini) {
            let more = file.read(|open| {
                let mut more = functions.clone();
                contents.name(Some(open), addresses, &mut more)?;
                for (address, function) in addresses.iter().zip(&mut more) {
                    *function = function.take().or_else(|| plt?.name(open, (*address)?));
                }
                Ok(more)
            });
            match more {
                Ok(more) => functions = more,
                Err(error) => {
                    why_not = reason::of(&error);
                    let _ = contents.name(None, addresses, &mut functions);
                }
            }
        }
        (functions, why_not)
    }

    fn load_dwarf(&mut self, file: &MappedFile, finder: &Finder, budget: u64) {
        if matches!(self.dwarf, Loaded::No | Loaded::Evicted)
            && (1..=budget).contains(&self.dwarf_size())
        {
            let holder = dwarf_holder(file, &self.own, &self.debug);
            self.dwarf = match Dwarf::load(holder, finder, budget) {
                Ok(dwarf) => Loaded::Yes(dwarf.into()),
                // The part that it shares with other files is still being downloaded.
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => Loaded::No,
                Err(_) => Loaded::Failed,
            };
        }
    }

    fn use_dwarf<T>(
        &mut self,
        program: &MappedFile,
        finder: &Finder,
        budget: u64,
        read: impl FnOnce(&mut Dwarf, &SplitSearch) -> T,
    ) -> Option<T> {
        let Loaded::Yes(dwarf) = &mut self.dwarf else { return None };
        let (holder, build_id) =
            (dwarf_holder(program, &self.own, &self.debug), &self.module.build_id);
        let result = read(dwarf, &SplitSearch { finder, program, holder, build_id, budget });
        if dwarf.is_exhausted() {
            self.dwarf = Loaded::Failed;
        }
        Some(result)
    }

    pub fn explain(
        &mut self,
        file: &MappedFile,
        finder: &Finder,
        dwarf_budget: u64,
    ) -> Explanation {
        self.load_dwarf(file, finder, dwarf_budget);
        let split_file = self.use_dwarf(file, finder, dwarf_budget, Dwarf::missing_split_file);
        let debug = self.debug.as_ref().ok();
        let is_full = self.own.full.is_some() || debug.is_some_and(|it| it.contents.full.is_some());
        let has_lines = (1..=dwarf_budget).contains(&self.dwarf_size());
        let sources = [
            (self.go.is_some(), "Go's .gopclntab"),
            (is_full, "the symbol table"),
            (!is_full && self.own.has_symbols(), "exported symbols"),
            (!is_full && self.mini.is_some(), "MiniDebugInfo"),
            (has_lines, "DWARF"),
        ];
        let sources: Vec<_> = sources.iter().filter(|it| it.0).map(|it| it.1).collect();
        let mut named_with = if sources.is_empty() { "nothing".into() } else { sources.join(", ") };
        if let Some(debug) = debug {
            named_with += &format!(" (debug file {})", text_of(&debug.file.path));
        }
        let is_whole = has_lines || self.go.is_some() || self.module.path == "[vdso]";
        let lacking =
            if is_full || self.mini.is_some() { "inlined calls and lines" } else { "names" };
        let advice = (!is_whole).then(|| format!("for {lacking}, {}", self.remedy()));
        let for_split = split_file.flatten().map(|name| {
            format!("for inlined calls, put {name} beside it, or make {}.dwp", self.module.path)
        });
        Explanation { named_with, advice: advice.or(for_split) }
    }

    fn remedy(&self) -> String {
        if self.dwarf_size() > 0 {
            let size = self.dwarf_size().div_ceil(1 << 20);
            let fits_recording = self.dwarf_size() <= Options::RECORDING_DWARF_BUDGET;
            let who = if fits_recording { "the agent" } else { "the agent and for `record`" };
            return format!(
                "run `phaseprof symbolize` on the batches: {size} MiB of DWARF is too much for {who}"
            );
        }
        match (&self.debug, self.module.build_id.split_at_checked(2), &self.link) {
            (Err(Missing::Mismatch(path)), ..) => {
                format!("replace {path}, which belongs to another build")
            }
            (Err(_), Some((head, tail)), _) => format!(
                "build with -g and do not strip, or put its debug file at \
                 /usr/lib/debug/.build-id/{head}/{tail}.debug, or use --debuginfod"
            ),
            (Err(_), None, Some(link)) => format!("put {} beside it", link.name()),
            _ => "build with -g and do not strip".into(),
        }
    }
}

fn dwarf_holder<'a>(
    file: &'a MappedFile,
    own: &Contents,
    debug: &'a Result<DebugFile, Missing>,
) -> &'a MappedFile {
    debug.as_ref().ok().filter(|_| own.dwarf_size == 0).map_or(file, |debug| &debug.file)
}

/// The symbol has a C++ function's scope, and libc's public name; DWARF often has neither.
fn with_symbol(calls: Option<Vec<Line>>, symbol: Option<Arc<str>>) -> Option<Box<[Line]>> {
    let Some(mut lines) = calls else { return symbol.map(only) };
    let outermost = &mut lines.last_mut()?.function;
    *outermost = symbol.unwrap_or_else(|| outermost.clone());
    lines.retain(|line| !line.function.is_empty());
    (!lines.is_empty()).then(|| lines.into())
}
