// Each function brings in 32 MiB in a way of its own. Some of it is gone by the end.
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define APART __attribute__((noipa))
#define SIZE (32 << 20)

static char *volatile sink;

static char *fresh(size_t size, int flags) {
    return mmap(0, size, PROT_READ | PROT_WRITE, MAP_ANONYMOUS | flags, -1, 0);
}

APART static char *touch(char *start) { return memset(start, 1, SIZE), sink = start; }

APART static void huge(void) {
    char *start = (char *)(((size_t)fresh(2 * SIZE, MAP_PRIVATE) | (SIZE / 16 - 1)) + 1);
    madvise(start, SIZE, MADV_HUGEPAGE);
    sink = touch(start);
}

APART static void populated(void) { sink = fresh(SIZE, MAP_PRIVATE | MAP_POPULATE); }

APART static void moved(void) {
    char *from = touch(fresh(SIZE, MAP_PRIVATE)), *to = fresh(SIZE, MAP_PRIVATE);
    sink = mremap(from, SIZE, SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, to);
}

APART static void half_given_back(void) {
    char *start = fresh(SIZE, MAP_PRIVATE);
    madvise(start, SIZE, MADV_NOHUGEPAGE);
    madvise(touch(start), SIZE / 2, MADV_DONTNEED), sink = 0;
}

APART static void unmapped(void) { munmap(touch(fresh(SIZE, MAP_PRIVATE)), SIZE), sink = 0; }
APART static void shared(void) { sink = touch(fresh(SIZE, MAP_SHARED)); }

APART static void only_read(void) {
    volatile char *start = fresh(SIZE, MAP_PRIVATE);
    for (int at = 0; at < SIZE; at += 4096) start[at];
}

APART static void read_into(void) {
    if (read(open("/dev/zero", O_RDONLY), fresh(SIZE, MAP_PRIVATE), SIZE) < 0) abort();
}

APART static char *before_fork(void) { return sink = touch(fresh(SIZE, MAP_PRIVATE)); }
APART static void written_to_file(char *start) {
    if (write(fileno(tmpfile()), start, SIZE) < 0) abort();
}
APART static void copied(char *start) { sink = touch(start); }
APART static void written_again(char *start) { sink = touch(start); }

// It takes them slowly enough for every one to be sampled.
APART static void many_blocks(int megabytes) {
    for (int round = 0; round < megabytes * 16; round++) {
        memset(sink = fresh(64 << 10, MAP_PRIVATE), 1, 64 << 10), usleep(2000);
    }
}

int main(int count, char **arguments) {
    if (count > 1) {
        // Has memory before it is profiled, and takes more when its input ends.
        before_fork(), puts("ready"), fflush(stdout), getchar();
        return many_blocks(atoi(arguments[1])), 0;
    }
    huge(), populated(), moved(), half_given_back(), unmapped(), shared(), only_read(), read_into();
    char *start = before_fork();
    written_to_file(start);
    // The samples are finer again after a pause.
    if (fork() == 0) return sleep(2), copied(start), sleep(2), 0;
    wait(0);
    written_again(start);
    return 0;
}
