// The C library's calls, for index.js, which checks their arguments. Names and times are bigints.

#include <node_api.h>
#include <phaseprof.h>

// The library cuts text that is longer than 256 bytes, and counts that.
typedef char text[264];

#define CALL(function, ...)                                                \
  static napi_value function(napi_env env, napi_callback_info info) {      \
    size_t count = 2;                                                      \
    napi_value arguments[2], result = NULL;                                \
    napi_get_cb_info(env, info, &count, arguments, NULL, NULL);            \
    __VA_ARGS__;                                                           \
    return result;                                                         \
  }
#define TEXT(index) text_of(env, arguments[index], (text){0})
#define WORD(index) word_of(env, arguments[index])

static const char *text_of(napi_env env, napi_value string, char *room) {
  napi_get_value_string_utf8(env, string, room, sizeof(text), NULL);
  return room;
}

static uint64_t word_of(napi_env env, napi_value bigint) {
  uint64_t word = 0;
  bool is_exact;
  napi_get_value_bigint_uint64(env, bigint, &word, &is_exact);
  return word;
}

// A buffer of a trace id and a span id.
static void set_ids(napi_env env, napi_value buffer) {
  void *ids = NULL;
  size_t len = 0;
  napi_get_buffer_info(env, buffer, &ids, &len);
  if (len == 24) phaseprof_set_span(ids, (uint8_t *)ids + 16);
}

CALL(intern, napi_create_bigint_uint64(env, phaseprof_intern(TEXT(0)), &result))
CALL(now, napi_create_bigint_uint64(env, phaseprof_now(), &result))
CALL(setProcessType, phaseprof_set_process_type(TEXT(0)))
CALL(setThreadType, phaseprof_set_thread_type(TEXT(0)))
CALL(setAttribute, phaseprof_set_attribute(TEXT(0), TEXT(1)))
CALL(phase, phaseprof_phase(WORD(0)))
CALL(mark, phaseprof_mark(WORD(0)))
CALL(markSince, phaseprof_mark_interval(WORD(0), WORD(1), phaseprof_now()))
CALL(begin, phaseprof_activity_begin(WORD(0)))
CALL(end, phaseprof_activity_end(WORD(0)))
CALL(setValue, phaseprof_set_value(WORD(0), (int64_t)WORD(1)))
CALL(clearValue, phaseprof_clear_value(WORD(0)))
CALL(setSpan, set_ids(env, arguments[0]))
CALL(clearSpan, phaseprof_clear_span())

#define EXPORT(function) {.utf8name = #function, .method = function}

NAPI_MODULE_INIT() {
  const napi_property_descriptor calls[] = {
      EXPORT(intern), EXPORT(now),      EXPORT(setProcessType), EXPORT(setThreadType), EXPORT(setAttribute),
      EXPORT(phase),  EXPORT(mark),     EXPORT(markSince),      EXPORT(begin),         EXPORT(end),
      EXPORT(setValue), EXPORT(clearValue), EXPORT(setSpan),    EXPORT(clearSpan),
  };
  napi_define_properties(env, exports, sizeof calls / sizeof *calls, calls);
  return exports;
}
