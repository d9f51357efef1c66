/* Tell phaseprof what your program is doing, and its samples will say so.
 *
 * No call fails, changes errno, waits for a profiler or needs one. There is no set-up and no
 * background thread. PHASEPROF_DISABLE=1 in the environment turns every call into nothing.
 *
 * Generated from src/c.rs: UPDATE=1 cargo test --workspace --test bindings header */

#ifndef PHASEPROF_H
#define PHASEPROF_H

#include <stdbool.h>
#include <stdint.h>

/* The jump through the PLT would be a good part of a call's cost. */
#if defined(__GNUC__) && __GNUC__ >= 6 && !defined(__clang__)
#define PHASEPROF_CALL __attribute__((noplt))
#else
#define PHASEPROF_CALL
#endif

/*
 Stands for a string, in every thread of this process and in its forked children.
 */
typedef uint64_t phaseprof_name;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/*
 The name for a string. Make it once and keep it. Text past 256 bytes is cut.
 */
PHASEPROF_CALL phaseprof_name phaseprof_intern(const char *name);

/*
 The time on CLOCK_MONOTONIC, in nanoseconds; 0 under PHASEPROF_DISABLE=1.
 */
PHASEPROF_CALL uint64_t phaseprof_now(void);

/*
 Declares what kind of process this is, such as "worker".
 */
PHASEPROF_CALL void phaseprof_set_process_type(const char *process_type);

/*
 Declares what kind of thread this is, such as "io".
 */
PHASEPROF_CALL void phaseprof_set_thread_type(const char *thread_type);

/*
 Describes the whole process. A later value replaces an earlier one.
 */
PHASEPROF_CALL void phaseprof_set_attribute(const char *key, const char *value);

/*
 Says that the process has reached a milestone. A repeat is ignored.
 */
PHASEPROF_CALL void phaseprof_phase(phaseprof_name phase);

/*
 Begins an activity on this thread. One that is begun twice lasts until its second end.
 */
PHASEPROF_CALL void phaseprof_activity_begin(phaseprof_name activity);

/*
 Ends an activity on this thread. Activities may end in any order.
 */
PHASEPROF_CALL void phaseprof_activity_end(phaseprof_name activity);

/*
 Begins an activity that the samples of every thread carry.
 */
PHASEPROF_CALL void phaseprof_process_activity_begin(phaseprof_name activity);

/*
 Ends an activity of the process. Any thread may do so.
 */
PHASEPROF_CALL void phaseprof_process_activity_end(phaseprof_name activity);

/*
 Gives an activity to the samples that this thread has had since a time from phaseprof_now.
 */
PHASEPROF_CALL void phaseprof_completed(phaseprof_name activity, uint64_t since_ns);

/*
 Sets an integer that this thread's samples carry.
 */
PHASEPROF_CALL void phaseprof_set_value(phaseprof_name name, int64_t value);

/*
 Removes a value from this thread, if it is set.
 */
PHASEPROF_CALL void phaseprof_clear_value(phaseprof_name name);

/*
 Sets an integer that the samples of every thread carry.
 */
PHASEPROF_CALL void phaseprof_set_process_value(phaseprof_name name, int64_t value);

/*
 Removes a value from the process, if it is set.
 */
PHASEPROF_CALL void phaseprof_clear_process_value(phaseprof_name name);

/*
 Records this instant on this thread's timeline.
 */
PHASEPROF_CALL void phaseprof_mark(phaseprof_name name);

/*
 Records an interval on this thread's timeline, between two times from phaseprof_now.
 */
PHASEPROF_CALL
void phaseprof_mark_interval(phaseprof_name name,
                             uint64_t start_ns,
                             uint64_t end_ns);

/*
 If this thread has the value, stores it through `value` and returns true.
 */
PHASEPROF_CALL bool phaseprof_get_value(phaseprof_name name, int64_t *value);

/*
 Sets the 16 bytes of a trace id and the 8 of a span id, in the order of W3C Trace Context, that this
 thread's samples and waits carry. A trace id that is null or zeros is none.
 */
PHASEPROF_CALL
void phaseprof_set_span(const uint8_t *trace_id,
                        const uint8_t *span_id);

/*
 Removes the ids from this thread, if it has any.
 */
PHASEPROF_CALL void phaseprof_clear_span(void);

/*
 Stores this thread's ids in 16 and 8 bytes, or zeros if it has none, and returns whether it has.
 */
PHASEPROF_CALL bool phaseprof_get_span(uint8_t *trace_id, uint8_t *span_id);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* PHASEPROF_H */
