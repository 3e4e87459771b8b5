"""Measures the CPU time and peak memory of reports on 100,000 and 1,000,000 distinct stacks."""

from pathlib import Path

from bench import tables
from bench.harness import KIB, MIB, WORKLOADS, Options, compile_c, run, usage_of
from bench.profiles import blocks_by_stack, require

RECORDING = "bench.heaptap"

# The last word of each is the file that it writes.
COMMANDS = {
    "Text": ["report", RECORDING, "-o", "report.txt"],
    "HTML": ["report", RECORDING, "-o", "report.html"],
    "Diff of two moments": ["diff", f"{RECORDING}@1s", f"{RECORDING}@end", "-o", "diff.txt"],
}


def measure(options: Options) -> None:
    sizes = (3,) if options.quick else (5, 6)
    compile_c("stacks", "-O1", WORKLOADS / "stacks.c")
    tables.table("Reports", "Stacks", "Output", "CPU time", "Peak RSS", "File")
    for digits in sizes:
        run(*options.record(1), "./stacks", str(digits))
        for output, arguments in COMMANDS.items():
            usage = usage_of(options.heaptap, *arguments)
            seconds, peak = usage.ru_utime + usage.ru_stime, usage.ru_maxrss * KIB
            size = Path(arguments[-1]).stat().st_size
            tables.row(f"{10**digits:,}", output, f"{seconds:.1f} s", tables.mebibytes(peak),
                       tables.mebibytes(size) if output == "HTML" else "")
            if digits == sizes[-1] and arguments[0] == "report":
                tables.at_most(f"{output} report of {10**digits:,} stacks", seconds, 10, " s")
                tables.at_most("Its memory", peak / MIB, 1024, " MiB", digits=0)
        # A recording that lost stacks would look wonderfully cheap.
        require("stacks", len(blocks_by_stack(options, "allocate")), 10**digits)
