// The assembly of `frames.c`, for arm64.
#define CLOBBER_KEPT_REGISTERS() __asm__ volatile("" ::: "x19", "x20", "x21", "x22", "x30", "d8")
#define COUNT_DOWN "mov x9, #0x40000; 1: subs x9, x9, #1; b.ne 1b;"

// gcc never does this by itself.
ASSEMBLY(clobbers_frame_pointer,
         ".cfi_startproc; stp x29, x30, [sp, #-16]!; .cfi_def_cfa_offset 16; .cfi_offset x29, -16;"
         ".cfi_offset x30, -8; mov x29, #1; bl leaf; ldp x29, x30, [sp], #16; ret; .cfi_endproc")

ASSEMBLY(counts_from_kept,
         ".cfi_startproc; stp x19, x30, [sp, #-16]!; .cfi_def_cfa_offset 16; .cfi_offset x19, -16;"
         ".cfi_offset x30, -8; mov x19, sp; .cfi_def_cfa_register x19; and sp, x19, #-256; bl clobbers_kept;"
         "mov sp, x19; ldp x19, x30, [sp], #16; .cfi_def_cfa sp, 0; .cfi_restore x30; ret; .cfi_endproc")
CALLER(clobbers_kept, __asm__ volatile("mov x19, #1" ::: "x19"); leaf())

ASSEMBLY(returns_by_kept,
         ".cfi_startproc; str x20, [sp, #-16]!; .cfi_def_cfa_offset 16; .cfi_offset x20, -16;"
         "mov x20, x30; .cfi_register x30, x20; bl leaf; mov x30, x20; .cfi_restore x30;"
         "ldr x20, [sp], #16; .cfi_def_cfa_offset 0; ret; .cfi_endproc")

// Its symbol has neither a type nor a size. Its record is not at the top of its frame.
void has_no_rules(void);
__asm__(".text; .globl has_no_rules; has_no_rules: stp x29, x30, [sp, #-96]!; label: mov x29, sp; bl leaf;"
        "ldp x29, x30, [sp], #96; ret");

ASSEMBLY(has_no_frame_pointer, "sub sp, sp, #48; stp x29, x30, [sp, #16]; mov x29, #1; bl leaf;"
                               "ldp x29, x30, [sp, #16]; add sp, sp, #48; ret")

ASSEMBLY(hides_its_caller, "stp x29, x30, [sp, #-32]!; str x19, [sp, #16]; mov x19, sp; and sp, x19, #-64;"
                           "mov x29, #0; bl leaf; mov sp, x19; ldr x19, [sp, #16]; ldp x29, x30, [sp], #32; ret")

// As in glibc's `rawmemchr`: only this callee is known to keep x15.
ASSEMBLY(keeps_scratch, ".cfi_startproc;" COUNT_DOWN "ret; .cfi_endproc")
ASSEMBLY(counts_from_scratch,
         ".cfi_startproc; .cfi_return_column x15; mov x15, x30; bl keeps_scratch; ret x15; .cfi_endproc")

// The bytes say that the CFA is the word at sp - 8.
ASSEMBLY(counts_from_red_zone,
         ".cfi_startproc; mov x10, sp; .cfi_def_cfa_register x10; sub sp, sp, #512; stur x10, [sp, #-8];"
         ".cfi_escape 0x0f, 3, 0x8f, 0x78, 0x06; mov x10, #0;" COUNT_DOWN
         "add sp, sp, #512; .cfi_def_cfa sp, 0; ret; .cfi_endproc")

ASSEMBLY(saves_below, ".cfi_startproc; stur x29, [sp, #-8]; .cfi_offset x29, -8; mov x29, #0;" COUNT_DOWN
                      "ldur x29, [sp, #-8]; ret; .cfi_endproc")

// As in OpenSSL: it has no table, and only x29 leads back.
ASSEMBLY(aligns_its_stack, "stp x29, x30, [sp, #-80]!; mov x29, sp; sub x10, sp, #8192; and sp, x10, #-4096;"
                           "mov x30, #0;" COUNT_DOWN "mov sp, x29; ldp x29, x30, [sp], #80; ret")

// Its table leaves out its frame, and so leads to a zero.
ASSEMBLY(hides_its_frame, ".cfi_startproc; str x30, [sp, #-16]!; mov x30, #0;" COUNT_DOWN
                          "ldr x30, [sp], #16; ret; .cfi_endproc")
