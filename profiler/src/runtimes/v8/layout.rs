//! Where V8's objects keep what naming needs. A build exports most of that as constants for debuggers.

use std::ops::Range;

use object::elf::SHT_SYMTAB;
use profiler_common::runtime::v8::At;
use profiler_common::runtime::{ABSENT, MAX_OFFSETS, Table, family};

use crate::host::files::elf::{Elf, read_bytes};
use crate::runtimes::symbols::Symbols;

const CONSTANT: &str = "v8dbg_";
const VERSION: &str = "_ZN2v88internal7Version6m";
const BYTECODE_SIZES: &str = "_ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE";
pub const SYMBOLS: &[&str] = &[CONSTANT, VERSION, BYTECODE_SIZES];

/// What no constant says. These are read off V8's definitions of the objects, and the tests hold them
/// against V8's own stack traces.
pub struct Unexported {
    version: (u32, u32),
    pub code: Code,
    pub bytecode_positions: u64,
    /// Where the middle tier's table of calls has its length.
    pub call_count: u64,
    /// A scope has its function's place before its variables, and its flags in the low half of a word.
    pub is_scope_reordered: bool,
}

#[derive(Clone, Copy)]
pub struct Code {
    /// What is needed to deoptimize it; or for baseline code, its bytecode.
    pub data: u64,
    pub positions: u64,
    pub start: u64,
    pub flags: u64,
    pub len: u64,
}

/// Those of Node 20, 22 and 24.
#[rustfmt::skip]
pub const KNOWN: [Unexported; 3] = [
    Unexported { version: (11, 3), code: Code { data: 16, positions: 24, start: 40, flags: 48, len: 56 }, bytecode_positions: 32, call_count: 0, is_scope_reordered: false },
    Unexported { version: (12, 4), code: Code { data: 8, positions: 16, start: 40, flags: 48, len: 52 }, bytecode_positions: 24, call_count: 0, is_scope_reordered: false },
    Unexported { version: (13, 6), code: Code { data: 8, positions: 16, start: 40, flags: 52, len: 56 }, bytecode_positions: 24, call_count: 4, is_scope_reordered: true },
];

/// These are the same in all of them.
pub const SHARED_DATA: u64 = 8;
pub const STREAM_CODE: u64 = 8;
pub const STREAM_NOTES: u64 = 16;
pub const SCRIPT_SOURCE: u64 = 8;
pub const SCRIPT_NAME: u64 = 16;
pub const SCRIPT_LINE: u64 = 24;
pub const SCRIPT_COLUMN: u64 = 32;
const SCRIPT_ID: u64 = 64;
pub const SCRIPT_URL: u64 = 112;
pub const ARRAY_LEN: u64 = 8;
pub const ARRAY_DATA: u64 = 16;

pub struct Layout {
    pub table: Table,
    pub code: Code,
    pub bytecode_positions: u64,
    pub call_count: u64,
    pub map_type: u64,
    pub shared_scope: u64,
    pub shared_script: u64,
    pub bytecode_data: u64,
    pub stream_start: u64,
    pub baseline_kind: u32,
    /// Indexes into what is needed to deoptimize.
    pub literals: u64,
    pub optimized: u64,
    pub inlinings: u64,
    pub types: Types,
    /// The types of frames.
    pub regular_expression: i32,
    pub web_assembly: Range<i32>,
    /// Each bytecode's length with no prefix, and then with each of the two. Empty in a stripped build.
    pub bytecode_sizes: Vec<u8>,
}

/// The types of objects.
pub struct Types {
    pub shared: u16,
    pub scope: u16,
    pub script: u16,
    pub bytecode: u16,
    pub interpreter_data: u16,
    pub code: u16,
    pub stream: u16,
    pub byte_arrays: [u16; 2],
    pub first_nonstring: u16,
}

pub fn is_v8(exported: &Symbols) -> bool {
    exported.has("v8dbg_SmiTag")
}

pub fn version(elf: &Elf<'_>, exported: &Symbols) -> Option<(u32, u32)> {
    let part = |rest: &str| exported.value(elf, &format!("{VERSION}{rest}"));
    part("ajor_E").zip(part("inor_E"))
}

impl Layout {
    pub fn read(elf: &Elf<'_>, exported: &Symbols) -> Option<Self> {
        let known = KNOWN.iter().find(|it| Some(it.version) == version(elf, exported))?;
        // A constant's name ends in its member's type, which is renamed often.
        let constant = |start: &str| {
            let start = format!("{CONSTANT}{start}");
            let (name, _) = exported
                .0
                .range(start.clone()..)
                .next()
                .filter(|(it, _)| it.starts_with(&start))?;
            // One that is 0 may take no room in the file.
            Some(exported.value::<u16>(elf, name).unwrap_or(0))
        };
        let offset = |member: &str| constant(&format!("class_{member}__")).map(u64::from);
        let object = |name: &str| constant(&format!("type_{name}__"));
        let frame = |name: &str| constant(&format!("frametype_{name}Frame")).map(i32::from);
        let index = |name: &str| constant(&format!("DeoptimizationData{name}Index")).map(u64::from);
        // Other builds compress their pointers.
        (constant("TaggedSize")? == 8).then_some(())?;

        let shared_script = offset("SharedFunctionInfo__script")
            .or(offset("SharedFunctionInfo__script_or_debug_info"))?;
        let mut offsets = [ABSENT; MAX_OFFSETS];
        offsets[At::FunctionShared as usize] = offset("JSFunction__shared")? as u16;
        offsets[At::SharedScript as usize] = shared_script as u16;
        offsets[At::SharedLiteral as usize] = (offset("SharedFunctionInfo__flags")? + 4) as u16;
        offsets[At::ScriptId as usize] = SCRIPT_ID as u16;
        let shared_scope = offset("SharedFunctionInfo__name_or_scope_info")?;
        offsets[At::SharedScope as usize] = shared_scope as u16;
        offsets[At::IsScopeReordered as usize] = known.is_scope_reordered.into();
        let byte_array = object("ByteArray")?;
        Some(Self {
            table: Table { tag: family::V8, offsets, ..Table::default() },
            code: known.code,
            bytecode_positions: known.bytecode_positions,
            call_count: known.call_count,
            map_type: offset("Map__instance_type")?,
            shared_scope,
            shared_script,
            bytecode_data: offset("BytecodeArray__data")?,
            stream_start: offset("InstructionStream__instruction_start")?,
            baseline_kind: constant("CodeKindBaseline")?.into(),
            literals: index("LiteralArray")?,
            optimized: index("SharedFunctionInfo").or(index("WrappedSharedFunctionInfo"))?,
            inlinings: index("InliningPositions")?,
            types: Types {
                shared: object("SharedFunctionInfo")?,
                scope: object("ScopeInfo")?,
                script: object("Script")?,
                bytecode: object("BytecodeArray")?,
                interpreter_data: object("InterpreterData")?,
                code: object("Code")?,
                stream: object("InstructionStream")?,
                byte_arrays: [byte_array, object("TrustedByteArray").unwrap_or(byte_array)],
                first_nonstring: constant("FirstNonstringType")?,
            },
            regular_expression: frame("Irregexp")?,
            web_assembly: frame("Wasm")
                .map_or(0..0, |first| first..frame("Interpreted").unwrap_or(0)),
            bytecode_sizes: bytecode_sizes(elf, exported).unwrap_or_default(),
        })
    }
}

fn bytecode_sizes(elf: &Elf<'_>, exported: &Symbols) -> Option<Vec<u8>> {
    let unexported =
        || Symbols::read(elf, SHT_SYMTAB, &[BYTECODE_SIZES]).ok()?.0.remove(BYTECODE_SIZES);
    let Range { start, end } = exported.0.get(BYTECODE_SIZES).cloned().or_else(unexported)?;
    read_bytes(elf.file, elf.offset_of(start)?, (end - start).min(3 * 256) as usize).ok()
}
