// Each function allocates 8 MiB by a call of its own, and gives half of it back.
// With an argument, it only allocates and frees, that many times.
#include <stdlib.h>
#ifndef ONLY_C
#include <new>
#endif

#define APART extern "C" __attribute__((noipa))

constexpr size_t SIZE = 128 << 10;
static void *volatile sink;

struct alignas(256) Aligned {
    char bytes[SIZE];
};

#define BY(name, take, give_back)                  \
    APART void name() {                            \
        for (int round = 0; round < 64; round++) { \
            sink = (take);                         \
            if (round % 2) give_back;              \
        }                                          \
    }

static void *volatile small;

BY(by_malloc, malloc(SIZE), free(sink))
BY(by_calloc, calloc(4, SIZE / 4), free(sink))
BY(by_realloc, realloc(small = malloc(1), SIZE), free(sink))
BY(by_aligned_alloc, aligned_alloc(256, SIZE), free(sink))
BY(by_posix_memalign, posix_memalign((void **)&small, 256, SIZE) ? nullptr : small, free(sink))
#ifndef ONLY_C
BY(by_new, new char[SIZE], delete[] (char *)sink)
BY(by_aligned_new, new Aligned, delete (Aligned *)sink)
#endif

APART void failing(size_t size) {
    sink = malloc(size);
#ifndef ONLY_C
    try {
        sink = new char[size];
    } catch (const std::bad_alloc &) {
    }
#endif
}

APART void hot(long times) {
    while (times--) free(sink = malloc(1000));
}

int main(int count, char **arguments) {
    if (count > 1) return hot(atol(arguments[1])), 0;
#ifndef NO_FAILURE
    failing(1l << 60);
#endif
    by_malloc(), by_calloc(), by_realloc(), by_aligned_alloc(), by_posix_memalign();
#ifndef ONLY_C
    by_new(), by_aligned_new();
#endif
}
