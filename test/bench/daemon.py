"""Measures heaptapd with many processes, many stacks and silent peers."""

import contextlib
import os
import signal
import socket
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from bench import tables
from bench.harness import Options, cpu_seconds, memory
from bench.profiles import blocks_by_stack, require
from bench.services import CALLGRIND, Daemon, Service, compile_service

STEADY_PAIRS_PER_MS = 20
SILENT_PEERS = 200


@dataclass(frozen=True)
class Scale:
    processes: int
    stacks_per_process: int
    stacks: int
    pairs: int
    watch_s: float


FULL = Scale(processes=500, stacks_per_process=1000, stacks=1_000_000, pairs=1_000_000, watch_s=10)
QUICK = Scale(processes=20, stacks_per_process=100, stacks=20_000, pairs=100_000, watch_s=0.3)


def heading(title: str) -> None:
    tables.table(title, "Measure", "Figure")


def show(label: str, figure: str) -> None:
    tables.row(label[0].upper() + label[1:], figure)


@contextlib.contextmanager
def timed(label: str) -> Iterator[None]:
    start = time.monotonic()
    yield
    show(label, f"{time.monotonic() - start:.2f} s")


def show_pause(service: Service, label: str, action: Callable[[], object]) -> int:
    """Allocates steadily for as long as `action` takes, and returns the blocks allocated."""
    service.tell(f"steady {STEADY_PAIRS_PER_MS}")
    action()
    blocks = service.ask("pause")
    show(f"longest pause in intake, {label}", f"{service.answer() / 1000:.0f} ms")
    return blocks


def show_cost(daemon: Daemon) -> None:
    show("daemon's CPU time", f"{cpu_seconds(daemon.pid):.2f} s")
    show("daemon's peak RSS, with rings", tables.mebibytes(memory(daemon.pid, "VmHWM")))
    show("daemon's RSS after the session", tables.mebibytes(memory(daemon.pid, "VmRSS")))


def show_sleeping(daemon: Daemon, scale: Scale, interval: str) -> None:
    before = cpu_seconds(daemon.pid)
    time.sleep(scale.watch_s)
    percent = 100 * (cpu_seconds(daemon.pid) - before) / scale.watch_s
    show(f"daemon's CPU while they sleep, at {interval}", f"{percent:.1f}%")
    tables.at_most(f"The daemon with {scale.processes} sleepers, at {interval}", percent, 1, "%")


def many_processes(daemon: Daemon, scale: Scale) -> None:
    heading(f"{scale.processes} processes with {scale.stacks_per_process:,} stacks each")
    session = daemon.start("-n", "service", "-i", "1")
    with timed("start them all"):
        services = [daemon.service() for _ in range(scale.processes)]
    with timed("allocate in all at once, and dump"):
        for service in services:
            service.tell(f"grow {scale.stacks_per_process}")
        for service in services:
            service.answer()
        daemon.heaptap("dump", session, "-o", "dump.heaptap")

    show_sleeping(daemon, scale, "-i 1")
    with timed("stop"):
        daemon.heaptap("stop", session)
    show_cost(daemon)
    require("blocks", sum(blocks_by_stack(daemon.options, "leak")),
            scale.processes * scale.stacks_per_process)

    session = daemon.start("-n", "service")
    for service in services:
        service.ask(f"grow {scale.stacks_per_process}")
    daemon.heaptap("dump", session, "-o", "dump.heaptap")
    show_sleeping(daemon, scale, "512 KiB")
    daemon.heaptap("stop", session)


def many_stacks(daemon: Daemon, scale: Scale) -> None:
    heading(f"{scale.stacks:,} distinct stacks in one process")
    service = daemon.service()
    session = daemon.start("-p", str(service.pid), "-i", "1")
    with timed("take them in"):
        service.ask(f"grow {scale.stacks}")

    def dump() -> None:
        with timed("dump"):
            daemon.heaptap("dump", session, "-o", "dump.heaptap")

    blocks = show_pause(service, "in a dump", dump)
    blocks += show_pause(service, "otherwise", lambda: time.sleep(scale.watch_s))
    with timed("stop"):
        daemon.heaptap("stop", session)
    show("recording", f"{Path('bench.heaptap').stat().st_size / 2**20:.1f} MiB")
    show_cost(daemon)
    require("stacks of one block", blocks_by_stack(daemon.options, "leak").count(1), scale.stacks)
    require("blocks from around the dump", sum(blocks_by_stack(daemon.options, "churn")), blocks)


def silent_peers(daemon: Daemon, scale: Scale) -> None:
    heading(f"{SILENT_PEERS} silent connections and a stopped process")
    service, stopped = daemon.service(), daemon.service()
    session = daemon.start("-n", "service", "-i", "1")
    stopped.ask("grow 1")
    stopped.process.send_signal(signal.SIGSTOP)

    def disturb() -> None:
        for index in range(SILENT_PEERS):
            peer = daemon.cleanup.enter_context(socket.socket(socket.AF_UNIX))
            peer.connect(os.environ["HEAPTAP_SOCKET"])
            if index % 2:
                peer.send(b"H")  # the first byte of a message
        with timed("dump"):
            daemon.heaptap("dump", session, "-o", "dump.heaptap")
        time.sleep(scale.watch_s)

    blocks = show_pause(service, "without", lambda: time.sleep(scale.watch_s))
    blocks += show_pause(service, "with them", disturb)
    daemon.heaptap("stop", session)
    require("blocks", sum(blocks_by_stack(daemon.options, "churn")), blocks)


def cost_around_a_session(daemon: Daemon, scale: Scale) -> None:
    heading("Instructions per malloc/free pair, around a session at 512 KiB")
    plain = Service(daemon.cleanup, *CALLGRIND).instructions_per_pair(scale.pairs)
    service = daemon.service(*CALLGRIND)

    def show_added(label: str) -> None:
        show(label, f"{service.instructions_per_pair(scale.pairs) - plain:+.1f}")

    show("unprofiled", f"{plain:.1f}")
    show_added("before")
    session = daemon.start("-p", str(service.pid), "--seed", "1")
    show_added("during")
    daemon.heaptap("stop", session)
    show_added("after")

    # The quick run has about 100 samples, for a standard error of a seventh.
    estimate = sum(blocks_by_stack(daemon.options, "churn"))
    require("blocks", estimate, 2 * scale.pairs, tolerance=scale.pairs)


def measure(options: Options) -> None:
    compile_service()
    for scenario in (many_processes, many_stacks, silent_peers, cost_around_a_session):
        with contextlib.ExitStack() as cleanup:
            scenario(Daemon(options, cleanup), QUICK if options.quick else FULL)
