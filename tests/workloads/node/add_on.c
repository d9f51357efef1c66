/* Calls back into JavaScript, from a function that has no frame pointer. Node-API never changes, so
   it needs no header. */
#include <stddef.h>

typedef void *Handle;
int napi_get_cb_info(Handle env, Handle info, size_t *count, Handle *arguments, Handle *self, void **data);
int napi_call_function(Handle env, Handle self, Handle function, size_t count, Handle *arguments, Handle *result);
int napi_create_function(Handle env, const char *name, size_t len, Handle (*code)(Handle, Handle), void *data, Handle *result);
int napi_set_named_property(Handle env, Handle object, const char *name, Handle value);

static Handle call_back(Handle env, Handle info) {
    size_t count = 2;
    Handle arguments[2], self, result;
#ifdef __x86_64__
    __asm__ volatile("mov $1, %%ebp" ::: "rbp");
#endif
    napi_get_cb_info(env, info, &count, arguments, &self, NULL);
    napi_call_function(env, self, arguments[0], 1, &arguments[1], &result);
    return result;
}

Handle napi_register_module_v1(Handle env, Handle exports) {
    Handle function;
    napi_create_function(env, "viaNative", 9, call_back, NULL, &function);
    napi_set_named_property(env, exports, "viaNative", function);
    return exports;
}
