// Three million unwind rows: 3,000 functions that each push and pop 500 times. The entries are
// written as bytes, since the assembler needs a gigabyte for that many directives.
// With -DONE_ENTRY, they are all one function's.
#include "cases.h"

#define TIMES_10(text) text text text text text text text text text text
// advance_loc 1; def_cfa_offset 16; advance_loc 1; def_cfa_offset 8
#define PUSH_AND_POP "\\101\\016\\020\\101\\016\\010"

__asm__(
    ".text; .type rows, @function; rows: .fill 1500000, 2, 0x5850; ret; .size rows, . - rows\n"
    ".pushsection .eh_frame, \"a\", @progbits\n"
    ".Lcommon: .long 20, 0; .byte 1; .asciz \"zR\"; .byte 1, 0x78, 16, 1, 0x1b, 12, 7, 8, 0x90, 1, 0, 0\n"
#ifdef ONE_ENTRY
    ".long 9000020; .long . - .Lcommon; .long rows - .; .long 3000001; .byte 0\n"
    ".rept 15000; .ascii \"" TIMES_10(TIMES_10(PUSH_AND_POP)) "\"; .endr; .fill 7, 1, 0\n"
#else
    ".set .Lat, 0; .rept 3000\n"
    ".long 3020; .long . - .Lcommon; .long rows + .Lat - .; .long 1000 + (.Lat / 2999000); .byte 0\n"
    ".rept 5; .ascii \"" TIMES_10(TIMES_10(PUSH_AND_POP)) "\"; .endr; .fill 7, 1, 0\n"
    ".set .Lat, .Lat + 1000; .endr\n"
#endif
    ".popsection");
void rows(void);

int main(void) {
  REPEAT(4, rows());
  return 0;
}
