//! One call tree for the stacks of many batches.

use std::borrow::Cow;

use profiler_proto::{Batch, Frame, frame};
use rustc_hash::FxHashMap;

use super::document::{FunctionKind, Functions, Tree};
use crate::diff::{stable_function, stable_module};
use crate::stacks::{module_name, placeholder};

pub const ROOT: u32 = 0;

#[derive(PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Function {
    name: String,
    module: String,
    kind: FunctionKind,
}

struct Node {
    parent: u32,
    function: u32,
    /// In every stack that leads here.
    inlined: bool,
}

#[derive(Clone, Copy)]
struct Call {
    function: u32,
    inlined: bool,
}

pub struct Calls {
    /// Names leave out what a rebuild changes, so that two builds can be compared.
    has_stable_names: bool,
    functions: FxHashMap<Function, u32>,
    files: Vec<String>,
    nodes: Vec<Node>,
    /// By parent and function.
    children: FxHashMap<(u32, u32), u32>,
    /// What the current batch's frames and stacks have been found to be.
    frames: Vec<Option<Vec<Call>>>,
    stacks: Vec<Option<u32>>,
}

impl Calls {
    pub fn new(has_stable_names: bool) -> Self {
        let nodes = vec![Node { parent: ROOT, function: 0, inlined: false }];
        let (functions, files, children, frames, stacks) = Default::default();
        Self { has_stable_names, functions, files, nodes, children, frames, stacks }
    }

    pub fn begin_batch(&mut self, batch: &Batch) {
        self.frames = vec![None; batch.frames.len()];
        self.stacks = vec![None; batch.stacks.len()];
    }

    /// The node of a stack's leaf. A stack that is not whole hangs under a note that says why.
    pub fn leaf(&mut self, batch: &Batch, index: u32) -> u32 {
        if let Some(node) = self.stacks[index as usize] {
            return node;
        }
        let stack = &batch.stacks[index as usize];
        let mut node = match batch.string(stack.end) {
            "root" => ROOT,
            "no_user_stack" => self.note(ROOT, "[no user stack]"),
            reason => self.note(ROOT, &format!("[cut short: {reason}]")),
        };
        for &frame in stack.frames.iter().rev() {
            let calls = self.frames[frame as usize].take();
            let calls =
                calls.unwrap_or_else(|| self.calls_at(batch, &batch.frames[frame as usize]));
            node = calls.iter().fold(node, |parent, &call| self.child(parent, call));
            self.frames[frame as usize] = Some(calls);
        }
        *self.stacks[index as usize].insert(node)
    }

    /// A node that is no code.
    pub fn note(&mut self, parent: u32, text: &str) -> u32 {
        let function = self.function(text.into(), "", FunctionKind::Note, "");
        self.child(parent, Call { function, inlined: false })
    }

    /// Outermost first.
    fn calls_at(&mut self, batch: &Batch, frame: &Frame) -> Vec<Call> {
        // A rebuild can rename a file, or move a function to another.
        let module = if self.has_stable_names { "" } else { module_name(batch, frame) };
        let kind = match frame.kind() {
            frame::Kind::Kernel => FunctionKind::Kernel,
            frame::Kind::Jit => FunctionKind::Jit,
            frame::Kind::User if frame.lines.is_empty() => FunctionKind::Unnamed,
            frame::Kind::User => FunctionKind::User,
        };
        if frame.lines.is_empty() {
            let name = match self.has_stable_names {
                true => stable_module(module_name(batch, frame)).into(),
                false => placeholder(batch, frame),
            };
            let function = self.function(name, module, kind, "");
            return vec![Call { function, inlined: false }];
        }
        let call = |(depth, line): (usize, &profiler_proto::Line)| {
            let name = batch.string(line.function);
            let name = if self.has_stable_names { stable_function(name) } else { name.into() };
            let function = self.function(name, module, kind, batch.string(line.file));
            Call { function, inlined: depth > 0 }
        };
        frame.lines.iter().rev().enumerate().map(call).collect()
    }

    fn function(&mut self, name: Cow<str>, module: &str, kind: FunctionKind, file: &str) -> u32 {
        let function = Function { name: name.into_owned(), module: module.to_owned(), kind };
        *self.functions.entry(function).or_insert_with(|| {
            self.files.push(file.to_owned());
            self.files.len() as u32 - 1
        })
    }

    fn child(&mut self, parent: u32, Call { function, inlined }: Call) -> u32 {
        let node = *self.children.entry((parent, function)).or_insert_with(|| {
            self.nodes.push(Node { parent, function, inlined });
            self.nodes.len() as u32 - 1
        });
        self.nodes[node as usize].inlined &= inlined;
        node
    }

    /// Also gives each node's place in the tree.
    pub fn finish(mut self) -> (Functions, Tree, Vec<u32>) {
        let mut sorted: Vec<(Function, u32)> = self.functions.into_iter().collect();
        sorted.sort_unstable();
        let mut functions = Functions::default();
        let mut ranks = vec![0; sorted.len().max(1)];
        for (rank, (function, index)) in sorted.into_iter().enumerate() {
            ranks[index as usize] = rank as u32;
            functions.name.push(function.name);
            functions.module.push(function.module);
            functions.kind.push(function.kind);
            functions.file.push(std::mem::take(&mut self.files[index as usize]));
        }

        let places = preorder(&self.nodes);
        let size = self.nodes.len();
        let mut tree =
            Tree { depth: vec![0; size], function: vec![0; size], inlined: vec![0; size] };
        for (node, &place) in self.nodes.iter().zip(&places).skip(1) {
            let (place, parent) = (place as usize, places[node.parent as usize] as usize);
            tree.depth[place] = tree.depth[parent] + 1;
            tree.function[place] = ranks[node.function as usize];
            tree.inlined[place] = node.inlined.into();
        }
        (functions, tree, places)
    }
}

/// Needs no recursion, because every node comes after its parent.
fn preorder(nodes: &[Node]) -> Vec<u32> {
    let mut sizes = vec![1; nodes.len()];
    for (index, node) in nodes.iter().enumerate().skip(1).rev() {
        sizes[node.parent as usize] += sizes[index];
    }
    let (mut places, mut next_child) = (vec![0; nodes.len()], vec![1; nodes.len()]);
    for (index, node) in nodes.iter().enumerate().skip(1) {
        places[index] = next_child[node.parent as usize];
        next_child[node.parent as usize] += sizes[index];
        next_child[index] = places[index] + 1;
    }
    places
}
