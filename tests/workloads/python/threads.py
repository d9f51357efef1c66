"""Each thread spins in a function that has its name."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor


def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        for _ in range(20_000):
            pass


def pool_0():
    spin(0.3)


def größe():
    spin(0.3)


def with_dict():
    spin(0.3)


def MainThread():
    spin(0.3)


class Worker(threading.Thread):
    def run(self):
        vars(self)["more"] = 1
        with_dict()


MainThread()
with ThreadPoolExecutor(1, "pool") as pool:
    pool.submit(pool_0)
for thread in [threading.Thread(target=größe, name="größe"), Worker(name="with_dict")]:
    thread.start()
    thread.join()
