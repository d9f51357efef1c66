// Processes with very much of something.
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "cases.h"
#include "measured.h"

LEAF(leaf, WORK_MS)

// No two of them can be merged: each maps the start of a file.
KEEP void mappings(void) {
  int file = open(arguments[0], O_RDONLY);
  for (int turn = 0; turn < 60000; turn++) {
    CHECK(mmap(0, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, file, 0) != MAP_FAILED);
  }
  MEASURED(leaf());
}

// They all exist at once, but take turns, so as not to starve the rest of the machine.
static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
KEEP void *worker(void *result) {
  pthread_mutex_lock(&turn);
  spin_ms(0.2);
  pthread_mutex_unlock(&turn);
  return result;
}
KEEP void threads(void) {
  static pthread_t all[5000];
  pthread_attr_t small;
  pthread_attr_init(&small);
  pthread_attr_setstacksize(&small, 64 << 10);
  pthread_mutex_lock(&turn);
  for (int at = 0; at < 5000; at++) CHECK(pthread_create(&all[at], &small, worker, NULL) == 0);
  pthread_mutex_unlock(&turn);
  for (int at = 0; at < 5000; at++) pthread_join(all[at], NULL);
}

CALLER(odd_name, prctl(PR_SET_NAME, "app\xff\n\x1b[2J"); leaf())

MAIN(CASE(mappings), CASE(threads), CASE(odd_name))
