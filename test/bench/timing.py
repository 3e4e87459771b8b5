"""Times every workload under heaptap and its peers, all taking turns in one run."""

import random
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from bench import tables
from bench.harness import Options
from bench.profilers import COARSE, EXACT, FINE, GLIBC, HEAPTRACK, Profiler, heaptap, samplers
from bench.programs import BUILDERS, Workload
from bench.runs import PeerFailure, Run, compile_tools, run_once

ROUNDS = 15

# The most that heaptap may take against the unprofiled command, by workload and interval.
RATIO_TARGETS = [("objects", COARSE, 1.05), ("objects", FINE, 1.15), ("sqlite", FINE, 1.05)]
# The part of the time that the best of these peers adds, which heaptap may add: one in so many.
PEER_TARGETS = [
    ("churn", FINE, samplers(FINE), 10), ("churn2", FINE, samplers(FINE), 10),
    ("churn", EXACT, [HEAPTRACK], 3), ("objects", EXACT, [HEAPTRACK], 3),
]
FINISHING_TARGET_S = 1


@dataclass
class Series:
    workload: Workload
    profiler: Profiler
    runs: list[Run] = field(default_factory=list)
    spent: float = 0
    failure: str = ""

    def median(self, figure: Callable[[Run], float] = lambda run: run.time) -> float:
        return statistics.median(map(figure, self.runs))


Results = dict[Profiler, Series]


def take_turns(options: Options, groups: list[list[Series]]) -> None:
    """A machine's speed drifts, so those that are compared run back to back. A series sits rounds
    out to keep within its seconds, so slow ones span the run too."""
    rounds = 1 if options.quick else round(ROUNDS * options.longer)
    shuffler = random.Random(1)
    for number in range(max(rounds, 1)):
        for series in (each for group in groups for each in shuffler.sample(group, len(group))):
            allowed = series.workload.seconds[series.profiler] * number / ROUNDS
            if series.failure or series.spent > allowed:
                continue
            start = time.monotonic()
            try:
                series.runs.append(run_once(options, series.workload, series.profiler))
            except PeerFailure as failure:
                series.failure = str(failure)
            series.spent += time.monotonic() - start


def baseline(results: Results, profiler: Profiler) -> float | None:
    """None if the profiler has no figure, or nothing to compare it with."""
    if not profiler.baseline or results[profiler].failure or results[profiler.baseline].failure:
        return None
    return results[profiler.baseline].median()


def show_workload(workload: Workload, results: Results) -> None:
    unit, digits = (" ns", 1) if workload.pairs else (" s", 3)
    tables.table(workload.title + (": time for a pair" if workload.pairs else ": whole command"),
                 "Profiler", "Runs", "Median", "Spread", "Added", "Ratio", "Program's CPU",
                 "Its peak RSS", "Daemon's CPU", "Its peak RSS")
    for profiler, series in results.items():
        name = profiler.name if profiler.baseline else f"None, on {profiler.name}"
        if workload.unprofiled and profiler == GLIBC:
            name = "None"
        if series.failure:
            tables.row(name, series.failure, *[""] * 8)
            continue

        def cpu(seconds: float) -> str:
            pairs = workload.pairs // profiler.shrink
            return f"{seconds * 1e9 / pairs if pairs else seconds:,.{digits}f}{unit}"

        median, base = series.median(), baseline(results, profiler)
        has_daemon = profiler.interval or profiler == HEAPTRACK
        tables.row(
            name, str(len(series.runs)), f"{median:,.{digits}f}{unit}",
            tables.spread([run.time for run in series.runs]),
            f"{median - base:+,.{digits}f}{unit}" if base else "",
            f"{median / base:.2f}×" if base else "",
            cpu(series.median(lambda run: run.cpu)),
            tables.mebibytes(series.median(lambda run: run.peak)),
            cpu(series.median(lambda run: run.daemon_cpu)) if has_daemon else "",
            tables.mebibytes(series.median(lambda run: run.daemon_peak))
            if profiler.interval else "",
        )


def judge_against_peers(results: Results, interval: int, peers: list[Profiler], part: int) -> None:
    added = {
        profiler: results[profiler].median() - base
        for profiler in [heaptap(interval), *peers] if (base := baseline(results, profiler))
    }
    ours = added.pop(heaptap(interval))
    measure = (f"Time added to {results[GLIBC].workload.title} at "
               f"{tables.interval_name(interval)}, against the best peer's")
    best = min(added, key=added.__getitem__, default=None)
    if best is None or added[best] <= 0:
        tables.target(measure, "no peer to compare", f"≤ 1/{part}", False)
    else:
        share = ours / added[best]
        tables.target(measure, f"{share:.3f} of {best.name.partition(',')[0]}'s", f"≤ 1/{part}",
                      share <= 1 / part)


def judge(everything: dict[str, Results]) -> None:
    for name, interval, peers, part in PEER_TARGETS:
        if name in everything:
            judge_against_peers(everything[name], interval, peers, part)
    for name, interval, limit in RATIO_TARGETS:
        if results := everything.get(name):
            series = results[heaptap(interval)]
            tables.at_most(f"{series.workload.title} at {tables.interval_name(interval)}",
                           series.median() / results[GLIBC].median(), limit, "×", digits=3)
    if results := everything.get("g++"):
        tables.at_most("From the exit of g++ to the finished profile",
                       results[heaptap(FINE)].median(lambda run: run.finishing),
                       FINISHING_TARGET_S, " s", digits=2)


def measure(options: Options, *names: str) -> None:
    if unknown := set(names) - set(BUILDERS):
        sys.exit(f"there is no workload '{unknown.pop()}'; choose from {', '.join(BUILDERS)}")
    compile_tools()
    workloads = {name: BUILDERS[name](options) for name in names or BUILDERS}
    everything = {
        name: {profiler: Series(workload, profiler) for profiler in workload.seconds}
        for name, workload in workloads.items()
    }
    take_turns(options, [list(results.values()) for results in everything.values()])
    for name, workload in workloads.items():
        show_workload(workload, everything[name])
    judge(everything)
