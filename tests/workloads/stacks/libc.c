// Stacks that pass through the C library, the loader and the kernel.
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "cases.h"

static _Alignas(64) char memory[1 << 20];

LEAF(leaf, WORK_MS)

KEEP int compare(const void *left, const void *right) {
  spin_ms(WORK_MS / 50.0);
  return *(const int *)left - *(const int *)right;
}
CALLER(callback, qsort(memory, 24, sizeof(int), compare))

CALLER(vdso, struct timespec now; REPEAT(10000, clock_gettime(CLOCK_MONOTONIC, &now)))
CALLER(system_call, int zeros = open("/dev/zero", O_RDONLY);
       REPEAT(20, CHECK(read(zeros, memory, sizeof memory) > 0)))
CALLER(string_function, REPEAT(20, { memset(memory, turn, sizeof memory); NO_TAIL_CALL(); }))
CALLER(linkage_table, REPEAT(100000, sched_getcpu()))
// With LD_BIND_NOT, every call goes through the loader.
CALLER(lazy_binding, REPEAT(1000, sched_getcpu()))

KEEP void page_faults(void) {
  volatile char *pages = mmap(0, 1 << 20, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  REPEAT(1, {
    for (int at = 0; at < 1 << 20; at += 4096) pages[at] = 1;
    madvise((void *)pages, 1 << 20, MADV_DONTNEED);
  })
}

static void handle(int signal, void (*handler)(int), int flags) {
  stack_t stack = {.ss_sp = memory, .ss_size = sizeof memory};
  struct sigaction action = {.sa_handler = handler, .sa_flags = flags};
  CHECK(sigaltstack(&stack, NULL) == 0 && sigaction(signal, &action, NULL) == 0);
}
KEEP void handler(int signal) {
  leaf();
  if (signal != SIGUSR1) _exit(0);
}
KEEP void first_handler(int signal) {
  raise(signal == SIGUSR2 ? SIGUSR1 : 0);
  NO_TAIL_CALL();
}
CALLER(signal_handler, handle(SIGUSR1, handler, 0); raise(SIGUSR1))
CALLER(alternate_stack, handle(SIGUSR1, handler, SA_ONSTACK); raise(SIGUSR1))
CALLER(nested_signals, handle(SIGUSR1, handler, SA_ONSTACK); handle(SIGUSR2, first_handler, 0);
       raise(SIGUSR2))
// The interrupted address is no return address: one less is in another function.
#ifdef __x86_64__
KEEP __attribute__((naked)) void traps(void) { __asm__("ud2"); }
#else
KEEP void traps(void) { __asm__("udf #0"); }
#endif
CALLER(first_instruction, handle(SIGILL, handler, 0); traps())

KEEP void *thread_main(void *result) {
  leaf();
  return result;
}
CALLER(thread, pthread_t id; pthread_create(&id, NULL, thread_main, NULL); pthread_join(id, NULL))

KEEP int clone_main(void *unused) {
  leaf();
  return unused != NULL;
}
CALLER(raw_clone, waitpid(clone(clone_main, memory + sizeof memory, SIGCHLD, NULL), NULL, 0))

#ifdef MUSL
CALLER(coroutine, )
#else
CALLER(coroutine_main, leaf())
KEEP void coroutine(void) {
  static ucontext_t back, context;
  getcontext(&context);
  context.uc_stack = (stack_t){.ss_sp = memory, .ss_size = sizeof memory};
  context.uc_link = &back;
  makecontext(&context, coroutine_main, 0);
  swapcontext(&back, &context);
}
#endif

static jmp_buf place;
CALLER(jumps_back, longjmp(place, 1))
CALLER(long_jump, setjmp(place) ? leaf() : jumps_back())

CALLER(last_words, leaf())
CALLER(after_main, atexit(last_words))
__attribute__((constructor)) CALLER(first_words, if (getenv("BEFORE_MAIN")) leaf())
CALLER(nothing, )

MAIN(CASE(callback), CASE(vdso), CASE(system_call), CASE(string_function), CASE(linkage_table),
     CASE(lazy_binding), CASE(page_faults), CASE(signal_handler), CASE(alternate_stack),
     CASE(nested_signals), CASE(first_instruction), CASE(thread), CASE(raw_clone), CASE(coroutine),
     CASE(long_jump), CASE(after_main), CASE(nothing))
