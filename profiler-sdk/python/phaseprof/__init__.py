"""Tell phaseprof what your program is doing, and its samples will say so.

No call waits for a profiler or needs one. `activity`, `value`, `process_activity` and `interval`
are context managers and decorators, and the first two follow their asyncio task.
"""

from ._native import (
    Name,
    activity_begin,
    activity_end,
    clear_process_value,
    clear_value,
    completed,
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
    set_thread_type,
    set_value,
)
from ._scopes import activity, interval, process_activity, value

__all__ = [
    "Name",
    "activity",
    "activity_begin",
    "activity_end",
    "clear_process_value",
    "clear_value",
    "completed",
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
    "set_thread_type",
    "set_value",
    "value",
]
