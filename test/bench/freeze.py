"""Measures for how long a search for leaks stops a running process."""

import os
import re
import statistics
import subprocess

from bench import tables
from bench.harness import GIB, MIB, WORKLOADS, Options, compile_c, run

TARGET_MS, TARGET_MS_PER_GIB = 5, 30
FEW_THREADS = 4

# The kind of memory, its size in MiB, and the number of threads.
CASES = [("private", 1, FEW_THREADS), ("private", 1024, FEW_THREADS),
         ("private", 4096, FEW_THREADS), ("private", 1, 200),
         ("dontfork", 128, FEW_THREADS), ("shared", 128, FEW_THREADS)]


def pauses_ms(options: Options, kind: str, size: int, threads: int) -> list[float]:
    with subprocess.Popen(["./frozen", kind, str(size), str(threads)], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as process:
        assert process.stdout and process.stdout.readline()
        output = run(options.build / "test/e2e/freeze_tool", "-n", "1" if options.quick else "11",
                     str(process.pid))
    return [int(each) / 1e6 for each in re.findall(r"^pause (\d+)", output, re.MULTILINE)]


def measure(options: Options) -> None:
    if os.uname().machine != "x86_64":
        return
    compile_c("frozen", "-pthread", WORKLOADS / "frozen.c")
    tables.table("The pause of a search for leaks", "Memory", "Threads", "Least", "Median", "Worst")
    for kind, size, threads in CASES[:1] if options.quick else CASES:
        pauses = pauses_ms(options, kind, size, threads)
        median = statistics.median(pauses)
        title = f"{size:,} MiB, {kind}"
        tables.row(title, str(threads),
                   *(f"{each:.1f} ms" for each in (min(pauses), median, max(pauses))))
        tables.at_most(f"The pause, median: {title}, {threads} threads", median,
                       round(TARGET_MS + TARGET_MS_PER_GIB * size * MIB / GIB, 1), " ms")
