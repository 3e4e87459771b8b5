"""Measures a search for leaks: its pause, its cost for each block, and a whole run with one."""

import contextlib
import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator

from bench import tables
from bench.harness import GIB, KIB, MIB, WORKLOADS, Options, compile_c, memory, run
from searches import read_search

TARGET_MICROSECONDS, TARGET_BYTES = 0.3, 8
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


def measure_pauses(options: Options) -> None:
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


@contextlib.contextmanager
def daemon(options: Options) -> Iterator[None]:
    with subprocess.Popen([options.heaptap + "d"], stderr=subprocess.PIPE) as process:
        assert process.stderr and process.stderr.readline()
        try:
            yield
        finally:
            process.terminate()


def measure_command(*command: str) -> tuple[float, int]:
    """Its CPU time and its highest RSS. The kernel's figure for the second would be our own."""
    with subprocess.Popen(command) as process:
        size = 0
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            size = max(size, memory(process.pid, "VmHWM"))
            time.sleep(0.002)
    if ended[1] != 0:
        sys.exit(f"{' '.join(command)} failed")
    return ended[2].ru_utime + ended[2].ru_stime, size


def cost_of_search(options: Options, shape: str, order: str, blocks: int) -> tuple[float, int]:
    """The least CPU time of the command in a few searches, and its highest RSS."""
    session = run(options.heaptap, "start", "-n", "linked", "-i", str(4 * KIB))
    with subprocess.Popen([options.heaptap, "exec", "./linked", shape, order, str(blocks)],
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout and process.stdout.readline()
        costs = [measure_command(options.heaptap, "dump", session, "--leaks", "-o", "bench.heaptap")
                 for _ in range(1 if options.quick or blocks > 1_000_000 else 3)]
    run(options.heaptap, "stop", session)

    found = read_search(options.heaptap, "bench.heaptap")
    if not found or found.unknown or set(found.leaked) - {"lose_block"}:
        sys.exit(f"the search of a {order} {shape} found {found}")
    return min(seconds for seconds, _ in costs), max(size for _, size in costs)


def measure_scans(options: Options) -> None:
    heaps = [(shape, order) for shape in ("tree", "list") for order in ("ordered", "shuffled")]
    tables.table("The search, for each block", "Heap", "Blocks", "CPU time", "Memory")
    with daemon(options):
        base_seconds, base_bytes = cost_of_search(options, "list", "ordered", 1)
        for shape, order in heaps[-1:] if options.quick else heaps:
            for blocks in [20_000] if options.quick else [1_000_000, 10_000_000]:
                seconds, size = cost_of_search(options, shape, order, blocks)
                microseconds = (seconds - base_seconds) * 1e6 / blocks
                size_each = (size - base_bytes) / blocks
                tables.row(f"{shape}, {order}", f"{blocks:,}", f"{microseconds:.2f} µs",
                           f"{size_each:.1f} B")
                title = f"A search: {shape}, {order}, {blocks:,} blocks"
                tables.at_most(title, microseconds, TARGET_MICROSECONDS, " µs", 2)
                tables.at_most(title, size_each, TARGET_BYTES, " B")


def time_run(command: list[str], verdict: str) -> float:
    """The CPU time of all its processes. It must print the verdict."""
    start = sum(os.times()[2:4])
    result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True,
                            env={**os.environ, "PYTHONMALLOC": "malloc", "PYTHONHASHSEED": "0"})
    if not re.search(verdict, result.stderr):
        sys.exit(f"{' '.join(command)} gave no verdict:\n{result.stderr}")
    return max(sum(os.times()[2:4]) - start, 0.01)


def measure_whole_runs(options: Options) -> None:
    sanitizer = run("cc", "-print-file-name=liblsan.so")
    tools: dict[str, tuple[list[str], str]]
    tools = {"Alone": ([], ""),
             "heaptap, 4 KiB": (options.record(4 * KIB, "--leaks"), "Leaked .* unreachable"),
             "LeakSanitizer": (["env", f"LD_PRELOAD={sanitizer}", "LSAN_OPTIONS=log_threads=1"],
                               "Processing thread"),
             "valgrind": (["valgrind", "--leak-check=full"], "LEAK SUMMARY|no leaks are possible")}
    programs = {"`linked.c`, a shuffled tree of a million": [
                    "./linked", "tree", "shuffled", "1000" if options.quick else "1000000"],
                "`objects.py`": ["/usr/bin/python3", f"{WORKLOADS}/objects.py", "5"]}

    tables.table("A whole run with a search at its exit, in CPU time", "Program", *tools)
    for title, command in list(programs.items())[:1 if options.quick else None]:
        seconds = [min(time_run([*launcher, *command], verdict)
                       for _ in range(1 if options.quick or name == "valgrind" else 3))
                   for name, (launcher, verdict) in tools.items()]
        tables.row(title, f"{seconds[0]:.2f} s",
                   *(f"{each:.2f} s, {each / seconds[0]:.1f}×" for each in seconds[1:]))


def measure(options: Options) -> None:
    if os.uname().machine != "x86_64":
        return
    compile_c("linked", WORKLOADS / "linked.c")
    measure_pauses(options)
    measure_scans(options)
    measure_whole_runs(options)
