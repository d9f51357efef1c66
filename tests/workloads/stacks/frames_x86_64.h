// The assembly of `frames.c`, for x86-64.
#define CLOBBER_KEPT_REGISTERS() __asm__ volatile("" ::: "rbx", "rbp", "r12", "r13", "r14", "r15")

CALLER(clobbers_frame_pointer, __asm__ volatile("mov $1, %%ebp" ::: "rbp"); leaf())

// As in the loader's and OpenSSL's assembly.
ASSEMBLY(counts_from_kept,
         ".cfi_startproc; push %rbx; .cfi_def_cfa_offset 16; .cfi_offset rbx, -16;"
         "mov %rsp, %rbx; .cfi_def_cfa_register rbx; and $-64, %rsp; sub $128, %rsp; call clobbers_kept;"
         "mov %rbx, %rsp; pop %rbx; .cfi_def_cfa rsp, 8; ret; .cfi_endproc")
CALLER(clobbers_kept, __asm__ volatile("mov $1, %%ebx" ::: "rbx"); leaf())

// As in `vfork`.
ASSEMBLY(returns_by_kept,
         ".cfi_startproc; mov %r12, %rax; pop %r12; .cfi_def_cfa_offset 0; .cfi_register rip, r12;"
         "push %rax; push %rax; .cfi_def_cfa_offset 16; .cfi_offset r12, -8; call leaf;"
         "pop %rax; pop %rax; push %r12; mov %rax, %r12; ret; .cfi_endproc")

// Its symbol has neither a type nor a size.
void has_no_rules(void);
__asm__(".text; .globl has_no_rules; has_no_rules: push %rbp; label: mov %rsp, %rbp; call leaf;"
        "pop %rbp; ret");

ASSEMBLY(has_no_frame_pointer, "push %rbx; push %rbp; sub $24, %rsp; mov $1, %ebp; call leaf;"
                               "add $24, %rsp; pop %rbp; pop %rbx; ret")

ASSEMBLY(hides_its_caller, "push %rbp; push %rbx; mov %rsp, %rbx; and $-64, %rsp; xor %ebp, %ebp;"
                           "call leaf; mov %rbx, %rsp; pop %rbx; pop %rbp; ret")

// As in OpenSSL's AES-GCM: only this callee is known to keep rax.
#define COUNT_DOWN "mov $300000, %ecx; 1: dec %ecx; jnz 1b;"
ASSEMBLY(keeps_scratch, ".cfi_startproc;" COUNT_DOWN "ret; .cfi_endproc")
ASSEMBLY(counts_from_scratch,
         ".cfi_startproc; mov %rsp, %rax; .cfi_def_cfa_register rax; and $-256, %rsp; call keeps_scratch;"
         "mov %rax, %rsp; .cfi_def_cfa_register rsp; ret; .cfi_endproc")

// As in its SHA-2. The bytes say that the CFA is 8 more than the word at rsp - 8.
ASSEMBLY(counts_from_red_zone,
         ".cfi_startproc; mov %rsp, %rax; .cfi_def_cfa_register rax; sub $512, %rsp; and $-256, %rsp;"
         "mov %rax, -8(%rsp); .cfi_escape 0x0f, 5, 0x77, 0x78, 0x06, 0x23, 8; xor %eax, %eax;" COUNT_DOWN
         "mov -8(%rsp), %rsp; .cfi_def_cfa rsp, 8; ret; .cfi_endproc")

ASSEMBLY(saves_below,
         ".cfi_startproc; mov %rbp, -16(%rsp); .cfi_offset rbp, -24; xor %ebp, %ebp;" COUNT_DOWN
         "mov -16(%rsp), %rbp; ret; .cfi_endproc")

// As in OpenBLAS: it has no table, and only rbx leads back.
ASSEMBLY(aligns_its_stack,
         "sub $16, %rsp; mov %rbx, (%rsp); mov %rbp, 8(%rsp); mov %rsp, %rbx; sub $9000, %rsp; and $-4096, %rsp;"
         "xor %ebp, %ebp;" COUNT_DOWN ".rept 100; inc %rax; .endr;"
         "mov %rbx, %rsp; mov (%rsp), %rbx; mov 8(%rsp), %rbp; add $16, %rsp; ret")

// Its table leaves out its frame, and so leads to a zero.
ASSEMBLY(hides_its_frame, ".cfi_startproc; push $0;" COUNT_DOWN "pop %rax; ret; .cfi_endproc")
