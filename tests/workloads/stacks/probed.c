// A program that puts uprobes on its own functions, for its own thread alone, as a tracer would.
#include <linux/perf_event.h>
#include <setjmp.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cases.h"

extern char __executable_start[];

static void probe(void (*function)(void), int at_return) {
  struct perf_event_attr event = {.size = sizeof event, .config = at_return};
  FILE *type = fopen("/sys/bus/event_source/devices/uprobe/type", "r");
  CHECK(type && fscanf(type, "%u", &event.type) == 1);
  event.uprobe_path = (uintptr_t) "/proc/self/exe";
  event.probe_offset = (uintptr_t)function - (uintptr_t)__executable_start;
  CHECK(syscall(SYS_perf_event_open, &event, 0, -1, -1, 0) >= 0);
}
static void probe_return(void (*function)(void)) { probe(function, 1); }

LEAF(leaf, WORK_MS)
CALLER(inner, leaf())
CALLER(outer, inner())
CALLER(nested, probe_return(outer); probe_return(inner); probe_return(leaf); outer())

// Both probes are on one return address.
KEEP void jumps(void) { inner(); }
CALLER(tail_call, probe_return(jumps); probe_return(inner); jumps())

static int depth;
CALLER(descend, ++depth < 100 ? descend() : leaf())
CALLER(recursion, probe_return(descend); descend())

// The kernel remembers the return that never came.
static jmp_buf place;
CALLER(escapes, longjmp(place, 1))
CALLER(long_jump, probe_return(escapes); probe_return(inner); setjmp(place) ? outer() : escapes())

// Nearly all the time goes to the probes. The kernel runs the first instruction of one function
// from a copy, and does itself what that of the other does.
KEEP void stepped(void) {
  volatile char locals[512];
  locals[0] = 1;
  locals[1] = locals[0];
}
#ifdef __x86_64__
KEEP void emulated(void) { __asm__ volatile("" ::: "rbx"); }
#else
KEEP void emulated(void) { __asm__ volatile("b 1f; 1:"); }
#endif
CALLER(hot_stepped, probe_return(stepped); REPEAT(100, stepped()))
CALLER(hot_emulated, probe_return(emulated); REPEAT(100, emulated()))

MAIN(CASE(nested), CASE(tail_call), CASE(recursion), CASE(long_jump), CASE(hot_stepped),
     CASE(hot_emulated))
