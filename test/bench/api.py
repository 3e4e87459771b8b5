"""Measures what the reporting API costs an allocator that links libheaptap.so.

Instructions are callgrind's, less those of the same loop with no reports, and include the
caller's part and the samples.
"""

from bench import profiles, tables
from bench.harness import KIB, ROOT, WORKLOADS, Options, compile_c, instructions, run

BLOCK_SIZE = 32
INTERVALS = (0, 512 * KIB, 4 * KIB)
MOST_BYTES_PER_BLOCK = 64

# What is measured, its workload, the same with no reports, and the targets idle and at 512 KiB.
CALLS = [
    ("The inline countdown", "countdown", "bump", (3, 3)),
    ("`reportAllocation` and `reportFree`", "reported", "pool", (10, 25)),
]


def per_block(options: Options, workload: str, interval: int = 0) -> float:
    """The difference between two runs leaves out start-up."""
    blocks = 50_000 if options.quick else 1_000_000
    launcher = options.record(interval, "--seed", "1") if interval else []
    short, long = (
        instructions(launcher, ["./api", workload, str(count)])
        for count in (blocks, 2 * blocks)
    )
    if interval:
        profiles.require_bytes(options, "allocated", 2 * blocks * BLOCK_SIZE, interval, 64 * KIB)
    return (long - short) / blocks


def count_instructions(options: Options) -> None:
    tables.table("Instructions added for a block", "Calls", "Idle", "512 KiB", "4 KiB")
    for title, workload, baseline, limits in CALLS:
        plain = per_block(options, baseline)
        added = [per_block(options, workload, each) - plain for each in INTERVALS]
        tables.row(title, *(f"{each:+.1f}" for each in added))
        for state, figure, limit in zip(("when idle", "at 512 KiB"), added, limits):
            tables.at_most(f"{title}: instructions {state}", figure, limit)


def measure_memory(blocks: int) -> None:
    tables.table(f"Bytes for each of {blocks:,} live exact blocks", "Checks",
                 "`heaptap_exact_memory()`", "Peak RSS")
    for checks, workload in (("None", "exact"), ("All", "checked")):
        words = run("./api", workload, str(blocks)).split()
        stated, resident = (int(word) / blocks for word in words)
        tables.row(checks, f"{stated:.1f}", f"{resident:.1f}")
    tables.at_most("Memory a live exact block, with all checks", resident,
                   MOST_BYTES_PER_BLOCK, " B")


def measure(options: Options) -> None:
    library = f"{options.build}/client"
    compile_c("api", f"-I{ROOT}/client/include", WORKLOADS / "api.c", f"-L{library}",
              f"-Wl,-rpath,{library}", "-lheaptap")
    count_instructions(options)
    measure_memory(100_000 if options.quick else 10_000_000)
