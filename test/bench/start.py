"""Measures what heaptap adds to the shortest of commands."""

import os
import shutil
import statistics
import sys
import time

from bench import profiles, tables
from bench.harness import KIB, Options

RECORD_TARGET_MS = 30
IDLE_TARGET_MS = 0.5


def milliseconds(command: list[str], environment: dict[str, str]) -> float:
    silence = [(os.POSIX_SPAWN_OPEN, 2, os.devnull, os.O_WRONLY, 0)]
    start = time.monotonic()
    pid = os.posix_spawn(command[0], command, environment, file_actions=silence)
    _, status = os.waitpid(pid, 0)
    elapsed = time.monotonic() - start
    if status != 0:
        sys.exit(f"{' '.join(command)} failed")
    return elapsed * 1000


def measure(options: Options) -> None:
    true = [shutil.which("true") or sys.exit("there is no program named true")]
    environment = dict(os.environ)
    plain, idle, recorded = [], [], []
    for _ in range(2 if options.quick else 50):
        for _ in range(10):
            plain.append(milliseconds(true, environment))
            idle.append(milliseconds(true, {**environment, "LD_PRELOAD": options.shim}))
        recorded.append(milliseconds([*options.record(4 * KIB), *true], environment))
        profiles.stacks(options)
        os.unlink("bench.heaptap")

    tables.table("Starting a process", "Command", "Runs", "Median", "Spread")
    for command, times in (("`true`", plain), ("`true` with the idle shim", idle),
                           ("`heaptap record -- true`", recorded)):
        tables.row(command, str(len(times)), f"{statistics.median(times):.2f} ms",
                   tables.spread(times))
    tables.at_most("`heaptap record -- true`", statistics.median(recorded), RECORD_TARGET_MS, " ms")
    tables.at_most("Time that the idle shim adds to a process's start",
                   statistics.median(idle) - statistics.median(plain), IDLE_TARGET_MS, " ms", 2)
