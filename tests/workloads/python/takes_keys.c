// A library to preload, after which Python's key is not the one that the profiler tries first.
#include <pthread.h>

__attribute__((constructor)) static void take_keys(void) {
  for (int nth = 0; nth < 3; nth++) pthread_key_create(&(pthread_key_t){0}, 0);
}
