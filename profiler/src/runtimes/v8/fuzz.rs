use profiler_common::runtime::v8::{Native, Walk};
use profiler_common::runtime::{ABSENT, MAX_OFFSETS, Table, family, jit};

use super::heap::Heap;
use super::layout::{KNOWN, Layout, Types};
use super::names::Names;
use super::positions::Positions;
use super::{exits, functions, scripts};
use crate::runtimes::Pages;

/// Every type of object has the same number, so that inputs pass the checks of types.
pub fn read(input: &[u8], memory: &mut Pages) {
    let known = &KNOWN[input.len() % KNOWN.len()];
    let mut offsets = [ABSENT; MAX_OFFSETS];
    offsets[..6].copy_from_slice(&[24, 32, 52, 64, 16, known.is_scope_reordered.into()]);
    let layout = Layout {
        table: Table { tag: family::V8, offsets, ..Table::default() },
        code: known.code,
        bytecode_positions: known.bytecode_positions,
        call_count: known.call_count,
        map_type: 12,
        shared_scope: 16,
        shared_script: 32,
        bytecode_data: 16,
        stream_start: 16,
        baseline_kind: 1,
        literals: 2,
        optimized: 0,
        inlinings: 1,
        types: Types {
            shared: 0,
            scope: 0,
            script: 0,
            bytecode: 0,
            interpreter_data: 1,
            code: 0,
            stream: 0,
            byte_arrays: [0; 2],
            first_nonstring: 128,
        },
        regular_expression: 1,
        web_assembly: 2..3,
        bytecode_sizes: input.iter().copied().take(600).collect(),
    };
    let Some(words) = memory.value::<[u64; 8]>(0) else { return };
    let (mut walk, mut frame) = (Walk::default(), jit::Frame::default());
    (walk.table, walk.native) =
        (layout.table, Native { address: words[5], callers_sp: words[6], bytes: words[7] });
    walk.slots.copy_from_slice(&words[..5]);
    walk.frame(&mut frame, memory);
    walk.fingerprint(words[0], memory);

    let (mut names, mut heap) = (
        Names::new(walk),
        Heap { layout: &layout, memory, witnesses: &Default::default(), moved: 0 },
    );
    names.interpreted(1, &frame, &mut heap);
    let _ = names.compiled(1, words[5], &[frame], &mut heap);
    names.bare(1, &frame, &mut heap);
    // Each decoder by itself too.
    let function = scripts::Script::read(words[0], &mut heap)
        .and_then(|it| functions::Function::read(words[1], false, it.into(), &mut heap));
    let positions = Positions::decode(input).of_baseline(input, input, &layout.bytecode_sizes);
    function.map(|it| it.line_at(positions.at(words[2] as u32)));
    exits::positions(words[3], input, words[4], &mut heap);
}
