"""Counts the instructions that the malloc shim adds to each malloc/free pair of churn.c.

They cover the profiled process in user space: not the kernel, and not the daemon.
"""

from bench import profiles, tables
from bench.harness import KIB, WORKLOADS, Options, compile_c, instructions
from bench.services import MEAN_CHURN_SIZE

# The difference between two runs leaves out start-up and the first visit to each call site.
FULL_PAIRS = (256_000, 1_280_000)
QUICK_PAIRS = (2_560, 25_600)

IDLE_TARGET = 8
TARGETS = {512 * KIB: 14, 4 * KIB: 75}


def measure(options: Options) -> None:
    short, long = QUICK_PAIRS if options.quick else FULL_PAIRS

    def per_pair(launcher: list[str]) -> float:
        before = instructions(launcher, ["./churn", str(short)])
        return (instructions(launcher, ["./churn", str(long)]) - before) / (long - short)

    def show(shim: str, added: float, limit: int) -> None:
        tables.row(shim[0].upper() + shim[1:], f"{added:+.1f}", f"≤ +{limit}")
        tables.at_most(f"Instructions added to a pair of `churn.c`, {shim}", added, limit)

    compile_c("churn", "-pthread", WORKLOADS / "churn.c")
    tables.table("Instructions for a malloc/free pair", "Shim", "Instructions a pair", "Target")
    plain = per_pair([])
    tables.row("None", f"{plain:.1f}", "")
    show("idle", per_pair(["env", f"LD_PRELOAD={options.shim}"]) - plain, IDLE_TARGET)
    for interval, limit in TARGETS.items():
        added = per_pair(options.record(interval, "--seed", "1")) - plain
        profiles.require_bytes(options, "allocated", long * MEAN_CHURN_SIZE, interval, 256 * KIB)
        show(tables.interval_name(interval), added, limit)
