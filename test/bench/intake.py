"""Measures how many samples, with their frees, the daemon's intake takes in on one core."""

import statistics

from bench import tables
from bench.harness import Options, run

TARGET_MILLIONS = 3

# Distinct stacks and live samples. The first is churn.c's shape; the others outgrow the caches.
FULL_SHAPES = [(256, 1000), (10_000, 100_000), (100_000, 1_000_000)]
QUICK_SHAPES = [(256, 1000)]


def measure(options: Options) -> None:
    shapes, samples = (QUICK_SHAPES, 50_000) if options.quick else (FULL_SHAPES, 2_000_000)
    program = options.build / "test/bench/intake_rate"
    rounds = [
        [float(run(program, *map(str, (*shape, samples)))) / 1e6 for shape in shapes]
        for _ in range(3)
    ]
    tables.table("Intake of 20-frame stacks on one core",
                 "Stacks", "Live samples", "Million samples a second", "Spread")
    for (stacks, live), rates in zip(shapes, zip(*rounds)):
        rate = statistics.median(rates)
        tables.row(f"{stacks:,}", f"{live:,}", f"{rate:.1f}", tables.spread(rates))
        tables.target(f"Samples taken in a second, from {stacks:,} stacks with {live:,} live",
                      f"{rate:.1f} million", f"≥ {TARGET_MILLIONS} million",
                      rate >= TARGET_MILLIONS)
