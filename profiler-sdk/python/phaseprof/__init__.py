"""Tell phaseprof what your program is doing, and its samples will say so.

No call waits for a profiler or needs one. `activity`, `value`, `span`, `process_activity` and
`interval` are context managers and decorators, and the first three follow their asyncio task.
"""

from ._native import (
    Name,
    activity_begin,
    activity_end,
    clear_process_value,
    clear_span,
    clear_value,
    completed,
    get_span,
    get_value,
    mark,
    mark_interval,
    now,
    phase,
    process_activity_begin,
    process_activity_end,
    set_attribute,
    set_process_type,
    set_process_value,
    set_span,
    set_thread_type,
    set_value,
)
from ._opentelemetry import follow_opentelemetry
from ._scopes import activity, interval, process_activity, span, value

__all__ = [
    "Name",
    "activity",
    "activity_begin",
    "activity_end",
    "clear_process_value",
    "clear_span",
    "clear_value",
    "completed",
    "follow_opentelemetry",
    "get_span",
    "get_value",
    "interval",
    "mark",
    "mark_interval",
    "now",
    "phase",
    "process_activity",
    "process_activity_begin",
    "process_activity_end",
    "set_attribute",
    "set_process_type",
    "set_process_value",
    "set_span",
    "set_thread_type",
    "set_value",
    "span",
    "value",
]
