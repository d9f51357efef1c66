/* A program that runs a script with Python's library, after it has made this many keys for threads. */
#include <Python.h>
#include <pthread.h>

__attribute__((noinline)) int run_script(const char *path) {
    FILE *script = fopen(path, "r");
    return !script || PyRun_SimpleFileEx(script, path, 1) != 0;
}

int main(int count, char **words) {
    pthread_key_t key;
    if (count != 3) return 2;
    for (int keys = atoi(words[1]); keys > 0; keys--) {
        pthread_key_create(&key, NULL);
        pthread_setspecific(key, words);
    }
    Py_Initialize();
    return run_script(words[2]) | Py_FinalizeEx();
}
