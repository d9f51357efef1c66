// timed FILE CMD...: runs a command and all that it leaves behind, and writes their CPU time to FILE.
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cases.h"

int main(int count, char **given) {
  CHECK(count > 2 && prctl(PR_SET_CHILD_SUBREAPER, 1) == 0);
  pid_t command = fork();
  if (command == 0) CHECK(execvp(given[2], given + 2) == 0);
  int result = 1, status;
  for (pid_t ended; (ended = wait(&status)) > 0;) {
    if (ended == command) result = status != 0;
  }
  struct rusage used;
  getrusage(RUSAGE_CHILDREN, &used);
  FILE *file = fopen(given[1], "w");
  fprintf(file, "%ld", (used.ru_utime.tv_sec + used.ru_stime.tv_sec) * 1000000 +
                           used.ru_utime.tv_usec + used.ru_stime.tv_usec);
  return fclose(file) || result;
}
