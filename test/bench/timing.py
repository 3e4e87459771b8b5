"""Times every workload under heaptap and its peers, all taking turns in one run.

A shared machine's speed changes from second to second. So each profiled run has an unprofiled one
right beside it, and what a profiler costs is the median over those pairs.
"""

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
RATIO_TARGETS = [("objects", COARSE, 1.05), ("objects", FINE, 1.10), ("sqlite", FINE, 1.05)]
# The part of the time that the best of these peers adds, which heaptap may add: one in so many.
PEER_TARGETS = [
    ("requests", FINE, samplers(FINE), 20), ("requests8", FINE, samplers(FINE), 20),
    ("requests", EXACT, [HEAPTRACK], 4), ("requests8", EXACT, [HEAPTRACK], 4),
]
FINISHING_TARGET_S = 1


@dataclass
class Series:
    workload: Workload
    profiler: Profiler
    runs: list[Run] = field(default_factory=list)
    plain_times: list[float] = field(default_factory=list)  # of the run beside each
    spent: float = 0
    failure: str = ""

    def median(self, figure: Callable[[Run], float] = lambda run: run.time) -> float:
        return statistics.median(map(figure, self.runs))

    def added(self) -> float:
        pairs = zip(self.runs, self.plain_times)
        return statistics.median(run.time - plain for run, plain in pairs)

    def ratios(self) -> list[float]:
        return [run.time / plain for run, plain in zip(self.runs, self.plain_times)]


Results = dict[Profiler, Series]


def run_pair(options: Options, series: Series, baseline: Series) -> None:
    """Which of the two goes first alternates."""
    order = [baseline, series] if len(series.runs) % 2 else [series, baseline]
    start = time.monotonic()
    if series.workload.needs_warm_memory:
        run_once(options, baseline.workload, baseline.profiler)
    try:
        runs = [run_once(options, each.workload, each.profiler) for each in order]
    except PeerFailure as failure:
        series.failure = str(failure)
        return
    for each, run in zip(order, runs):
        each.runs.append(run)
    series.plain_times.append(baseline.runs[-1].time)
    series.spent += time.monotonic() - start


def take_turns(options: Options, everything: list[Results]) -> None:
    """A series sits rounds out to keep within its seconds, so slow ones span the run too."""
    rounds = 1 if options.quick else round(ROUNDS * options.longer)
    pairs = [(series, results[profiler.baseline])
             for results in everything for profiler, series in results.items() if profiler.baseline]
    shuffler = random.Random(1)
    for number in range(max(rounds, 1)):
        for series, baseline in shuffler.sample(pairs, len(pairs)):
            allowed = series.workload.seconds[series.profiler] * number / ROUNDS
            if not series.failure and series.spent <= allowed:
                run_pair(options, series, baseline)


def show_workload(workload: Workload, results: Results) -> None:
    unit, digits = (" ns", 1) if workload.pairs else (" s", 3)
    tables.table(workload.title + (": time for a pair" if workload.pairs else ": whole command"),
                 "Profiler", "Runs", "Median", "Added", "Ratio", "Spread", "Program's CPU",
                 "Its peak RSS", "Daemon's CPU", "Its peak RSS")
    for profiler, series in results.items():
        name = profiler.name if profiler.baseline else f"None, on {profiler.name}"
        if workload.unprofiled and profiler == GLIBC:
            name = "None"
        if series.failure or not series.runs:
            tables.row(name, series.failure or "0", *[""] * 8)
            continue

        def cpu(seconds: float) -> str:
            pairs = workload.pairs // profiler.shrink * workload.threads
            return f"{seconds * 1e9 / pairs if pairs else seconds:,.{digits}f}{unit}"

        ratios = series.ratios()
        has_daemon = profiler.interval or profiler == HEAPTRACK
        tables.row(
            name, str(len(series.runs)), f"{series.median():,.{digits}f}{unit}",
            f"{series.added():+,.{digits}f}{unit}" if ratios else "",
            f"{statistics.median(ratios):.2f}×" if ratios else "",
            tables.spread(ratios or [run.time for run in series.runs]),
            cpu(series.median(lambda run: run.cpu)),
            tables.mebibytes(series.median(lambda run: run.peak)),
            cpu(series.median(lambda run: run.daemon_cpu)) if has_daemon else "",
            tables.mebibytes(series.median(lambda run: run.daemon_peak))
            if profiler.interval else "",
        )


def judge_against_peers(results: Results, interval: int, peers: list[Profiler], part: int) -> None:
    added = {
        profiler: results[profiler].added()
        for profiler in [heaptap(interval), *peers] if not results[profiler].failure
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
                           statistics.median(series.ratios()), limit, "×", digits=3)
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
    take_turns(options, list(everything.values()))
    for name, workload in workloads.items():
        show_workload(workload, everything[name])
    judge(everything)
