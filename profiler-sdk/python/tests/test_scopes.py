"""Values and activities share their machinery, and a value can be read back."""

import asyncio
import gc
import inspect
import os
import subprocess
import sys
import unittest
from collections.abc import AsyncGenerator, Generator
from concurrent.futures import ThreadPoolExecutor

import uvloop

import phaseprof


def owner() -> int | None:
    return phaseprof.get_value("owner")


async def observe(turns: int = 3) -> set[int | None]:
    seen = set()
    for _ in range(turns):
        seen.add(owner())
        await asyncio.sleep(0)
    return seen


async def observe_in_block(number: int) -> set[int | None]:
    with phaseprof.value("owner", number):
        await asyncio.sleep(0.001)
        return await observe()


class Scopes(unittest.TestCase):
    def tearDown(self) -> None:
        self.assertIsNone(owner())

    def test_a_block_restores_the_outer_value_even_after_an_error(self) -> None:
        with phaseprof.value(phaseprof.Name("owner"), 1):
            with self.assertRaises(KeyError), phaseprof.value("owner", 2):
                self.assertEqual(owner(), 2)
                raise KeyError
            self.assertEqual(owner(), 1)

    def test_one_decorator_serves_many_threads(self) -> None:
        decorated = phaseprof.value("owner", 1)(owner)
        self.assertEqual(decorated.__name__, "owner")
        with ThreadPoolExecutor(4) as pool:
            seen = set(pool.map(lambda _: (decorated(), owner()), range(200)))
        self.assertEqual(seen, {(1, None)})

    def test_a_block_around_await_labels_no_other_task_or_callback(self) -> None:
        async def main() -> None:
            seen = await asyncio.gather(observe_in_block(1), observe(50), observe_in_block(2))
            self.assertEqual(list(seen), [{1}, {None}, {2}])
            with phaseprof.value("owner", 3):
                self.assertEqual(await asyncio.create_task(observe()), {None})
                answer = asyncio.get_running_loop().create_future()
                asyncio.get_running_loop().call_soon(lambda: answer.set_result(owner()))
                self.assertEqual((await answer, owner()), (None, 3))

        asyncio.run(main())

    def test_the_first_block_of_a_process_labels_no_other_task(self) -> None:
        test = f"Scopes.{self.test_a_block_around_await_labels_no_other_task_or_callback.__name__}"
        subprocess.run([sys.executable, __file__, test], check=True)

    def test_cancelled_and_abandoned_tasks_leave_nothing(self) -> None:
        async def wait() -> None:
            with phaseprof.value("owner", 1):
                await asyncio.get_running_loop().create_future()

        async def main() -> None:
            asyncio.get_running_loop().set_exception_handler(lambda *_: None)
            tasks = [asyncio.create_task(wait()) for _ in range(2)]
            await asyncio.sleep(0)
            tasks[0].cancel()
            del tasks
            with phaseprof.value("owner", 2):
                gc.collect()
                self.assertEqual(await observe(), {2})

        asyncio.run(main())

    def test_decorated_coroutines_work_on_any_event_loop(self) -> None:
        first = phaseprof.value("owner", 1)(observe)
        second = phaseprof.activity("outer")(observe_in_block)
        self.assertTrue(inspect.iscoroutinefunction(first))

        async def main() -> list[set[int | None]]:
            return list(await asyncio.gather(first(), observe(50), second(2)))

        self.assertEqual(asyncio.run(main()), [{1}, {None}, {2}])
        self.assertEqual(uvloop.run(main()), [{1}, {None}, {2}])

    def test_a_bare_block_on_another_event_loop_warns_and_labels_nothing(self) -> None:
        with self.assertWarnsRegex(RuntimeWarning, "decorate"):
            self.assertEqual(uvloop.run(observe_in_block(1)), {None})

    def test_decorated_generators_do_not_label_their_consumers(self) -> None:
        closed_as = []

        @phaseprof.value("owner", 1)
        def plain() -> Generator[int | None, None, None]:
            try:
                while True:
                    yield owner()
            finally:
                closed_as.append(owner())

        @phaseprof.value("owner", 2)
        async def waiting() -> AsyncGenerator[set[int | None], None]:
            for _ in range(2):
                yield await observe()

        async def main() -> None:
            self.assertEqual([(item, owner()) async for item in waiting()], [({2}, None)] * 2)
            unfinished = waiting()
            await anext(unfinished)
            await unfinished.aclose()

        items = plain()
        self.assertEqual([next(items), owner(), next(items)], [1, None, 1])
        items.close()
        self.assertEqual(closed_as, [1])
        asyncio.run(main())

    def test_a_forked_child_does_not_restore_its_parents_value(self) -> None:
        with phaseprof.value("owner", 1):
            with phaseprof.value("owner", 2):
                child = os.fork()
            if child == 0:
                os._exit(owner() or 0)
        self.assertEqual(os.waitpid(child, 0)[1], 0)

    def test_a_span_follows_its_task_and_takes_ids_in_every_form(self) -> None:
        async def observe_span(number: int) -> set[tuple[bytes, bytes] | None]:
            with phaseprof.span(number, number):
                await asyncio.sleep(0)
                return {phaseprof.get_span()}

        async def main() -> list[set[tuple[bytes, bytes] | None]]:
            return list(await asyncio.gather(observe_span(1), observe_span(2)))

        ids = [(number.to_bytes(16, "big"), number.to_bytes(8, "big")) for number in (1, 2)]
        self.assertEqual(asyncio.run(main()), [{ids[0]}, {ids[1]}])
        with phaseprof.span(ids[0][0].hex(), ids[0][1]):
            self.assertEqual(phaseprof.get_span(), ids[0])
        self.assertIsNone(phaseprof.get_span())
        for bad in (-1, 2**64, b"short", "xyz"):
            self.assertRaises(ValueError, phaseprof.span, 1, bad)

    def test_any_text_is_a_name_and_other_types_are_refused(self) -> None:
        with phaseprof.value("\udcff\0", 5):
            self.assertEqual(phaseprof.get_value("\udcff\0"), 5)
        self.assertRaises(TypeError, phaseprof.activity, owner)
        self.assertRaises(ValueError, phaseprof.value, "owner", 2**63)


if __name__ == "__main__":
    unittest.main()
