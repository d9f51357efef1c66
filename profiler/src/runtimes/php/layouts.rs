//! Written by `cargo xtask layouts`, from each version's headers.

use profiler_common::runtime::php::At::*;

use super::Layout;

pub const LAYOUTS: &[Layout] = &[
    Layout {
        minor: 5,
        interface: 20250925,
        offsets: &[
            (CurrentFrame, 512),
            (FrameLen, 56),
            (FrameInstruction, 0),
            (FrameFunction, 24),
            (FrameFlags, 40),
            (FramePrevious, 48),
            (TopBit, 17),
            (CommonLen, 24),
            (ScriptedLen, 184),
            (FunctionName, 8),
            (FunctionClass, 16),
            (FunctionFile, 168),
            (FunctionLine, 176),
            (FunctionCode, 104),
            (FunctionCodeCount, 96),
            (InstructionLen, 32),
            (InstructionLine, 24),
            (ClassName, 8),
            (TextHash, 8),
            (TextLength, 16),
            (TextData, 24),
        ],
    },
    Layout {
        minor: 2,
        interface: 20220829,
        offsets: &[
            (CurrentFrame, 488),
            (FrameLen, 56),
            (FrameInstruction, 0),
            (FrameFunction, 24),
            (FrameFlags, 40),
            (FramePrevious, 48),
            (TopBit, 17),
            (CommonLen, 24),
            (ScriptedLen, 168),
            (FunctionName, 8),
            (FunctionClass, 16),
            (FunctionFile, 152),
            (FunctionLine, 160),
            (FunctionCode, 88),
            (FunctionCodeCount, 80),
            (InstructionLen, 32),
            (InstructionLine, 24),
            (ClassName, 8),
            (TextHash, 8),
            (TextLength, 16),
            (TextData, 24),
        ],
    },
];
