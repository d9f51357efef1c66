//! The call tree, cut down to its heaviest branches.
//!
//! The tree is never built whole. Stacks are sorted from the root, so that a node is a run of
//! neighbours, and only the nodes that are shown get looked into.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io;

use console::measure_text_width;

use super::chain::{Link, fitted};
use super::names::{brief, collapsed};
use super::numbers::{percent, share};
use super::table::{Column, Page};
use crate::Summary;
use crate::stacks::{Call, FunctionId};

/// The least share of the time that gets a line: usually, and in the full tree.
const LEAST_SHARE: f64 = 0.01;
const LEAST_SHARE_IN_FULL: f64 = 0.001;
/// Deeper calls are not indented further.
const MAX_INDENT: usize = 200;
const NUMBERS_WIDTH: usize = 17;
const LINK: &str = " › ";

/// Leaf first, with its time.
type Stack<'a> = (&'a [Call], u64);

/// Stacks that agree in their outermost `depth` calls.
#[derive(Clone, Copy)]
struct Node<'a> {
    stacks: &'a [Stack<'a>],
    depth: usize,
    total_ns: u64,
}

/// One line: a call, and those that follow it with no branch worth showing.
struct Row<'a> {
    chain: Vec<FunctionId>,
    total_ns: u64,
    last: Node<'a>,
    children: Vec<usize>,
}

fn at_depth(stack: &Stack<'_>, depth: usize) -> Option<FunctionId> {
    stack.0.iter().rev().nth(depth).map(|call| call.function())
}

fn time_of<'a>(stacks: impl IntoIterator<Item = &'a Stack<'a>>) -> u64 {
    stacks.into_iter().map(|stack| stack.1).fold(0, u64::saturating_add)
}

impl<'a> Node<'a> {
    fn function(self) -> FunctionId {
        at_depth(&self.stacks[0], self.depth - 1).expect("the root has no line")
    }

    fn own_ns(self) -> u64 {
        time_of(self.stacks.iter().take_while(|stack| stack.0.len() == self.depth))
    }

    fn children(self, least_ns: u64) -> Vec<Self> {
        let runs = self.stacks.chunk_by(|a, b| at_depth(a, self.depth) == at_depth(b, self.depth));
        let runs = runs.filter(|run| run[0].0.len() > self.depth);
        let nodes =
            runs.map(|stacks| Self { stacks, depth: self.depth + 1, total_ns: time_of(stacks) });
        nodes.filter(|node| node.total_ns >= least_ns).collect()
    }

    /// Follows a callee as long as it has all but a sliver of the line's time.
    fn into_row(mut self, least_ns: u64, joins: bool) -> Row<'a> {
        let (mut chain, total_ns) = (vec![self.function()], self.total_ns);
        while joins
            && let [only] = self.children(least_ns)[..]
            && total_ns - only.total_ns < least_ns.max(total_ns / 20)
        {
            chain.push(only.function());
            self = only;
        }
        Row { chain, total_ns, last: self, children: Vec::new() }
    }
}

/// Row 0 is the root. The heaviest candidate gets the next line.
fn choose_rows(root: Node<'_>, least_ns: u64, limit: usize, joins: bool) -> Vec<Row<'_>> {
    let mut rows = vec![Row { chain: Vec::new(), total_ns: 0, last: root, children: Vec::new() }];
    let (mut candidates, mut heaviest) = (Vec::new(), BinaryHeap::new());
    while rows.len() <= limit {
        let parent = rows.len() - 1;
        for child in rows[parent].last.children(least_ns) {
            heaviest.push((child.total_ns, Reverse(candidates.len())));
            candidates.push((parent, child));
        }
        let Some((_, Reverse(index))) = heaviest.pop() else { break };
        let ((parent, node), row) = (candidates[index], rows.len());
        rows[parent].children.push(row);
        rows.push(node.into_row(least_ns, joins));
    }
    rows
}

/// A function that calls itself stands once.
fn without_recursion(calls: &[Call]) -> Cow<'_, [Call]> {
    let runs = || calls.chunk_by(|a, b| a.function() == b.function());
    if runs().count() == calls.len() { calls.into() } else { runs().map(|run| run[0]).collect() }
}

pub fn write(page: &mut Page<'_>, summary: &Summary) -> io::Result<()> {
    let (cpu, is_full) = (&summary.all.cpu, page.options.full_tree);
    let shown = cpu.by_stack.iter().map(|(&stack, weight)| {
        let calls = summary.stacks.calls(stack);
        (if is_full { calls.into() } else { without_recursion(calls) }, weight.ns)
    });
    let shown: Vec<(Cow<'_, [Call]>, u64)> = shown.collect();
    let mut stacks: Vec<Stack<'_>> = shown.iter().map(|(calls, ns)| (&**calls, *ns)).collect();
    stacks.sort_unstable_by(|a, b| {
        let mut pairs = a.0.iter().rev().zip(b.0.iter().rev());
        let key = |call: &Call| summary.stacks.sort_key(call.function());
        match pairs.find(|(a, b)| a.function() != b.function()) {
            Some((a, b)) => key(a).cmp(&key(b)),
            None => a.0.len().cmp(&b.0.len()),
        }
    });
    let root = Node { stacks: &stacks, depth: 0, total_ns: cpu.total.ns };
    let least_ns =
        (cpu.total.ns as f64 * if is_full { LEAST_SHARE_IN_FULL } else { LEAST_SHARE }) as u64;
    let limit = if is_full { usize::MAX } else { page.options.top.saturating_mul(3) / 2 };
    let rows = choose_rows(root, least_ns.max(1), limit, !is_full);

    let mut lines = Vec::new();
    let mut pending: Vec<_> =
        rows[0].children.iter().rev().map(|&row| (row, String::new(), "", "")).collect();
    while let Some((row, indent, branch, below)) = pending.pop() {
        let Row { chain, total_ns, last, children } = &rows[row];
        let shorten = if is_full { collapsed } else { brief };
        let links = chain.iter().map(|&function| summary.stacks.function(function)).map(|it| {
            Link { name: shorten(&it.name), is_mine: page.options.mine.holds(&it.place()) }
        });
        let links = Vec::from_iter(links);
        let prefix = format!("{indent}{branch}");
        let room = page.width().saturating_sub(NUMBERS_WIDTH + measure_text_width(&prefix));
        let own =
            Some(last.own_ns()).filter(|&ns| ns > 0).map(|ns| percent(share(ns, cpu.total.ns)));
        let total = percent(share(*total_ns, cpu.total.ns));
        lines.push(vec![total, own.unwrap_or_default(), prefix + &fitted(&links, LINK, room)]);
        let indent = if indent.chars().count() < MAX_INDENT { indent + below } else { indent };
        for (from_end, &child) in children.iter().rev().enumerate() {
            let (branch, below) = if from_end == 0 { ("└ ", "  ") } else { ("├ ", "│ ") };
            pending.push((child, indent.clone(), branch, below));
        }
    }
    let columns = [(Column::Number, "total"), (Column::Number, "self"), (Column::Name, "call")];
    page.table("Call tree", &columns, lines.into_iter(), usize::MAX)
}
