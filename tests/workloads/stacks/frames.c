// Frames of every shape that compilers and authors of assembly make.
#include <alloca.h>

#include "cases.h"

#define USE(value) __asm__ volatile("" : : "r"(value) : "memory")

LEAF(leaf, WORK_MS)

#define ASSEMBLY(name, body) \
  void name(void);           \
  __asm__(".text; .type " #name ", @function; " #name ": " body "; .size " #name ", . - " #name);

#ifdef __x86_64__
#include "frames_x86_64.h"
#else
#include "frames_aarch64.h"
#endif

KEEP void descend(int depth) {
  char locals[64];
  USE(locals);
  depth > 1 ? descend(depth - 1) : leaf();
  NO_TAIL_CALL();
}
CALLER(recursion, descend(atoi(arguments[2])))

CALLER(large_frame, char locals[256 << 10]; USE(locals); leaf())
CALLER(huge_frame, char locals[4 << 20]; USE(locals); leaf())
CALLER(variable_frame, USE(alloca(strlen(arguments[1]) * 1000)); leaf())
// gcc finds this frame's caller through a saved register, by a DWARF expression.
CALLER(realigned_frame, _Alignas(256) char locals[256]; USE(locals);
       USE(alloca(strlen(arguments[1]))); leaf())

CALLER(needs_frame_pointer, USE(alloca(strlen(arguments[1]))); clobbers_frame_pointer())

// The return address of this call is past the end of its function.
KEEP __attribute__((noreturn)) void never_returns(void) {
  leaf();
  exit(0);
}
KEEP void last_instruction(void) { never_returns(); }

KEEP __attribute__((cold)) void rare(void) {
  leaf();
  NO_TAIL_CALL();
}
CALLER(cold_part, if (arguments[1][0] == 'c') { rare(); puts(""); })

KEEP void jumps(void) { leaf(); }
CALLER(tail_call, jumps())

// Nearly every sample is in a prologue or an epilogue.
KEEP void brief(void) { CLOBBER_KEPT_REGISTERS(); }
CALLER(prologues, USE(alloca(strlen(arguments[1]))); REPEAT(100000, brief()))

// With -fstack-clash-protection, the loop that touches this frame's pages counts from another register.
KEEP void probes(void) {
  char locals[32 << 10];
  USE(locals);
}
CALLER(stack_probes, REPEAT(20000, probes()))

CALLER(other_register, counts_from_kept())
CALLER(return_in_register, returns_by_kept())
CALLER(frame_pointer_only, has_no_rules())
CALLER(bare_assembly, USE(alloca(strlen(arguments[1]))); has_no_frame_pointer())
CALLER(dead_end, hides_its_caller())
CALLER(scratch_register, REPEAT(1, counts_from_scratch()))
CALLER(frame_in_red_zone, REPEAT(1, counts_from_red_zone()))
CALLER(pointer_in_red_zone, USE(alloca(strlen(arguments[1]))); REPEAT(1, saves_below()))
CALLER(aligned_stack, USE(alloca(strlen(arguments[1]))); REPEAT(1, aligns_its_stack()))
CALLER(wrong_table, REPEAT(1, hides_its_frame()))

MAIN(CASE(scratch_register), CASE(frame_in_red_zone), CASE(pointer_in_red_zone), CASE(wrong_table),
     CASE(recursion), CASE(large_frame), CASE(huge_frame), CASE(variable_frame),
     CASE(realigned_frame), CASE(needs_frame_pointer), CASE(last_instruction), CASE(cold_part),
     CASE(tail_call), CASE(prologues), CASE(stack_probes), CASE(other_register),
     CASE(return_in_register), CASE(frame_pointer_only), CASE(bare_assembly), CASE(dead_end),
     CASE(aligned_stack))
