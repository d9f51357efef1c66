// Like Chromium: much code, with frame pointers and no tables, and paths that build no frame.
#include "cases.h"

void has_no_frame(void);
#ifdef __x86_64__
__asm__(".text; .fill 17 << 20, 1, 0xcc; .p2align 4, 0xcc; .type has_no_frame, @function;"
        "has_no_frame: mov $300000, %ecx; 1: dec %ecx; jnz 1b; ret;"
        ".size has_no_frame, . - has_no_frame");
#else
__asm__(".text; .fill 17 << 20, 1, 0; .type has_no_frame, @function;"
        "has_no_frame: mov x9, #0x10000; 1: subs x9, x9, #1; b.ne 1b; ret;"
        ".size has_no_frame, . - has_no_frame");
#endif

CALLER(calls_it, REPEAT(10, has_no_frame()))

MAIN(CASE(calls_it))
