// Takes twice 32 MiB in small pages, and waits until the kernel has merged them into huge ones. It prints how many
// MiB those have, and gives the second half back.
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

enum { PAGE = 4096, SIZE = 32 << 20 };

__attribute__((noipa)) static void keep(char *start) {
    for (int at = 0; at < SIZE; at += PAGE) start[at] = 1;
}

__attribute__((noipa)) static void give_back(char *start) {
    for (int at = 0; at < SIZE; at += PAGE) start[at] = 2;
}

static int huge_kib(void) {
    char line[256];
    int kib = 0;
    FILE *file = fopen("/proc/self/smaps_rollup", "r");
    while (fgets(line, sizeof line, file)) sscanf(line, "AnonHugePages: %d", &kib);
    return fclose(file), kib;
}

int main(void) {
    char *start = mmap(0, 2 * SIZE, PROT_READ | PROT_WRITE, MAP_ANONYMOUS | MAP_PRIVATE, -1, 0);
    madvise(start, 2 * SIZE, MADV_NOHUGEPAGE);
    keep(start), give_back(start + SIZE);
    madvise(start, 2 * SIZE, MADV_HUGEPAGE);
    for (int tries = 0; tries < 300 && huge_kib() < 60 << 10; tries++) usleep(100000);
    printf("%d", huge_kib() >> 10);
    return munmap(start + SIZE, SIZE);
}
