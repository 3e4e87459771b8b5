"""Compares named allocation with UCX's own memtrack, for each pair of named.c.

Callgrind runs one thread at a time, so only the CPU times show contention. They are medians of
runs that take turns.
"""

import re
import statistics
import sys
from pathlib import Path

from bench import tables
from bench.harness import ROOT, WORKLOADS, Options, compile_c, instructions, usage_of

LIVE_BLOCKS_A_THREAD = 1024
NAMES = 8

# The program, and the variable that turns its tracking on.
CONTENDERS = {
    "Off": ("./ours", ""),
    "heaptap": ("./ours", "HEAPTAP_MEMTRACK_DEST"),
    "UCX": ("./theirs", "UCX_MEMTRACK_DEST"),
}


def compile_both(options: Options) -> None:
    library = options.build / "client/memtrack"
    compile_c("ours", "-pthread", WORKLOADS / "named.c", f"-I{ROOT}/client/include",
              f"-L{library}", f"-Wl,-rpath,{library}", "-lheaptap-memtrack")
    compile_c("theirs", "-pthread", WORKLOADS / "named.c", "-DWITH_LIBUCS", "-l:libucs.so.0")


def launcher_of(contender: str) -> list[str]:
    variable = CONTENDERS[contender][1]
    return ["env", "UCX_VFS_ENABLE=n", *([f"{variable}=file:dump"] if variable else [])]


def require_dump(contender: str, threads: int) -> None:
    """A tracker that failed to start would look wonderfully cheap."""
    if not CONTENDERS[contender][1]:
        return
    dump = Path("dump").read_text()
    Path("dump").unlink()
    if not re.search(rf"mm_recv_desc: .*count: +{LIVE_BLOCKS_A_THREAD * threads // NAMES} /", dump):
        sys.exit(f"{contender} did not count the blocks, so its cost means nothing:\n{dump}")


def instructions_a_pair(contender: str, threads: int, pairs: int) -> float:
    short, long = (
        instructions(launcher_of(contender), [CONTENDERS[contender][0], str(count), str(threads)])
        for count in (pairs, 2 * pairs)
    )
    require_dump(contender, threads)
    return (long - short) / pairs


def nanoseconds_a_pair(contender: str, threads: int, pairs: int) -> float:
    program = CONTENDERS[contender][0]
    seconds, _ = usage_of(*launcher_of(contender), program, str(pairs), str(threads))
    require_dump(contender, threads)
    return seconds * 1e9 / pairs


def compare(options: Options, threads: int) -> None:
    counted, timed, rounds = (4_000, 4_000, 1) if options.quick else (100_000, 2_000_000, 9)
    turns = [[nanoseconds_a_pair(each, threads, timed) for each in CONTENDERS]
             for _ in range(rounds)]
    medians = {}
    for contender, times in zip(CONTENDERS, zip(*turns)):
        medians[contender] = statistics.median(times)
        count = instructions_a_pair(contender, threads, counted)
        tables.row(str(threads), contender, f"{count:,.0f}", f"{medians[contender]:.0f} ns",
                   tables.spread(times))
    tables.at_most(f"Named allocation against UCX's, on {threads} thread{'s' * (threads > 1)}",
                   medians["heaptap"] / medians["UCX"], 1, "×", digits=2)


def measure(options: Options) -> None:
    compile_both(options)
    tables.table("Named allocation, for a pair", "Threads", "Tracker", "Instructions", "CPU time",
                 "Spread")
    for threads in (2,) if options.quick else (1, 2):
        compare(options, threads)
