// Frames of every shape that compilers and authors of assembly make.
#include <alloca.h>

#include "cases.h"

#define USE(value) __asm__ volatile("" : : "r"(value) : "memory")

LEAF(leaf, WORK_MS)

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

CALLER(clobbers_rbp, __asm__ volatile("mov $1, %%ebp" ::: "rbp"); leaf())
CALLER(needs_rbp, USE(alloca(strlen(arguments[1]))); clobbers_rbp())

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
KEEP void brief(void) { __asm__ volatile("" ::: "rbx", "rbp", "r12", "r13", "r14", "r15"); }
CALLER(prologues, USE(alloca(strlen(arguments[1]))); REPEAT(100000, brief()))

// With -fstack-clash-protection, the loop that touches this frame's pages counts from r11.
KEEP void probes(void) {
  char locals[32 << 10];
  USE(locals);
}
CALLER(stack_probes, REPEAT(20000, probes()))

#define ASSEMBLY(name, body) \
  void name(void);           \
  __asm__(".text; .type " #name ", @function; " #name ": " body "; .size " #name ", . - " #name);

// As in the loader's and OpenSSL's assembly.
ASSEMBLY(counts_from_rbx,
         ".cfi_startproc; push %rbx; .cfi_def_cfa_offset 16; .cfi_offset rbx, -16;"
         "mov %rsp, %rbx; .cfi_def_cfa_register rbx; and $-64, %rsp; sub $128, %rsp; call clobbers_rbx;"
         "mov %rbx, %rsp; pop %rbx; .cfi_def_cfa rsp, 8; ret; .cfi_endproc")
CALLER(clobbers_rbx, __asm__ volatile("mov $1, %%ebx" ::: "rbx"); leaf())
CALLER(other_register, counts_from_rbx())

// As in `vfork`.
ASSEMBLY(returns_by_r12,
         ".cfi_startproc; mov %r12, %rax; pop %r12; .cfi_def_cfa_offset 0; .cfi_register rip, r12;"
         "push %rax; push %rax; .cfi_def_cfa_offset 16; .cfi_offset r12, -8; call leaf;"
         "pop %rax; pop %rax; push %r12; mov %rax, %r12; ret; .cfi_endproc")
CALLER(return_in_register, returns_by_r12())

// Its symbol has neither a type nor a size.
void has_no_rules(void);
__asm__(".text; .globl has_no_rules; has_no_rules: push %rbp; label: mov %rsp, %rbp; call leaf;"
        "pop %rbp; ret");
CALLER(frame_pointer_only, has_no_rules())

ASSEMBLY(has_no_frame_pointer, "push %rbx; push %rbp; sub $24, %rsp; mov $1, %ebp; call leaf;"
                               "add $24, %rsp; pop %rbp; pop %rbx; ret")
CALLER(bare_assembly, USE(alloca(strlen(arguments[1]))); has_no_frame_pointer())

ASSEMBLY(hides_its_caller, "push %rbp; push %rbx; mov %rsp, %rbx; and $-64, %rsp; xor %ebp, %ebp;"
                           "call leaf; mov %rbx, %rsp; pop %rbx; pop %rbp; ret")
CALLER(dead_end, hides_its_caller())

// As in OpenSSL's AES-GCM: only this callee is known to keep rax.
#define COUNT_DOWN "mov $300000, %ecx; 1: dec %ecx; jnz 1b;"
ASSEMBLY(keeps_rax, ".cfi_startproc;" COUNT_DOWN "ret; .cfi_endproc")
ASSEMBLY(counts_from_rax,
         ".cfi_startproc; mov %rsp, %rax; .cfi_def_cfa_register rax; and $-256, %rsp; call keeps_rax;"
         "mov %rax, %rsp; .cfi_def_cfa_register rsp; ret; .cfi_endproc")
CALLER(scratch_register, REPEAT(1, counts_from_rax()))

// As in its SHA-2. The bytes say that the CFA is 8 more than the word at rsp - 8.
ASSEMBLY(counts_from_red_zone,
         ".cfi_startproc; mov %rsp, %rax; .cfi_def_cfa_register rax; sub $512, %rsp; and $-256, %rsp;"
         "mov %rax, -8(%rsp); .cfi_escape 0x0f, 5, 0x77, 0x78, 0x06, 0x23, 8; xor %eax, %eax;" COUNT_DOWN
         "mov -8(%rsp), %rsp; .cfi_def_cfa rsp, 8; ret; .cfi_endproc")
CALLER(frame_in_red_zone, REPEAT(1, counts_from_red_zone()))

ASSEMBLY(saves_below,
         ".cfi_startproc; mov %rbp, -16(%rsp); .cfi_offset rbp, -24; xor %ebp, %ebp;" COUNT_DOWN
         "mov -16(%rsp), %rbp; ret; .cfi_endproc")
CALLER(rbp_in_red_zone, USE(alloca(strlen(arguments[1]))); REPEAT(1, saves_below()))

// As in OpenBLAS: it has no table, and only rbx leads back.
ASSEMBLY(aligns_its_stack,
         "sub $16, %rsp; mov %rbx, (%rsp); mov %rbp, 8(%rsp); mov %rsp, %rbx; sub $9000, %rsp; and $-4096, %rsp;"
         "xor %ebp, %ebp;" COUNT_DOWN ".rept 100; inc %rax; .endr;"
         "mov %rbx, %rsp; mov (%rsp), %rbx; mov 8(%rsp), %rbp; add $16, %rsp; ret")
CALLER(frame_in_rbx, USE(alloca(strlen(arguments[1]))); REPEAT(1, aligns_its_stack()))

// Its table leaves out its frame, and so leads to a zero.
ASSEMBLY(hides_its_frame, ".cfi_startproc; push $0;" COUNT_DOWN "pop %rax; ret; .cfi_endproc")
CALLER(wrong_table, REPEAT(1, hides_its_frame()))

MAIN(CASE(scratch_register), CASE(frame_in_red_zone), CASE(rbp_in_red_zone), CASE(wrong_table),
     CASE(recursion), CASE(large_frame), CASE(huge_frame), CASE(variable_frame),
     CASE(realigned_frame), CASE(needs_rbp), CASE(last_instruction), CASE(cold_part),
     CASE(tail_call), CASE(prologues), CASE(stack_probes), CASE(other_register),
     CASE(return_in_register), CASE(frame_pointer_only), CASE(bare_assembly), CASE(dead_end),
     CASE(frame_in_rbx))
