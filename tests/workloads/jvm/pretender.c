/* Passes for a runtime whose tables are garbage or of an unknown version, and spins in generated code. */
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "spin.h"

#ifdef V8
int v8dbg_SmiTag = 0, _ZN2v88internal7Version6major_E = 99, _ZN2v88internal7Version6minor_E = 1;
#else
void *gHotSpotVMStructs = &gHotSpotVMStructs;
uint64_t gHotSpotVMStructEntryArrayStride = 0;
#endif

static void spin(void) { spin_ms(600); }

int main(int count, char **arguments) {
    /* push rbp; mov rbp, rsp; call rdi; pop rbp; ret */
    static const unsigned char code[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3};
    void *generated = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(generated, code, sizeof code);
    if (count > 1 && !strcmp(arguments[1], "wait")) pause();
    ((void (*)(void (*)(void)))generated)(spin);
    __asm__ volatile("");
    return 0;
}
