// The simplest chain, as a program or as a library. -DNAME=x names its functions x_outer and x_inner.
#include <unistd.h>

#include "cases.h"

#ifndef MS
#define MS WORK_MS
#endif
#define JOIN(name, part) name##_##part
#define NAMED(name, part) JOIN(name, part)

static LEAF(NAMED(NAME, inner), MS)
static CALLER(NAMED(NAME, outer), NAMED(NAME, inner)())

#ifdef LIBRARY
CALLER(entry, NAMED(NAME, outer)())
#ifdef CONSTRUCTOR
__attribute__((constructor)) static CALLER(construct, NAMED(NAME, outer)())
#endif
#else
// Arguments are a program to become afterwards.
int main(int count, char **given) {
  NAMED(NAME, outer)();
  if (count > 1) CHECK(execv(given[1], given + 1) == 0);
  return 0;
}
#endif
