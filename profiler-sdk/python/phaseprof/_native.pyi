from typing import final

@final
class Name:
    """Stands for a string. Every call also takes a `str`, which it then has to look up."""

    def __new__(cls, text: str | Name) -> Name: ...

def now() -> int:
    """The time on CLOCK_MONOTONIC, in nanoseconds; 0 under PHASEPROF_DISABLE=1."""

def set_process_type(process_type: str) -> None:
    """Declares what kind of process this is, such as `worker`."""

def set_thread_type(thread_type: str) -> None:
    """Declares what kind of thread this is, such as `io`."""

def set_attribute(key: str, value: str) -> None:
    """Describes the whole process. A later value replaces an earlier one."""

def phase(name: str | Name) -> None:
    """Says that the process has reached a milestone. A repeat is ignored."""

def activity_begin(name: str | Name) -> None:
    """Begins an activity on this thread, whichever task it runs. Around `await`, use `activity`."""

def activity_end(name: str | Name) -> None:
    """Ends an activity on this thread. Activities may end in any order."""

def process_activity_begin(name: str | Name) -> None:
    """Begins an activity that the samples of every thread carry."""

def process_activity_end(name: str | Name) -> None:
    """Ends an activity of the process. Any thread may do so."""

def completed(name: str | Name, since_ns: int) -> None:
    """Gives an activity to the samples that this thread has had since a time from `now`."""

def set_value(name: str | Name, value: int) -> None:
    """Sets an integer on this thread, whichever task it runs. Around `await`, use `value`."""

def get_value(name: str | Name) -> int | None:
    """A value of this thread, if it is set."""

def clear_value(name: str | Name) -> None:
    """Removes a value from this thread, if it is set."""

def set_process_value(name: str | Name, value: int) -> None:
    """Sets an integer that the samples of every thread carry."""

def clear_process_value(name: str | Name) -> None:
    """Removes a value from the process, if it is set."""

def set_span(trace_id: int | bytes | str, span_id: int | bytes | str) -> None:
    """Sets ids on this thread, whichever task it runs. Around `await`, use `span`."""

def get_span() -> tuple[bytes, bytes] | None:
    """The ids of this thread's trace and span, if it has any."""

def clear_span() -> None:
    """Removes the ids from this thread, if it has any."""

def mark(name: str | Name) -> None:
    """Records this instant on this thread's timeline."""

def mark_interval(name: str | Name, start_ns: int, end_ns: int) -> None:
    """Records an interval on this thread's timeline, between two times from `now`."""
