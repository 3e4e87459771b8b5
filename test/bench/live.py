"""Compares the cost of a malloc/free pair with a million live samples and with a thousand."""

import contextlib
import math
import os
import statistics
import time

from bench import profiles, tables
from bench.harness import KIB, Options
from bench.services import CALLGRIND, MEAN_CHURN_SIZE, Service, compile_service

INTERVAL = 4 * KIB
BLOCK_SIZE = 2 * KIB
CHURN_SAMPLES = 4096 * MEAN_CHURN_SIZE // INTERVAL  # that its own blocks keep live
ROUNDS = 7
TARGET = 1.2


class Holder:
    """A profiled service with about so many live samples, which records in a folder of its own."""

    def __init__(self, options: Options, cleanup: contextlib.ExitStack, samples: int,
                 *launcher: str) -> None:
        self.options, self.folder = options, f"holder{samples}"
        self.blocks = round((samples - CHURN_SAMPLES) / -math.expm1(-BLOCK_SIZE / INTERVAL))
        os.makedirs(self.folder, exist_ok=True)
        record = options.record(INTERVAL, "--seed", "1", folder=self.folder)
        self.service = Service(cleanup, *record, *launcher)
        self.service.ask(f"hold {self.blocks} {BLOCK_SIZE}")

    def nanoseconds_per_pair(self, pairs: int) -> float:
        start = time.monotonic_ns()
        self.service.ask(f"churn {pairs}")
        return (time.monotonic_ns() - start) / pairs

    def finish(self, pairs: int) -> None:
        self.service.finish()
        os.replace(f"{self.folder}/bench.heaptap", "bench.heaptap")
        held = self.blocks * BLOCK_SIZE
        for metric, size in (("live", CHURN_SAMPLES * INTERVAL),
                             ("allocated", pairs * MEAN_CHURN_SIZE)):
            profiles.require_bytes(self.options, metric, held + size, INTERVAL, 256 * KIB)


def measure(options: Options) -> None:
    sizes, pairs = ((1000, 10_000), 20_000) if options.quick else ((1000, 1_000_000), 1_000_000)
    compile_service()
    with contextlib.ExitStack() as cleanup:
        plain = Service(cleanup, *CALLGRIND).instructions_per_pair(pairs)
        counts = []
        for samples in sizes:
            holder = Holder(options, cleanup, samples, *CALLGRIND)
            counts.append(holder.service.instructions_per_pair(pairs))
            holder.finish(2 * pairs)

        holders = [Holder(options, cleanup, samples) for samples in sizes]
        rounds = [[each.nanoseconds_per_pair(2 * pairs) for each in holders] for _ in range(ROUNDS)]
        for holder in holders:
            holder.finish(2 * pairs * ROUNDS)

    times = [statistics.median(values) for values in zip(*rounds)]
    tables.table("A pair at 4 KiB, with few and with many live samples",
                 "Live samples", "Instructions", "Of those, added", "Time", "Spread")
    for samples, count, median, values in zip(sizes, counts, times, zip(*rounds)):
        tables.row(f"{samples:,}", f"{count:.1f}", f"{count - plain:+.1f}", f"{median:.1f} ns",
                   tables.spread(values))
    tables.row("Ratio", f"{counts[1] / counts[0]:.2f}×",
               f"{(counts[1] - plain) / (counts[0] - plain):.2f}×",
               f"{times[1] / times[0]:.2f}×", "")
    tables.at_most(f"Instructions a pair with {sizes[1]:,} live samples, against {sizes[0]:,}",
                   counts[1] / counts[0], TARGET, "×", digits=2)
