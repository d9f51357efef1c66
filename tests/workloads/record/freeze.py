"""Runs in gdb: stops a program at random places, and prints gdb's backtrace of each.

A stopped process has no samples, so each place is then made to loop on itself for a moment, with
its registers and its stack as they were.
"""

import json
import os
import random
import signal
import threading
import time

import gdb

STOPS = 40
JUMP_TO_ITSELF = {"x86_64": b"\xeb\xfe", "aarch64": b"\0\0\0\x14"}[os.uname().machine]


def run_for(pid, cpu_ns):
    def used_ns():
        with open(f"/proc/{pid}/schedstat") as figures:
            return int(figures.read().split()[0])

    def stop_later(until_ns):
        while used_ns() < until_ns:
            time.sleep(0.001)
        os.kill(pid, signal.SIGINT)

    threading.Thread(target=stop_later, args=(used_ns() + cpu_ns,)).start()
    gdb.execute("continue", to_string=True)


def offset_in_file(pid, address):
    with open(f"/proc/{pid}/maps") as maps:
        for fields in map(str.split, maps):
            start, end = (int(digits, 16) for digits in fields[0].split("-"))
            if start <= address < end:
                return address - start + int(fields[2], 16)
    return None


def backtrace(pid):
    offsets = []
    frame = gdb.newest_frame()
    while frame is not None:
        if frame.type() == gdb.NORMAL_FRAME:
            offsets.append(offset_in_file(pid, frame.pc() - bool(offsets)))
        frame = frame.older()
    return offsets


def main():
    gdb.execute("set backtrace past-main on")
    gdb.execute("starti", to_string=True)
    if os.uname().machine == "aarch64":
        # An emulated loader lasts for several stops, and gdb does not know its libraries yet.
        gdb.execute("set breakpoint pending on")
        gdb.execute("tbreak __libc_start_main", to_string=True)
        gdb.execute("continue", to_string=True)
    inferior = gdb.selected_inferior()
    random.seed(1)
    for _ in range(STOPS):
        run_for(inferior.pid, random.randrange(1_000_000, 15_000_000))
        # gdb has a breakpoint of its own there.
        while gdb.newest_frame().name() == "_dl_debug_state":
            run_for(inferior.pid, 1_000_000)
        offsets, address = backtrace(inferior.pid), gdb.newest_frame().pc()
        code = bytes(inferior.read_memory(address, len(JUMP_TO_ITSELF)))
        inferior.write_memory(address, JUMP_TO_ITSELF)
        if os.uname().machine == "aarch64":
            # Just after an indirect branch, the processor would refuse any instruction but a landing pad.
            gdb.execute("set $cpsr = $cpsr & ~0xc00")
        start_ns = time.monotonic_ns()
        run_for(inferior.pid, 10_000_000)
        stop = {"pid": inferior.pid, "start_ns": start_ns, "end_ns": time.monotonic_ns()}
        inferior.write_memory(address, code)
        print("stop", json.dumps({**stop, "offsets": offsets}), flush=True)
    gdb.execute("kill")


main()
