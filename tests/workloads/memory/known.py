"""As known.c, with no phases."""

import ctypes
import os
import time

kept = []


def keep():
    kept.append(b"k" * 100_000)


def leak():
    kept.append(b"l" * 40_000)


def churn():
    return len(b"c" * 2_000_000)


# M_MMAP_THRESHOLD. Otherwise the leak gets pages that the churner has touched first.
ctypes.CDLL(None).mallopt(-3, 1 << 20)
# The first samples come before the agent knows the interpreter.
until = time.monotonic() + 0.5
while time.monotonic() < until:
    pass
for _ in range(2000):
    keep()
for turn in range(2000):
    if turn % 2:
        churn()
    leak()
    time.sleep(0.001)
# Python would free everything on its way out.
os._exit(0)
