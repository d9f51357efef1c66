"""`slow`: one request in fifty waits for a lock that a job holds. `gil`: requests wait for the GIL.

`tasks`: two asyncio tasks take turns, each in a trace of its own, and print their ids.
"""

import asyncio
import sys
import threading
import time

import phaseprof
from opentelemetry.sdk.trace import TracerProvider

prices = threading.Lock()
tracer = TracerProvider().get_tracer("shop")


def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(2000))


def refresh_prices(is_held):
    with prices:
        is_held.set()
        time.sleep(0.12)


def price():
    with prices:
        spin(0.0005)


def slow():
    for number in range(200):
        if number % 50 == 7:
            is_held = threading.Event()
            threading.Thread(target=refresh_prices, args=[is_held]).start()
            is_held.wait()
        with phaseprof.interval("request"):
            price()
        time.sleep(0.003)


def crunch(until):
    while not until:
        pass


def gil():
    until = []
    threading.Thread(target=crunch, args=[until]).start()
    for _ in range(100):
        with phaseprof.interval("request"):
            time.sleep(0.001)
    until.append(True)


def first():
    spin(0.002)


def second():
    spin(0.002)


def neither():
    spin(0.002)


async def turns(work):
    for _ in range(100):
        work()
        await asyncio.sleep(0)


async def traced(work):
    with tracer.start_as_current_span("request") as span:
        ids = span.get_span_context()
        print(work.__name__, f"{ids.trace_id:032x} {ids.span_id:016x}")
        await turns(work)


async def together():
    await asyncio.gather(traced(first), traced(second), turns(neither))


def tasks():
    phaseprof.follow_opentelemetry()
    asyncio.run(together())


phaseprof.phase("serve")
time.sleep(0.6)
globals()[sys.argv[1]]()
