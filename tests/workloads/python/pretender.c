/* Passes for CPython 3.11, and spins with the structures that its argument names. */
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "spin.h"

#ifndef VERSION
#define VERSION 0x030b05f0
#endif
const unsigned long Py_Version = VERSION;

typedef uint64_t Object[32];
#define AT(object, offset) (object)[(offset) / 8]
#define TO(object) ((uint64_t)(object))

static Object text_type, bytes_type, dict_type, modules, interpreter[4], state, call;
static Object name, file, lines, code, frames[2000];
static char endless[1 << 20];

static void make_text(Object text, const char *content) {
    AT(text, 8) = TO(text_type);
    AT(text, 16) = strlen(content);
    AT(text, 24) = -1;
    AT(text, 32) = 1 << 2 | 1 << 5 | 1 << 6;
    strcpy((char *)&AT(text, 48), content);
}

static void make_sound(int depth) {
    AT(text_type, 168) = 1 << 28;
    AT(bytes_type, 168) = 1 << 27;
    AT(dict_type, 168) = 1 << 29;
    AT(modules, 8) = TO(dict_type);
    AT((uint64_t *)interpreter, 888) = TO(modules);
    make_text(name, "pretended");
    make_text(file, "pretended.py");
    AT(lines, 8) = TO(bytes_type);
    AT(code, 72) = 7;
    AT(code, 112) = TO(file);
    AT(code, 128) = TO(name);
    AT(code, 136) = TO(lines);
    for (int at = 0; at < depth; at++) {
        AT(frames[at], 32) = TO(code);
        AT(frames[at], 48) = at + 1 < depth ? TO(frames[at + 1]) : 0;
    }
    AT(frames[depth - 1], 64) = 1ull << 32;
    AT(call, 8) = TO(frames[0]);
    AT(state, 16) = TO(interpreter);
    AT(state, 56) = TO(call);
    AT(state, 152) = TO(pthread_self());
}

__attribute__((noinline)) int _PyEval_EvalFrameDefault(int is_restless) {
    for (int turn = 0; turn < 400; turn++) {
        spin_ms(1);
        for (int at = 0; is_restless && at < 2000; at++) AT(frames[at], 32) ^= 8 * (rand() % 4);
    }
    return 0;
}

int main(int count, char **words) {
    const char *way = words[count - 1];
    pthread_key_t key;
    make_sound(strcmp(way, "deep") && strcmp(way, "garbage") ? 3 : 2000);
    if (!strcmp(way, "circle")) AT(frames[2], 48) = TO(frames[1]);
    if (!strcmp(way, "nowhere")) AT(frames[2], 48) = 0xdead0000;
    if (!strcmp(way, "no_text")) AT(code, 128) = TO(lines);
    if (!strcmp(way, "huge")) {
        AT(name, 16) = 1ull << 60;
        AT(name, 32) = 1 << 2;
        AT(name, 72) = TO(memset(endless, 'x', sizeof endless));
    }
    pthread_key_create(&key, NULL);
    pthread_setspecific(key, state);
    return _PyEval_EvalFrameDefault(!strcmp(way, "garbage")) + (count > 9);
}
