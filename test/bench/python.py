"""Measures what heaptap costs workloads/objects.py, against the plain run and tracemalloc.

It gives the CPU time of the interpreter's process, start-up included, against that of a plain run
just before, and callgrind's count of its instructions in user space. Neither has the daemon's.
"""

import statistics
import sys
from typing import NamedTuple

from bench import tables
from bench.harness import KIB, WORKLOADS, Options, instructions, run

# The stack is made deep enough to fill a traceback of this many frames.
DRIVER = """
import sys, time
{setup}
def run(depth):
    return run(depth - 1) if depth > 1 else exec(code, {{"__name__": "__main__"}})
code = compile(open({workload!r}).read(), {workload!r}, "exec")
run({depth})
{check}
print(time.process_time())
"""


class Case(NamedTuple):
    name: str
    interval: int = 0  # of a session
    setup: str = ""
    depth: int = 1


def traced(module: str, depth: int, more: str = "") -> Case:
    call = f"{module}.start({depth}{more})"
    return Case(f"`{call}`", setup=f"import {module}; engine = {module}; {call}", depth=depth)


def recorded(interval: int) -> Case:
    return Case(f"`record --python` at {tables.interval_name(interval)}", interval)


PLAIN = Case("None")
IDLE = Case("`import heaptap`, idle", setup="import heaptap")
RATIO_TARGETS = {IDLE: 1.02, recorded(512 * KIB): 1.06, recorded(4 * KIB): 1.20}
DEPTHS = (1, 25)
MODULES = ("tracemalloc", "heaptap.tracemalloc")
CASES = [
    *RATIO_TARGETS,
    *(traced(module, depth) for depth in DEPTHS for module in MODULES),
    traced("heaptap.tracemalloc", 25, ", interval=4096"),
]


def launcher_of(options: Options, case: Case) -> list[str]:
    session = options.record(case.interval, "--python", "--seed", "1") if case.interval else []
    return ["env", "PYTHONHASHSEED=1", *session]


def command_of(options: Options, case: Case, rounds: int) -> list[str]:
    """An engine that failed to start would look cheap, so it is checked."""
    folder = options.build / "client/python"
    python = (folder / "interpreters.txt").read_text().strip().split(":")[0]
    check = "assert engine.get_traced_memory()[1] > 1e6" if "engine" in case.setup else ""
    driver = DRIVER.format(setup=f"sys.path.append({str(folder)!r}); {case.setup}",
                           workload=f"{WORKLOADS}/objects.py", depth=case.depth, check=check)
    return [python, "-c", driver, str(rounds)]


def seconds_of(options: Options, case: Case) -> float:
    rounds = 1 if options.quick else 10
    output = run(*launcher_of(options, case), *command_of(options, case, rounds))
    if case.interval and ";build" not in run(
        options.heaptap, "report", "bench.heaptap", "--metric", "allocated", "--format", "folded",
        "-o", "-",
    ):
        sys.exit(f"the profile of {case.name} has no Python frames, so its cost means nothing")
    return float(output.split()[-1])


def instructions_a_round(options: Options, case: Case) -> int:
    """The difference between two runs leaves out start-up. Tracing would take minutes."""
    if options.quick or "engine" in case.setup:
        return 0
    short, long = (
        instructions(launcher_of(options, case), command_of(options, case, rounds))
        for rounds in (1, 2)
    )
    return long - short


def median_ratio(times: list[float], others: list[float]) -> float:
    return statistics.median(time / other for time, other in zip(times, others))


def judge(times: dict[Case, list[float]], plain_times: dict[Case, list[float]]) -> None:
    for case, limit in RATIO_TARGETS.items():
        tables.at_most(f"`objects.py` under {case.name}",
                       median_ratio(times[case], plain_times[case]), limit, "×", digits=2)
    for depth in DEPTHS:
        gain = median_ratio(*(times[traced(module, depth)] for module in MODULES))
        tables.target(f"Speed against tracemalloc's at a depth of {depth}", f"{gain:.1f}×", "≥ 3×",
                      gain >= 3)


def measure(options: Options) -> None:
    times: dict[Case, list[float]] = {case: [] for case in CASES}
    plain_times: dict[Case, list[float]] = {case: [] for case in CASES}
    for turn in range(1 if options.quick else 15):
        for case in CASES:
            if turn % 7 == 0 or case.depth == 1:  # Deep tracebacks take long.
                plain_times[case].append(seconds_of(options, PLAIN))
                times[case].append(seconds_of(options, case))
    plain_count = instructions_a_round(options, PLAIN)

    tables.table("`objects.py` with Python's own allocator", "Profiler", "Runs", "CPU time",
                 "Ratio", "Spread", "Ratio of instructions")
    for case in CASES:
        ratios = [time / plain for time, plain in zip(times[case], plain_times[case])]
        count = instructions_a_round(options, case)
        tables.row(case.name, str(len(ratios)), f"{statistics.median(times[case]):.2f} s",
                   f"{statistics.median(ratios):.2f}×", tables.spread(ratios),
                   f"{count / plain_count:.2f}×" if count else "")
    judge(times, plain_times)
