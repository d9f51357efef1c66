"""Each function is freed before the next is made, and so gets the same addresses."""

import time

SOURCE = "def f{0:04}():\n{1}    for _ in range(150_000): pass\n"

for number in range(400):
    scope = {}
    exec(compile(SOURCE.format(number, "\n" * (number % 5)), f"/m{number:04}.py", "exec"), scope)
    start = time.monotonic_ns()
    scope.pop(f"f{number:04}")()
    print(start, time.monotonic_ns())
