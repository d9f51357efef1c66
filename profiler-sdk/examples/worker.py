"""pip install ./profiler-sdk/python && python worker.py"""

import asyncio

import phaseprof


async def compute() -> None:
    for _ in range(4):
        sum(range(200_000))
        # The other task runs here, and its samples carry none of this task's annotations.
        await asyncio.sleep(0)


@phaseprof.activity("request")
async def handle_request(tenant: int) -> None:
    with phaseprof.value("tenant", tenant), phaseprof.interval("latency"):
        await compute()


async def serve() -> None:
    for number in range(20):
        await handle_request(number % 2)


async def clean_up() -> None:
    with phaseprof.activity("cleanup"):
        for _ in range(20):
            await compute()


async def main() -> None:
    phaseprof.set_process_type("worker")
    phaseprof.phase("serve")
    await asyncio.gather(serve(), clean_up())


asyncio.run(main())
