"""Measures the memory that a live sample takes in the client and in the daemon.

Tables grow by doubling, so the figure depends on the count. The worst one is held to the target.
"""

import contextlib

from bench import profiles, tables
from bench.harness import Options, memory
from bench.services import Service, compile_service

FIRST_BLOCKS = 1000  # what these take is a fixed cost, and is left out
FULL_COUNTS = [270_000, 400_000, 530_000, 800_000, 1_000_000, 1_060_000, 1_600_000, 2_110_000]
QUICK_COUNTS = [50_000]
TARGETS = {"client": 32, "daemon": 64}


def measure(options: Options) -> None:
    counts = QUICK_COUNTS if options.quick else FULL_COUNTS
    compile_service()
    with contextlib.ExitStack() as cleanup:
        plain, profiled = Service(cleanup), Service(cleanup, *options.record(1))

        def hold(blocks: int) -> dict[str, int]:
            for service in (plain, profiled):
                service.ask(f"hold {blocks} 64")
            profiled.ask("drain")
            return {
                "client": memory(profiled.pid, "RssAnon") - memory(plain.pid, "RssAnon"),
                "daemon": memory(profiled.process.pid, "RssAnon"),
            }

        tables.table("Bytes for each live sample", "Live samples", "Client", "Daemon")
        fixed = hold(FIRST_BLOCKS)
        worst = dict.fromkeys(TARGETS, 0.0)
        for held, count in zip([FIRST_BLOCKS, *counts], counts):
            sizes = hold(count - held)
            each = {side: (sizes[side] - fixed[side]) / (count - FIRST_BLOCKS) for side in TARGETS}
            worst = {side: max(worst[side], each[side]) for side in TARGETS}
            tables.row(f"{count:,}", *(f"{size:.1f}" for size in each.values()))
        profiled.finish()

    profiles.require("blocks", sum(profiles.blocks_by_stack(options, "hold")), counts[-1])
    for side, limit in TARGETS.items():
        tables.at_most(f"Memory a live sample in the {side}, at worst", worst[side], limit, " B")
