# DWARF for a function that covers every address, with a million inlined calls inside one another.
.section .debug_abbrev, "", @progbits
.byte 1, 0x11, 1, 0x11, 0x01, 0x12, 0x07, 0, 0  # compile unit: low and high address
.byte 2, 0x2e, 1, 0x11, 0x01, 0x12, 0x07, 0, 0  # subprogram: the same
.byte 3, 0x1d, 1, 0, 0                          # inlined subroutine
.byte 0

.section .debug_info, "", @progbits
.long 2f - 1f
1: .short 4
.long 0
.byte 8
.byte 1
.quad 0x100, 0x1000000
.byte 2
.quad 0x100, 0x1000000
.fill 1000000, 1, 3
.fill 1000002, 1, 0
2:

.section .note.GNU-stack, "", @progbits
