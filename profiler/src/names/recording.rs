//! Adds names to a batch that was recorded without them.

use std::collections::BTreeMap;

use profiler_proto::{Batch, Line, frame};
use rustc_hash::FxHashMap;

use super::Options;
use super::elf::LaterNames;
use crate::model::Module;

pub struct Symbolizer {
    names: LaterNames,
    /// Frames that had no name, and have one now.
    pub named: u64,
    /// Frames that had a name, and now have files, lines and inlined calls too.
    pub detailed: u64,
    /// How many frames still have no name, by the module's path and build id.
    pub unnamed: BTreeMap<(String, String), u64>,
}

impl Symbolizer {
    pub fn new(options: Options) -> Self {
        Self { names: LaterNames::new(options), named: 0, detailed: 0, unnamed: BTreeMap::new() }
    }

    pub fn add_names(&mut self, batch: &mut Batch) {
        let mut lacking = BTreeMap::<u32, Vec<usize>>::new();
        for (index, frame) in batch.frames.iter().enumerate() {
            if frame.kind() == frame::Kind::User && frame.lines.iter().all(|line| line.file == 0) {
                lacking.entry(frame.module).or_default().push(index);
            }
        }
        let mut known: FxHashMap<_, _> = batch.strings.iter().cloned().zip(0..).collect();
        for (module, frames) in lacking {
            let module = module_of(batch, module);
            let offsets: Vec<_> = frames.iter().map(|&index| batch.frames[index].offset).collect();
            let mut string = |text: &str| {
                *known.entry(text.into()).or_insert_with(|| {
                    batch.strings.push(text.into());
                    batch.strings.len() as u32 - 1
                })
            };
            for (index, lines) in frames.into_iter().zip(self.names.name(&module, &offsets)) {
                let frame = &mut batch.frames[index];
                match (lines, frame.lines.is_empty()) {
                    (Ok(lines), was_unnamed)
                        if was_unnamed || lines.iter().any(|line| line.file.is_some()) =>
                    {
                        *(if was_unnamed { &mut self.named } else { &mut self.detailed }) += 1;
                        let lines = lines.iter().map(|line| Line {
                            function: string(&line.function),
                            file: line.file.as_deref().map_or(0, &mut string),
                            line: line.line,
                            column: 0,
                        });
                        (frame.lines, frame.unnamed_reason) = (lines.collect(), 0);
                    }
                    (_, true) => {
                        let key = (module.path.clone(), module.build_id.clone());
                        *self.unnamed.entry(key).or_default() += 1;
                    }
                    _ => {}
                }
            }
        }
    }
}

fn module_of(batch: &Batch, index: u32) -> Module {
    let module = &batch.modules[index as usize];
    Module {
        runtime: "",
        path: batch.string(module.path).into(),
        build_id: batch.string(module.build_id).into(),
        content_hash: batch.string(module.content_hash).into(),
        segments: module.segments.clone(),
        base_address: module.base_address,
    }
}
