"""Calls `spin` in many ways. Each time it prints the callers that Python itself sees."""

import asyncio
import json
import os
import sys
import time

import numpy


def spin(case):
    callers, frame = [], sys._getframe(1)
    while frame:
        code = frame.f_code
        name = getattr(code, "co_qualname", code.co_name)
        callers.append([name, code.co_filename, frame.f_lineno])
        frame = frame.f_back
    start, end = time.monotonic_ns(), time.thread_time() + 0.15
    while time.thread_time() < end:
        for _ in range(20_000):
            pass
    told = {"case": case, "start_ns": start, "end_ns": time.monotonic_ns(), "callers": callers}
    print(json.dumps({"pid": os.getpid(), **told}), flush=True)
    return 0


class Cart:
    def __init__(self, case):
        if case:
            spin(case)

    @property
    def total(self):
        return sum(
            spin("method")  # The call's line is not the statement's first.
            for _ in [0]
        )

    def __del__(self):
        if hasattr(self, "is_last"):
            spin("finalizer")


def numbers():
    yield spin("generator")


def delegate():
    yield from numbers()


async def fetch():
    await asyncio.sleep(0)
    spin("coroutine")


async def handle():
    await fetch()


def descend(depth):
    return descend(depth - 1) if depth else spin("recursion")


def in_greenlet(parent):
    parent.switch()
    sorted([0], key=lambda _: spin("greenlet"))


def start_greenlet(depth):
    if depth:
        return next(map(start_greenlet, [depth - 1]))
    import greenlet

    child = greenlet.greenlet(in_greenlet)
    child.switch(greenlet.getcurrent())
    return child


def größe():
    return 合計()


def 合計():
    return 𠀀()


def 𠀀():
    return spin("names")


def main():
    spin("warm")
    assert Cart(None).total == 0
    # Once a call has been made often, the interpreter makes it in another way.
    for case in [None] * 100 + ["init"]:
        Cart(case)
    Cart(None).is_last = True
    sorted([0], key=lambda _: spin("callback"))
    numpy.frompyfunc(lambda _: spin("numpy"), 1, 1)(numpy.zeros(1))
    list(delegate())
    asyncio.run(handle())
    if sys.argv[1] == "true":
        start_greenlet(20).switch()
    descend(900 if sys.version_info >= (3, 11) else 200)
    größe()
    exec(compile("\n" * 70_000 + "spin('far')", "/nowhere/é\N{SNOWMAN}.py", "exec"))
    if os.fork() == 0:
        spin("fork")
        os._exit(0)
    os.wait()


main()
