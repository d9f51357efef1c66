"""Threads that wake often, and run too briefly to be sampled."""

import threading
import time


def doze():
    for _ in range(40):
        time.sleep(0.05)


for number in range(3):
    threading.Thread(target=doze, name=f"pool_{number}").start()
