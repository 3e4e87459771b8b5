"""Watches heaptapd's memory while one process allocates at a steady rate for ten minutes."""

import contextlib
import time
from pathlib import Path

from bench import profiles, tables
from bench.harness import KIB, Options, cpu_seconds, memory
from bench.services import MEAN_CHURN_SIZE, Daemon, compile_service

INTERVAL = 4 * KIB
PAIRS_PER_MS = 100
STACKS = 1000
READINGS = 10
MOST_GROWTH = 1.02  # over the second half of the run


def measure(options: Options) -> None:
    pause = 0.1 if options.quick else 60
    compile_service()
    tables.table(f"A steady run at 4 KiB from {STACKS:,} stacks",
                 "After", "Daemon's RSS", "Without the ring and files", "Its CPU time", "Recording")
    with contextlib.ExitStack() as cleanup:
        daemon = Daemon(options, cleanup)
        service = daemon.service()
        session = daemon.start("-p", str(service.pid), "-i", str(INTERVAL))
        service.ask(f"spread {STACKS}")
        service.tell(f"steady {PAIRS_PER_MS}")
        sizes = []
        for reading in range(1, READINGS + 1):
            time.sleep(pause)
            sizes.append(memory(daemon.pid, "RssAnon"))
            tables.row(f"{reading * pause:g} s", tables.mebibytes(memory(daemon.pid, "VmRSS")),
                       tables.mebibytes(sizes[-1]), f"{cpu_seconds(daemon.pid):.1f} s",
                       tables.mebibytes(Path("bench.heaptap").stat().st_size))
        pairs = service.ask("pause")
        daemon.heaptap("stop", session)

    profiles.require_bytes(options, "allocated", pairs * MEAN_CHURN_SIZE, INTERVAL, 64 * KIB)
    print(f"\nThe process made {pairs:,} pairs.")
    tables.at_most("Daemon's memory at the end of a steady run, against halfway",
                   sizes[-1] / sizes[READINGS // 2 - 1], MOST_GROWTH, "×", digits=3)
