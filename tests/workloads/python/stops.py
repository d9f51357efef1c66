"""Stops a busy Python again and again, and prints what pystack finds in it each time."""

import json
import os
import signal
import subprocess
import sys
import time

from pystack.engine import get_process_threads

WORK = """
import argparse, ast, dataclasses, difflib, fractions, inspect, pprint, textwrap
source = inspect.getsource(textwrap)
print(flush=True)
while True:
    pprint.pformat(ast.dump(ast.parse(source))[:9000].split(","))
    ast.unparse(ast.parse(source))
    sorted(fractions.Fraction(n, 7) for n in range(300, 0, -1))
    list(difflib.ndiff(source.splitlines()[:60], source.swapcase().splitlines()[50:70]))
    dataclasses.make_dataclass("Row", ["a", "b"], order=True)
"""

with subprocess.Popen([sys.argv[1], "-c", WORK], stdout=subprocess.PIPE) as target:
    target.stdout.readline()
    time.sleep(0.5)
    for _ in range(int(sys.argv[2])):
        time.sleep(0.013)
        start = time.monotonic_ns()
        target.send_signal(signal.SIGSTOP)
        os.waitpid(target.pid, os.WUNTRACED)
        (thread,) = get_process_threads(target.pid, stop_process=False)
        frames = [
            [it.code.scope, it.code.filename, it.code.location.lineno] for it in thread.frames
        ]
        told = {"pid": target.pid, "start_ns": start, "end_ns": time.monotonic_ns()}
        print(json.dumps({**told, "frames": frames[::-1]}))
        target.send_signal(signal.SIGCONT)
    target.kill()
