/* Annotations that last until the end of a C block, for GCC and Clang. A longjmp skips their end. */

#ifndef PHASEPROF_SCOPE_H
#define PHASEPROF_SCOPE_H

#include "phaseprof.h"

/* The name of a string literal, made on first use. Later uses cost one load. */
#define PHASEPROF_NAME(text)                                                                 \
  __extension__({                                                                            \
    static phaseprof_name phaseprof_kept_;                                                   \
    phaseprof_name phaseprof_made_ = __atomic_load_n(&phaseprof_kept_, __ATOMIC_ACQUIRE);    \
    if (!phaseprof_made_ && (phaseprof_made_ = phaseprof_intern("" text)))                   \
      __atomic_store_n(&phaseprof_kept_, phaseprof_made_, __ATOMIC_RELEASE);                 \
    phaseprof_made_;                                                                         \
  })

/* An activity of this thread. */
#define PHASEPROF_ACTIVITY(name) PHASEPROF_GUARD_(activity, name)
/* An activity of the whole process. */
#define PHASEPROF_PROCESS_ACTIVITY(name) PHASEPROF_GUARD_(process_activity, name)
/* A value of this thread. The end of the block brings back what it was before. */
#define PHASEPROF_VALUE(name, value) PHASEPROF_GUARD_(value_scope, name, value)
/* A marker from here to the end of the block. */
#define PHASEPROF_INTERVAL(name) PHASEPROF_GUARD_(interval, name)
/* The ids of a trace and a span. The end of the block brings back what they were before. */
#define PHASEPROF_SPAN(trace_id, span_id)                     \
  __attribute__((cleanup(phaseprof_leave_span_), unused))     \
  const phaseprof_ids_ PHASEPROF_UNIQUE_(__COUNTER__) = phaseprof_enter_span_(trace_id, span_id)

/* What follows serves the macros above and phaseprof.hpp. */

#define PHASEPROF_PASTE_(left, right) left##right
#define PHASEPROF_UNIQUE_(number) PHASEPROF_PASTE_(phaseprof_guard_, number)
#define PHASEPROF_GUARD_(kind, ...)                                   \
  __attribute__((cleanup(phaseprof_leave_##kind##_), unused))         \
  const phaseprof_scope_ PHASEPROF_UNIQUE_(__COUNTER__) = phaseprof_enter_##kind##_(__VA_ARGS__)

typedef struct {
  phaseprof_name name;
  /* A value's previous value, or an interval's start. */
  int64_t saved;
  bool has_saved;
} phaseprof_scope_;

static inline phaseprof_scope_ phaseprof_enter_activity_(phaseprof_name name) {
  phaseprof_scope_ scope = {name, 0, false};
  phaseprof_activity_begin(name);
  return scope;
}

static inline void phaseprof_leave_activity_(const phaseprof_scope_ *scope) {
  phaseprof_activity_end(scope->name);
}

static inline phaseprof_scope_ phaseprof_enter_process_activity_(phaseprof_name name) {
  phaseprof_scope_ scope = {name, 0, false};
  phaseprof_process_activity_begin(name);
  return scope;
}

static inline void phaseprof_leave_process_activity_(const phaseprof_scope_ *scope) {
  phaseprof_process_activity_end(scope->name);
}

static inline phaseprof_scope_ phaseprof_enter_value_scope_(phaseprof_name name, int64_t value) {
  phaseprof_scope_ scope = {name, 0, false};
  scope.has_saved = phaseprof_get_value(name, &scope.saved);
  phaseprof_set_value(name, value);
  return scope;
}

static inline void phaseprof_leave_value_scope_(const phaseprof_scope_ *scope) {
  if (scope->has_saved) {
    phaseprof_set_value(scope->name, scope->saved);
  } else {
    phaseprof_clear_value(scope->name);
  }
}

static inline phaseprof_scope_ phaseprof_enter_interval_(phaseprof_name name) {
  phaseprof_scope_ scope = {name, (int64_t)phaseprof_now(), true};
  return scope;
}

static inline void phaseprof_leave_interval_(const phaseprof_scope_ *scope) {
  phaseprof_mark_interval(scope->name, (uint64_t)scope->saved, phaseprof_now());
}

typedef struct {
  uint8_t trace_id[16];
  uint8_t span_id[8];
} phaseprof_ids_;

static inline phaseprof_ids_ phaseprof_enter_span_(const uint8_t *trace_id, const uint8_t *span_id) {
  phaseprof_ids_ previous;
  phaseprof_get_span(previous.trace_id, previous.span_id);
  phaseprof_set_span(trace_id, span_id);
  return previous;
}

static inline void phaseprof_leave_span_(const phaseprof_ids_ *previous) {
  phaseprof_set_span(previous->trace_id, previous->span_id);
}

#endif /* PHASEPROF_SCOPE_H */
