// Passes once through frames of many shapes, for a debugger that steps from the trap in `main` to its end.
#include <alloca.h>
#include <stdarg.h>
#include <stdlib.h>

#include "spin.h"

#define USE(value) __asm__ volatile("" : : "r"(value) : "memory")

KEEP int leaf(int number) { return number * 3; }

KEEP int leaf_with_locals(int number) {
  volatile char locals[200];
  locals[number % 200] = 1;
  return locals[0];
}

KEEP int late_prologue(int number) { return number % 2 ? number : leaf(number) + leaf(number + 1); }

KEEP int tail_call(int number) { return late_prologue(leaf(number)); }

KEEP int variable_frame(int number) {
  USE(alloca(number * 16 + 1));
  return leaf(number) + 1;
}

KEEP int large_frame(int number) {
  char locals[3000];
  USE(locals);
  return leaf(number) + 1;
}

KEEP double keeps_vectors(double number) { return leaf(1) * number + leaf(2) / number; }

KEEP int sum(int count, ...) {
  va_list numbers;
  va_start(numbers, count);
  int total = 0;
  while (count--) total += leaf(va_arg(numbers, int));
  va_end(numbers);
  return total;
}

KEEP int by_table(int number) {
  switch (leaf(number) % 7) {
    case 0: return leaf_with_locals(number) + 1;
    case 1: return tail_call(number) + 2;
    case 2: return variable_frame(number) + 3;
    case 3: return large_frame(number) + 4;
    case 4: return (int)keeps_vectors(number + 1);
    case 5: return sum(10, 1, 2, 3, 4, 5, 6, 7, 8, 9, number) + 5;
    default: return number ? by_table(number - 1) + 6 : 0;
  }
}

KEEP int compare(const void *left, const void *right) { return *(const int *)left - *(const int *)right; }

int main(void) {
  int numbers[8];
  __asm__ volatile("brk #0");
  for (int at = 0; at < 8; at++) numbers[at] = by_table(at);
  qsort(numbers, 8, sizeof *numbers, compare);
  return numbers[0] < 0;
}
