// A program that holds several cases, and runs the one that its first argument names.
#pragma once
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "spin.h"

#ifndef WORK_MS
#define WORK_MS 250
#endif
#define CHECK(condition) ((condition) ? (void)0 : (perror(#condition), exit(1)))

#define LEAF(name, ms) \
  KEEP void name(void) { spin_ms(ms); }
#define CALLER(name, call) \
  KEEP void name(void) {   \
    call;                  \
    NO_TAIL_CALL();        \
  }
// Repeats a statement for as long as a case lasts, and seldom asks for the time.
#define REPEAT(times, statement)                                           \
  for (double end = thread_cpu_ms() + WORK_MS; thread_cpu_ms() < end;)     \
    for (int turn = 0; turn < (times); turn++) statement

#define CASE(name) {#name, name}
#define MAIN(...)                                                  \
  int main(int count, char **given) {                              \
    static const struct {                                          \
      const char *name;                                            \
      void (*run)(void);                                           \
    } cases[] = {__VA_ARGS__};                                     \
    arguments = given;                                             \
    for (size_t at = 0; at < sizeof cases / sizeof *cases; at++) { \
      if (count > 1 && strcmp(given[1], cases[at].name) == 0) {    \
        cases[at].run();                                           \
        return 0;                                                  \
      }                                                            \
    }                                                              \
    return 2;                                                      \
  }

__attribute__((unused)) static char **arguments;
