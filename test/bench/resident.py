"""Measures what an account of resident memory costs, and how long it holds up the process."""

import json
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from bench import tables
from bench.harness import GIB, KIB, MIB, TOOLS, WORKLOADS, Options, compile_c, memory, run

TARGET_SECONDS_PER_GIB, TARGET_MIB = 1, 64
LEAST_SHARE = 0.8
RUNS = 5

# The size of the heap, and whether nine in ten of its blocks have been freed.
CASES = [(GIB, False), (10 * GIB, False), (GIB, True)]
QUICK_CASES = [(16 * MIB, False), (16 * MIB, True)]


@dataclass
class Cost:
    cpu_seconds: float
    peak_rss: int
    stall_ms: float  # the process's slowest call meanwhile
    usual_stall_ms: float  # the same over as long a time with no account


class Filled:
    """A running filled.c."""

    def __init__(self, process: subprocess.Popen[str]) -> None:
        self.process = process
        self.answer()

    def answer(self) -> int:
        assert self.process.stdout
        return int(self.process.stdout.readline())

    def start_timing(self) -> None:
        print(file=self.process.stdin, flush=True)

    def slowest_ms(self) -> float:
        print(file=self.process.stdin, flush=True)
        return self.answer() / 1e6


def check_account(pid: int, size: int, is_freed: bool) -> None:
    parts = json.loads(Path("account.json").read_text())["account"]["parts"]
    figures = [(sum(parts.values()), memory(pid, "VmRSS")),
               (parts.get("freed", 0), 0.9 * size * is_freed)]
    if any(abs(found - expected) > size / 50 for found, expected in figures):
        sys.exit(f"the account of {size} bytes is wrong: {parts}")


def take_account(options: Options, filled: Filled) -> Cost:
    filled.start_timing()
    start = time.monotonic()
    run("./stopwatch", "usage", options.heaptap, "inspect", str(filled.process.pid),
        "-o", "account.json")
    seconds = time.monotonic() - start
    stall = filled.slowest_ms()

    filled.start_timing()
    time.sleep(seconds)
    _, cpu, peak = Path("usage").read_text().split()
    return Cost(float(cpu), int(peak) * KIB, stall, filled.slowest_ms())


def measure_case(options: Options, size: int, is_freed: bool) -> None:
    title = f"{size / GIB:.3g} GiB, {'nine in ten freed' if is_freed else 'all live'}"
    with subprocess.Popen(["./filled", str(size), *["freed"] * is_freed], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, text=True) as process:
        filled = Filled(process)
        costs = [take_account(options, filled) for _ in range(1 if options.quick else RUNS)]
        check_account(process.pid, size, is_freed)

    seconds = [cost.cpu_seconds * GIB / size for cost in costs]
    peak = max(cost.peak_rss for cost in costs)
    tables.row(title, f"{statistics.median(seconds):.2f} s {tables.spread(seconds)}".strip(),
               tables.mebibytes(peak),
               f"{statistics.median(cost.stall_ms for cost in costs):.1f} ms",
               f"{statistics.median(cost.usual_stall_ms for cost in costs):.1f} ms")
    tables.at_most(f"An account's CPU time a GiB: {title}", statistics.median(seconds),
                   TARGET_SECONDS_PER_GIB, " s", digits=2)
    tables.at_most(f"An account's memory: {title}", peak / MIB, TARGET_MIB, " MiB")


def measure_recorded(options: Options, size: int) -> None:
    """A run that grows faster than its heap can be walked must still show its peak."""
    subprocess.run([*options.record(4 * KIB), "./filled", str(size)], input=b"", check=True,
                   capture_output=True)
    document = json.loads(run(options.heaptap, "report", "bench.heaptap", "--metric", "resident",
                              "--format", "json"))
    share = document["account"]["bytes"] / document["processes"][0]["peak_rss"]
    tables.target(f"The highest account of a recorded {size / GIB:.3g} GiB, against its RSS",
                  f"{share:.0%}", f"≥ {LEAST_SHARE:.0%}", share >= LEAST_SHARE)


def measure(options: Options) -> None:
    compile_c("filled", WORKLOADS / "filled.c")
    compile_c("stopwatch", TOOLS / "stopwatch.c")
    tables.table("An account of resident memory", "Heap of 100-byte blocks", "CPU a GiB",
                 "Peak RSS", "The process's slowest call", "With no account")
    for size, is_freed in QUICK_CASES if options.quick else CASES:
        measure_case(options, size, is_freed)
    measure_recorded(options, 16 * MIB if options.quick else 4 * GIB)
