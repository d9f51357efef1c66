// Preloaded, it makes a missing /proc/modules an empty one.
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

int open64(const char *path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  int mode = va_arg(rest, int);
  va_end(rest);
  int is_missing = !strcmp(path, "/proc/modules") && access(path, F_OK);
  return openat(AT_FDCWD, is_missing ? "/dev/null" : path, flags, mode);
}
