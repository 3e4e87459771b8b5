"""Measures the CPU time and peak memory of recording and reporting very many distinct stacks."""

from pathlib import Path

from bench import tables
from bench.harness import KIB, MIB, WORKLOADS, Options, compile_c, run, usage_of
from bench.profiles import blocks_by_stack, require, require_bytes

RECORDING = "bench.heaptap"
PATH_BLOCK = 4 * KIB

# The last word of each is the file that it writes.
REPORTS = {
    "Text": ["report", RECORDING, "-o", "report.txt"],
    "HTML": ["report", RECORDING, "-o", "report.html"],
}
DIFF = ["diff", f"{RECORDING}@1s", f"{RECORDING}@end", "-o", "diff.txt"]


def show(stacks: str, output: str, *command: str) -> tuple[float, float]:
    """Returns the seconds and the mebibytes."""
    seconds, peak = usage_of(*command)
    size = tables.mebibytes(Path(command[-1]).stat().st_size) if output == "HTML" else ""
    tables.row(stacks, output, f"{seconds:.1f} s", tables.mebibytes(peak), size)
    return seconds, peak / MIB


def measure_paths(options: Options, scale: float) -> None:
    blocks = int(160_000 * scale)
    stacks = f"`paths.c`, {100_000 * scale:,.0f}"
    _, peak = show(stacks, "Recording", *options.record(PATH_BLOCK), "./paths", str(blocks))
    tables.at_most(f"{stacks}: memory to record", peak, 60 * scale, " MiB", digits=0)
    for output, arguments in REPORTS.items():
        _, peak = show(stacks, output, options.heaptap, *arguments)
        tables.at_most(f"{stacks}: memory for {output}", peak, 100 * scale, " MiB", digits=0)
    require_bytes(options, "allocated", blocks * PATH_BLOCK, PATH_BLOCK, 0)


def measure_stacks(options: Options, digits: int) -> None:
    stacks = f"`stacks.c`, {10**digits:,}"
    run(*options.record(1), "./stacks", str(digits))
    for output, arguments in REPORTS.items():
        seconds, peak = show(stacks, output, options.heaptap, *arguments)
        tables.at_most(f"{stacks}: time for {output}", seconds, 2, " s")
        tables.at_most(f"{stacks}: memory for {output}", peak, 300, " MiB", digits=0)
    show(stacks, "Diff of two moments", options.heaptap, *DIFF)
    # A recording that lost stacks would look wonderfully cheap.
    require("stacks", len(blocks_by_stack(options, "allocate")), 10**digits)


def measure(options: Options) -> None:
    compile_c("paths", WORKLOADS / "paths.c")
    compile_c("stacks", "-O1", WORKLOADS / "stacks.c")
    tables.table("Reports", "Stacks", "Output", "CPU time", "Peak RSS", "File")
    for scale in (0.01,) if options.quick else (1, 10):
        measure_paths(options, scale)
    measure_stacks(options, 3 if options.quick else 6)
