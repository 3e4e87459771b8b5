"""The workloads that are timed: how to build and run each, and under which profilers."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from bench.harness import GIB, KIB, MIB, ROOT, WORKLOADS, Options, compile_c
from bench.profilers import (
    COARSE, EXACT, FINE, GLIBC, HEAPTRACK, JEMALLOC, TCMALLOC, Profiler, heaptap, idle_heaptap,
    samplers,
)
from bench.services import MEAN_CHURN_SIZE, compile_service

CHURN_LIVE_BYTES = 4096 * MEAN_CHURN_SIZE + 32 * KIB  # for each thread
MAILED_BYTES = 1024 * MEAN_CHURN_SIZE  # that the threads of requests.c hold between them


@dataclass
class Workload:
    title: str
    command: list[str]  # PAIRS stands for `pairs`
    seconds: dict[Profiler, float]  # to spend on each profiler, with the plain runs beside it
    pairs: int = 0  # if it is not 0, the program prints its own time for a pair
    threads: int = 1  # each of which makes that many
    input: str = os.devnull
    variables: dict[str, str] = field(default_factory=dict)
    live_bytes: int = 0  # at its end, if they are known
    variation: int = 0  # bytes by which what it allocates may differ from run to run
    # A virtual machine's host may take back memory that lies unused, and the next run pays for it.
    needs_warm_memory: bool = False
    # Programs to run in its place: unprofiled, and to count the bytes that it allocates.
    unprofiled: str = ""
    counted: str = ""
    counts: dict[int, int] = field(default_factory=dict)  # those bytes, by pairs


def peers(seconds: float, *intervals: int) -> dict[Profiler, float]:
    profilers = [JEMALLOC, TCMALLOC, *(peer for each in intervals for peer in samplers(each))]
    return dict.fromkeys(sorted(profilers, key=lambda profiler: profiler.name[0]), seconds)


def ours(seconds: float, *intervals: int) -> dict[Profiler, float]:
    return dict.fromkeys([GLIBC, *map(heaptap, intervals)], seconds)


def churn_pairs(options: Options) -> int:
    return 51_200 if options.quick else 10_240_000


def churn(options: Options) -> Workload:
    compile_c("churn", "-pthread", WORKLOADS / "churn.c")
    seconds = {GLIBC: 2.0, idle_heaptap(options): 4.0, **ours(6, COARSE, FINE, EXACT),
               HEAPTRACK: 6.0, **peers(4, COARSE, FINE)}
    return Workload("`churn.c`, 1 thread", ["./churn", "PAIRS"], seconds, churn_pairs(options),
                    live_bytes=CHURN_LIVE_BYTES)


def requests(options: Options, threads: int = 1) -> Workload:
    compile_c("requests", "-pthread", WORKLOADS / "requests.c")
    pairs = max(churn_pairs(options) // threads, 40_000)  # enough to fill every slot
    seconds = {**ours(8, FINE, EXACT), HEAPTRACK: 8.0, **peers(6, FINE)}
    return Workload(f"`requests.c`, {threads} thread{'s' * (threads > 1)}",
                    ["./requests", "PAIRS", str(threads)], seconds, pairs,
                    threads, live_bytes=threads * CHURN_LIVE_BYTES + MAILED_BYTES)


def pool(options: Options) -> Workload:
    compile_c("churn", "-pthread", WORKLOADS / "churn.c")
    compile_c("churn.o", "-c", "-Dmalloc=pool_allocate", "-Dfree=pool_free", WORKLOADS / "churn.c")
    sources = ["-pthread", f"-I{ROOT}/client/include", "churn.o", f"{WORKLOADS}/pool.c"]
    library = f"{options.build}/client"
    compile_c("unreported_pool", *sources)
    compile_c("pool", "-DREPORTED", *sources, f"-L{library}", f"-Wl,-rpath,{library}", "-lheaptap")
    seconds = {GLIBC: 1.0, Profiler("heaptap, idle", GLIBC): 1.0, **ours(1.5, COARSE, FINE)}
    return Workload("`churn.c` on a custom allocator", ["./pool", "PAIRS"], seconds,
                    churn_pairs(options), live_bytes=CHURN_LIVE_BYTES,
                    unprofiled="./unreported_pool", counted="./churn")


def objects(options: Options) -> Workload:
    command = ["/usr/bin/python3", f"{WORKLOADS}/objects.py", *["0"] * options.quick]
    seconds = {**ours(20, COARSE, FINE), heaptap(EXACT): 12.0, HEAPTRACK: 15.0,
               **peers(3, COARSE, FINE)}
    # json keeps each container's address as an integer, which is longer if the heap is above 1 GiB.
    variation = 0 if options.quick else 4 * 800_000
    return Workload("`objects.py`", command, seconds, variation=variation,
                    variables={"PYTHONMALLOC": "malloc", "PYTHONHASHSEED": "0"})


def sqlite(options: Options) -> Workload:
    script = (WORKLOADS / "index.sql").read_text()
    Path("index.sql").write_text(script.replace("300000", "3000") if options.quick else script)
    return Workload("`index.sql`", ["sqlite3", ":memory:"], ours(20, FINE) | peers(3, FINE),
                    input="index.sql")


def compiler(options: Options) -> Workload:
    Path("small.cc").write_text("template <int n> int f() { return n; }\nint x = f<1>();\n")
    source = "small.cc" if options.quick else f"{WORKLOADS}/templates.cc"
    return Workload("g++", ["g++", "-O1", "-c", source, "-o", "templates.o"],
                    ours(15, FINE) | peers(3, FINE))


def large_heap(options: Options) -> Workload:
    size, pairs = (16 * MIB, 20_000) if options.quick else (4 * GIB, 5_000_000)
    compile_service()
    Path("large.txt").write_text(f"hold {size // KIB} {KIB}\nchurn {pairs}\n")
    return Workload("A live heap of 4 GiB", ["./service"], ours(20, COARSE, FINE) | peers(2, FINE),
                    input="large.txt", live_bytes=size + 4096 * MEAN_CHURN_SIZE,
                    needs_warm_memory=True)


BUILDERS: dict[str, Callable[[Options], Workload]] = {
    "churn": churn, "requests": requests, "requests8": lambda options: requests(options, 8),
    "pool": pool, "objects": objects, "sqlite": sqlite, "g++": compiler, "large": large_heap,
}
