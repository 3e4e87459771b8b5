"""Measures what attaching costs a process: a pause, instructions, and the memory that stays."""

import contextlib
import os
import re
import statistics
import sys
import time
from pathlib import Path

from bench import profiles, tables
from bench.harness import GIB, KIB, ROOT, WORKLOADS, Options, compile_c, memory
from bench.services import Daemon, Service

PAUSE_TARGET_MS = 5
INSTRUCTIONS_TARGET = 12
THREADS = 4
SETTLING_S = 0.05
STEPPED_PAIRS = 4

STATIC_JEMALLOC = ["-l:libjemalloc_pic.a", "-lstdc++", "-lm"]
POOL = ["-DPOOL", f"-I{ROOT}/client/include", f"{WORKLOADS}/pool.c"]
POOL_OPTION = "--allocator=pool=pool_allocate(size),pool_free(block)"

# A name, the compiler's flags, the number of threads, and whether a preload can stand in for it.
ALLOCATORS: list[tuple[str, list[str], int, bool]] = [
    ("glibc", [], 1, True),
    ("glibc", [], THREADS, True),
    ("jemalloc", ["-ljemalloc"], THREADS, True),
    ("jemalloc in the executable", STATIC_JEMALLOC, THREADS, False),
    ("`--allocator`", POOL, 1, False),
]


def longest_pairs(service: Service) -> list[float]:
    """Each thread's, in milliseconds, since the last call and until a moment from now."""
    time.sleep(SETTLING_S)
    service.tell("")
    return sorted((int(word) / 1e6 for word in service.answers.readline().split()), reverse=True)


def start_session(daemon: Daemon, service: Service, *options: str) -> str:
    session = daemon.start("-p", str(service.pid), *options)
    deadline = time.monotonic() + 60
    while f",{session}]" not in Path(f"/proc/{service.pid}/maps").read_text():
        if time.monotonic() > deadline:
            sys.exit("the workload has not joined its session")
        time.sleep(0.01)
    return session


def measure_pauses(options: Options, daemon: Daemon) -> None:
    pauses: dict[str, list[list[float]]] = {}
    for _ in range(1 if options.quick else 100):
        with contextlib.ExitStack() as cleanup:
            service = Service(cleanup, program=["./paced", str(THREADS)])
            longest_pairs(service)
            pauses.setdefault("Nothing", []).append(longest_pairs(service))
            for start in ("The first attach", "A second attach"):
                session = start_session(daemon, service)
                pauses.setdefault(start, []).append(longest_pairs(service))
                daemon.heaptap("stop", session)
                pauses.setdefault("A session's end", []).append(longest_pairs(service))
                profiles.stacks(options)

    tables.table(f"The longest malloc/free pair, among {THREADS} threads", "During",
                 "Slowest thread, median", "Worst", "Next slowest, median", "Worst")
    for event, runs in pauses.items():
        ranks = list(zip(*runs))[:2]
        tables.row(event, *(f"{figure:.2f} ms" for times in ranks
                            for figure in (statistics.median(times), max(times))))
    tables.at_most("The pause of one thread at an attach, median", statistics.median(
        run[0] for run in pauses["The first attach"]), PAUSE_TARGET_MS, " ms", 2)


def memory_file_bytes(pid: int) -> int:
    """What it maps of files in memory, which take their room whether it has touched them or not."""
    ranges = re.findall(r"^(\w+)-(\w+) .* /memfd:lib", Path(f"/proc/{pid}/maps").read_text(), re.M)
    return sum(int(end, 16) - int(start, 16) for start, end in ranges)


def measure_memory(options: Options, daemon: Daemon) -> None:
    keys = ["VmRSS", "RssAnon", "RssShmem", "RssFile", "VmSize"]
    service = Service(daemon.cleanup, program=["./paced", str(THREADS)])
    longest_pairs(service)
    before = [memory(service.pid, key) for key in keys]

    tables.table("What stays after attaching", "Sessions", "RSS", "Anonymous", "Shared memory",
                 "Files", "Addresses", "Copies of libraries")
    for number in range(1, 2 if options.quick else 101):
        session = start_session(daemon, service)
        longest_pairs(service)
        daemon.heaptap("stop", session)
        longest_pairs(service)
        if number in (1, 2, 10, 100):
            growth = [memory(service.pid, key) - old for key, old in zip(keys, before)]
            tables.row(str(number), *(f"{size // KIB:+,} KiB"
                                      for size in [*growth, memory_file_bytes(service.pid)]))
    service.finish()


class Stepped(Service):
    """A running stepped.c."""

    pairs_made = 0

    def count(self, pairs: int) -> int:
        self.pairs_made += pairs + 2
        return self.ask(str(pairs))

    def per_pair(self) -> float:
        """The least of three leaves out what happens only now and then, such as a new stack."""
        few, many = (min(self.count(pairs) for _ in range(3)) for pairs in (1, 1 + STEPPED_PAIRS))
        return (many - few) / STEPPED_PAIRS

    def per_pair_in_session(self, daemon: Daemon, interval: int, *options: str) -> float:
        session = daemon.start("-p", str(self.pid), "-i", str(interval), "--seed", "1", *options)
        self.pairs_made = 0
        cost = self.per_pair()
        daemon.heaptap("stop", session)
        if interval == 1:
            found = sum(profiles.blocks_by_stack(daemon.options, "make_pairs"))
            profiles.require("blocks", found, self.pairs_made)
        return cost


def count_instructions(daemon: Daemon, title: str, flags: list[str], threads: int,
                       can_preload: bool) -> None:
    compile_c("stepped", "-pthread", WORKLOADS / "stepped.c", *flags)
    options = [POOL_OPTION] if flags == POOL else []
    program = ["./stepped", str(threads)]
    with contextlib.ExitStack() as cleanup:
        attached = Stepped(cleanup, program=program)
        preloaded = Stepped(cleanup, daemon.options.heaptap, "exec", "--", program=program)
        plain = attached.per_pair()
        added = {(each, interval): each.per_pair_in_session(daemon, interval, *options) - plain
                 for interval in (GIB, 1) for each in [preloaded] * can_preload + [attached]}
        after = attached.per_pair() - plain

    title = f"{title}, {threads} thread{'s' * (threads > 1)}"
    tables.row(title, f"{plain:.0f}", *(
        f"{added[service, interval]:+,.0f}" if (service, interval) in added else ""
        for interval in (GIB, 1) for service in (preloaded, attached)), f"{after:+.0f}")
    tables.at_most(f"Instructions added to a pair after a session: {title}", after, 0, digits=0)
    if can_preload:
        tables.at_most(f"Instructions a pair, attached less preloaded: {title}",
                       added[attached, GIB] - added[preloaded, GIB], INSTRUCTIONS_TARGET, digits=0)


def measure(options: Options) -> None:
    if os.uname().machine != "x86_64":
        return
    compile_c("paced", "-pthread", WORKLOADS / "paced.c")
    with contextlib.ExitStack() as cleanup:
        daemon = Daemon(options, cleanup)
        measure_pauses(options, daemon)
        measure_memory(options, daemon)
        tables.table("Instructions for a malloc/free pair, when attached", "Allocator",
                     "Unprofiled", "No sample: preloaded", "Attached", "A sample: preloaded",
                     "Attached", "Afterwards")
        for allocator in ALLOCATORS[:1] if options.quick else ALLOCATORS:
            count_instructions(daemon, *allocator)
