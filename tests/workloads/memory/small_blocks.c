// Waits for its probes. Then it churns through 4 GB in small blocks, and keeps 400 MB of them.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "spin.h"

static void *volatile sink;

KEEP void churn(void) {
  for (int turn = 0; turn < 4000000000 / 256; turn++) free(sink = malloc(256));
}

KEEP void keep(void) {
  for (int turn = 0; turn < 400000000 / 1024; turn++) sink = malloc(1024);
}

// The kernel maps this page when the first probe is hit.
static int has_hit_probe(void) {
  char line[512];
  int is_found = 0;
  free(sink = malloc(4 << 20));
  FILE *maps = fopen("/proc/self/maps", "r");
  while (fgets(line, sizeof line, maps)) is_found |= strstr(line, "[uprobes]") != NULL;
  fclose(maps);
  return is_found;
}

int main(void) {
  for (int turn = 0; turn < 300 && !has_hit_probe(); turn++) usleep(100000);
  sleep(1);
  churn();
  keep();
  return 0;
}
