//! One thread's tables. The format stores each by columns, and they refer to one another by index.

use std::num::NonZeroU32;

use profiler_proto::frame::Kind;
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::lined_stacks::{LinedStack, LinedStacks};
use crate::frames::runtimes::is_runtime_module;
use crate::stacks::{Call, FunctionId};

/// Names and colours, in the order of [`Category`].
pub const CATEGORIES: [(&str, &str); 7] = [
    ("Other", "grey"),
    ("User", "yellow"),
    ("Inlined", "lightblue"),
    ("Kernel", "orange"),
    ("JIT", "green"),
    ("Phase", "purple"),
    ("Marker", "blue"),
];
/// In a column of resources or addresses.
const NONE: i8 = -1;

#[derive(Clone, Copy)]
pub enum Category {
    User = 1,
    Inlined,
    Kernel,
    Jit,
    Phase,
    Marker,
}

impl Category {
    pub fn name(self) -> &'static str {
        CATEGORIES[self as usize].0
    }
}

/// Defines a table, and a method that adds a row and gives its index.
macro_rules! table {
    ($name:ident { $($(#[$attribute:meta])* $column:ident: $cell:ty,)* }) => {
        #[derive(Default, Serialize)]
        #[serde(rename_all = "camelCase")]
        struct $name {
            length: u32,
            $($(#[$attribute])* $column: Vec<$cell>,)*
        }

        impl $name {
            fn add(&mut self, ($($column,)*): ($($cell,)*)) -> u32 {
                $(self.$column.push($column);)*
                self.length += 1;
                self.length - 1
            }
        }
    };
}

table!(Functions {
    name: u32,
    file_name: Option<u32>,
    #[serde(rename = "isJS")]
    is_script: bool,
    #[serde(rename = "relevantForJS")]
    is_shown_with_scripts: bool,
    resource: i8,
    line_number: (),
    column_number: (),
});

table!(Frames {
    func: u32,
    line: Option<NonZeroU32>,
    category: u8,
    subcategory: u8,
    inline_depth: u8,
    #[serde(rename = "innerWindowID")]
    inner_window: u8,
    address: i8,
    native_symbol: (),
    column: (),
});

table!(CallTree {
    prefix: Option<u32>,
    frame: u32,
});

table!(Samples {
    stack: Option<u32>,
    time_deltas: f64,
    weight: u64,
    #[serde(rename = "threadCPUDelta")]
    cpu_us: u64,
});

table!(Markers {
    name: u32,
    category: u8,
    data: MarkerData,
    start_time: f64,
    end_time: f64,
    // 0 for an instant, and 1 for an interval.
    phase: u8,
});

#[derive(Serialize)]
struct MarkerData {
    r#type: &'static str,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct WeighedSamples {
    weight_type: &'static str,
    #[serde(flatten)]
    table: Samples,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Tables<'a> {
    func_table: Functions,
    frame_table: Frames,
    stack_table: CallTree,
    samples: WeighedSamples,
    markers: Markers,
    string_array: Vec<&'a str>,
    #[serde(skip)]
    known: Indexes<'a>,
}

#[derive(Default)]
struct Indexes<'a> {
    strings: FxHashMap<&'a str, u32>,
    functions: FxHashMap<FunctionId, u32>,
    frames: FxHashMap<(Call, u32), u32>,
    nodes: FxHashMap<(Option<u32>, u32), u32>,
    stacks: FxHashMap<LinedStack, Option<u32>>,
}

impl<'a> Tables<'a> {
    pub fn new(weight_type: &'static str) -> Self {
        Self { samples: WeighedSamples { weight_type, ..Default::default() }, ..Self::default() }
    }

    /// `later_ms` counts from the sample before.
    pub fn add_sample(&mut self, stack: Option<u32>, later_ms: f64, weight: u64, cpu_us: u64) {
        self.samples.table.add((stack, later_ms, weight, cpu_us));
    }

    pub fn add_marker(&mut self, category: Category, name: &'a str, start_ms: f64, end_ms: f64) {
        let (name, data) = (self.string(name), MarkerData { r#type: category.name() });
        let is_interval = start_ms < end_ms;
        let end_ms = if is_interval { end_ms } else { 0.0 };
        self.markers.add((name, category as u8, data, start_ms, end_ms, is_interval.into()));
    }

    pub fn stack(&mut self, stacks: &'a LinedStacks, stack: LinedStack) -> Option<u32> {
        if let Some(known) = self.known.stacks.get(&stack) {
            return *known;
        }
        let leaf = stacks.calls(stack).rev().fold(None, |caller, (call, line)| {
            let node = (caller, self.frame(stacks, call, line));
            Some(*self.known.nodes.entry(node).or_insert_with(|| self.stack_table.add(node)))
        });
        self.known.stacks.insert(stack, leaf);
        leaf
    }

    fn frame(&mut self, stacks: &'a LinedStacks, call: Call, line: u32) -> u32 {
        if let Some(known) = self.known.frames.get(&(call, line)) {
            return *known;
        }
        let category = match stacks.function(call).kind {
            Kind::Kernel => Category::Kernel,
            Kind::Jit => Category::Jit,
            Kind::User if call.is_inlined() => Category::Inlined,
            Kind::User => Category::User,
        };
        let function = self.function(stacks, call);
        let row = (function, NonZeroU32::new(line), category as u8, 0, 0, 0, NONE, (), ());
        *self.known.frames.entry((call, line)).or_insert(self.frame_table.add(row))
    }

    fn function(&mut self, stacks: &'a LinedStacks, call: Call) -> u32 {
        if let Some(known) = self.known.functions.get(&call.function()) {
            return *known;
        }
        let function = stacks.function(call);
        let name = self.string(&function.name);
        let file = (!function.file.is_empty()).then(|| self.string(&function.file));
        let row = (name, file, is_runtime_module(&function.path), false, NONE, (), ());
        *self.known.functions.entry(call.function()).or_insert(self.func_table.add(row))
    }

    fn string(&mut self, text: &'a str) -> u32 {
        *self.known.strings.entry(text).or_insert_with(|| {
            self.string_array.push(text);
            self.string_array.len() as u32 - 1
        })
    }
}
