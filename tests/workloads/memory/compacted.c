// Holds 32 MiB in every other page, runs a command that has the kernel compact memory, and prints what percentage
// of its pages has moved.
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { SIZE = 64 << 20 };
#define PAGE getpagesize()
#define PAGES (SIZE / PAGE)

static char *start;
static uint64_t before[SIZE / 4096], after[SIZE / 4096];

__attribute__((noipa)) static void keep(void) {
    for (int page = 0; page < PAGES; page++) start[page * PAGE] = 1;
}

static void find_frames(uint64_t *frames) {
    if (pread(open("/proc/self/pagemap", O_RDONLY), frames, 8 * PAGES, (uintptr_t)start / PAGE * 8) < 0) abort();
}

int main(int count, char **arguments) {
    start = mmap(0, PAGES * PAGE, PROT_READ | PROT_WRITE, MAP_ANONYMOUS | MAP_PRIVATE, -1, 0);
    madvise(start, PAGES * PAGE, MADV_NOHUGEPAGE);
    keep();
    for (int page = 1; page < PAGES; page += 2) madvise(start + page * PAGE, PAGE, MADV_DONTNEED);
    find_frames(before);
    if (count != 2 || system(arguments[1])) abort();
    find_frames(after);
    int moved = 0;
    // The high bits are flags.
    for (int page = 0; page < PAGES; page += 2) moved += before[page] << 9 != after[page] << 9;
    printf("%d", 200 * moved / PAGES);
    return 0;
}
