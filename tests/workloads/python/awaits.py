"""Tasks that are awaited in each of asyncio's ways, and one that nobody awaits."""

import asyncio
import sys
import time


def spin():
    end = time.thread_time() + 0.06
    while time.thread_time() < end:
        sum(range(1000))


async def child():
    await asyncio.sleep(0.001)
    spin()


async def directly():
    await asyncio.create_task(child())


async def gathered():
    await asyncio.gather(child(), child())


async def timed():
    await asyncio.wait_for(child(), 60)


async def waited():
    task = asyncio.create_task(child())
    task.add_done_callback(lambda _: None)
    await asyncio.wait([task])


async def shielded():
    await asyncio.shield(child())


async def grouped():
    async with asyncio.TaskGroup() as group:
        group.create_task(child())


async def forgotten():
    task = asyncio.create_task(child())
    while not task.done():
        await asyncio.sleep(0.01)


async def handle(way):
    await way()


async def main():
    spin()
    await asyncio.sleep(0.5)
    ways = [directly, gathered, timed, waited, shielded, forgotten]
    for way in ways + [grouped] * (sys.version_info >= (3, 11)):
        start = time.monotonic_ns()
        await asyncio.create_task(handle(way))
        end = time.monotonic_ns()
        print(way.__name__, start, end)


asyncio.run(main())
