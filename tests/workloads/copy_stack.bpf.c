// The least that a profiler does which unwinds outside the kernel: it sends 16 KiB of the user's stack.

enum { BYTES = 16 << 10, RING_BUFFER = 27, NO_WAKEUP = 1 };
enum { SAVED_CS = 17, SAVED_SP = 19 };

static long (*const read_user)(void *to, unsigned len, const void *from) = (void *)112;
static void *(*const reserve)(void *ring, unsigned long len, unsigned long flags) = (void *)131;
static void (*const submit)(void *record, unsigned long flags) = (void *)132;

struct {
    int (*type)[RING_BUFFER];
    int (*max_entries)[2 << 20];
} COPIES __attribute__((section(".maps"), used));

// A record starts with whether the copy is whole. A tick in the kernel copies nothing.
__attribute__((section("perf_event"), used)) int copy_stack(const unsigned long *registers) {
    const volatile unsigned long *saved = registers;
    unsigned long sp = saved[SAVED_SP];
    if ((saved[SAVED_CS] & 3) == 0) return 0;
    long *record = reserve(&COPIES, sizeof(long) + BYTES, 0);
    if (!record) return 0;
    record[0] = read_user(record + 1, BYTES, (void *)sp) == 0;
    submit(record, NO_WAKEUP);
    return 0;
}

char LICENSE[] __attribute__((section("license"), used)) = "Dual MIT/GPL";
