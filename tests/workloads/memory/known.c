// Keeps 200 MB in one phase. In the next it churns through 2 GB, and meanwhile leaks 80 MB.
// An argument divides all three.
#include <malloc.h>
#include <phaseprof.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#define APART __attribute__((noipa))

static void *volatile sink;

APART static void keep(void) { memset(sink = malloc(100000), 1, 100000), sink = 0; }
APART static void leak(void) { memset(sink = malloc(40000), 1, 40000), sink = 0; }
APART static void churn(void) { memset(sink = malloc(2000000), 1, 2000000), free(sink), sink = 0; }

int main(int count, char **arguments) {
    int divisor = count > 1 ? atoi(arguments[1]) : 1;
    // A huge page would go to whichever function touched it first.
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    // So that the churner has new pages each time.
    mallopt(M_MMAP_THRESHOLD, 1 << 20);
    phaseprof_phase(phaseprof_intern("load"));
    for (int round = 0; round < 2000 / divisor; round++) keep();
    phaseprof_phase(phaseprof_intern("serve"));
    for (int round = 0; round < 2000 / divisor; round++) {
        if (round % 2) churn();
        phaseprof_activity_begin(phaseprof_intern("request"));
        leak();
        phaseprof_activity_end(phaseprof_intern("request"));
        usleep(1000);
    }
    return 0;
}
