"""A chain of Python functions."""

import time


def py_inner(turns: int) -> None:
    for _ in range(turns):
        pass


def py_outer(seconds: float) -> None:
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        py_inner(100_000)


start = time.monotonic_ns()
py_outer(0.3)
# An agent on a busy host needs a moment to find the state of this thread.
print("measured", start + 150_000_000, time.monotonic_ns())
