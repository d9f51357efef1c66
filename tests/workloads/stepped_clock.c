// Preloaded, it moves one program's wall clock by the seconds in the file $CLOCK_STEP_FILE.
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *now) {
  int result = syscall(SYS_clock_gettime, clock, now);
  if (clock != CLOCK_REALTIME || result) return result;
  char seconds[32] = {0};
  int file = open(getenv("CLOCK_STEP_FILE"), O_RDONLY | O_CLOEXEC);
  if (file < 0) return 0;
  if (read(file, seconds, sizeof seconds - 1) > 0) now->tv_sec += atol(seconds);
  close(file);
  return 0;
}
