// Annotations that last for a C++ scope (C++17). Do not hold a thread's across a co_await: it would
// label whatever else the thread runs meanwhile.

#ifndef PHASEPROF_HPP
#define PHASEPROF_HPP

#include "phaseprof_scope.h"

namespace phaseprof {
namespace detail {

template <void (*leave)(const phaseprof_scope_ *)>
class Guard {
 public:
  Guard(const Guard &) = delete;
  Guard &operator=(const Guard &) = delete;

 protected:
  explicit Guard(phaseprof_scope_ scope) noexcept : scope_(scope) {}
  ~Guard() { leave(&scope_); }

 private:
  phaseprof_scope_ scope_;
};

// The C functions are static, and a class that files share needs a base that they share too.
inline void leave_activity(const phaseprof_scope_ *scope) { phaseprof_leave_activity_(scope); }
inline void leave_process(const phaseprof_scope_ *scope) { phaseprof_leave_process_activity_(scope); }
inline void leave_value(const phaseprof_scope_ *scope) { phaseprof_leave_value_scope_(scope); }
inline void leave_interval(const phaseprof_scope_ *scope) { phaseprof_leave_interval_(scope); }

}  // namespace detail

// An activity of this thread.
struct Activity : detail::Guard<detail::leave_activity> {
  [[nodiscard]] explicit Activity(phaseprof_name name) noexcept
      : Guard(phaseprof_enter_activity_(name)) {}
};

// An activity of the whole process.
struct ProcessActivity : detail::Guard<detail::leave_process> {
  [[nodiscard]] explicit ProcessActivity(phaseprof_name name) noexcept
      : Guard(phaseprof_enter_process_activity_(name)) {}
};

// A value of this thread. The end of the scope brings back what it was before.
struct Value : detail::Guard<detail::leave_value> {
  [[nodiscard]] Value(phaseprof_name name, int64_t value) noexcept
      : Guard(phaseprof_enter_value_scope_(name, value)) {}
};

// A marker from here to the end of the scope.
struct Interval : detail::Guard<detail::leave_interval> {
  [[nodiscard]] explicit Interval(phaseprof_name name) noexcept
      : Guard(phaseprof_enter_interval_(name)) {}
};

// The ids of a trace and a span. The end of the scope brings back what they were before.
class Span {
 public:
  [[nodiscard]] Span(const uint8_t *trace_id, const uint8_t *span_id) noexcept
      : previous_(phaseprof_enter_span_(trace_id, span_id)) {}
  Span(const Span &) = delete;
  Span &operator=(const Span &) = delete;
  ~Span() { phaseprof_leave_span_(&previous_); }

 private:
  phaseprof_ids_ previous_;
};

}  // namespace phaseprof

#endif  // PHASEPROF_HPP
