"""Runs a workload once under a profiler, within limits, and checks what the profiler wrote."""

import os
import select
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from bench import profiles
from bench.harness import GIB, KIB, TOOLS, Options, compile_c, memory
from bench.profilers import GLIBC, Profiler
from bench.programs import Workload

PEER_SECONDS = 60
OWN_SECONDS = 600
ADDRESS_SPACE = 12 * GIB  # for each process
POLL_SECONDS = 0.02


class PeerFailure(Exception):
    """A peer failed or passed a limit. Its row says so, and the others go on."""


@dataclass(frozen=True)
class Run:
    time: float  # nanoseconds for a pair, or seconds for the whole command
    cpu: float
    peak: int
    daemon_cpu: float
    daemon_peak: int
    finishing: float  # seconds from the program's exit to the profiler's


def compile_tools() -> None:
    compile_c("stopwatch", TOOLS / "stopwatch.c")
    compile_c("static_stopwatch", "-static", TOOLS / "stopwatch.c")
    compile_c("byte_counter.so", "-shared", "-fPIC", TOOLS / "byte_counter.c")


def watch(pid: int, deadline: float) -> int:
    """Waits for the process to end, and returns its own peak RSS, without its children's."""
    peak = 0
    with os.fdopen(os.pidfd_open(pid)) as ended:
        while not select.select([ended], [], [], POLL_SECONDS)[0]:
            peak = max(peak, memory(pid, "VmHWM"))
            if time.monotonic() > deadline:
                raise TimeoutError
    return peak


def execute(launcher: list[str], command: list[str], workload: Workload, limit: float) -> Run:
    with open(workload.input) as source, open("output", "w") as output:
        start = time.monotonic()
        process = subprocess.Popen(
            ["prlimit", f"--as={ADDRESS_SPACE}", *launcher, "watched", *command],
            stdin=source, stdout=output, stderr=subprocess.STDOUT, start_new_session=True,
            env=os.environ | workload.variables,
        )
    try:
        daemon_peak = watch(process.pid, start + limit)
    except BaseException:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        raise
    end = time.monotonic()
    _, process.returncode, usage = os.wait4(process.pid, 0)
    printed = Path("output").read_text(errors="replace")
    if process.returncode != 0 or "cannot be preloaded" in printed:
        raise ChildProcessError(f"{' '.join(launcher + command)} failed:\n{printed}")

    exit_time, cpu, peak = map(float, Path("watched").read_text().split())
    elapsed = float(printed.split(" ns/pair")[0].split()[-1]) if workload.pairs else end - start
    return Run(elapsed, cpu, int(peak) * KIB, usage.ru_utime + usage.ru_stime - cpu, daemon_peak,
               end - exit_time)


def command_for(workload: Workload, pairs: int, program: str, *variables: str) -> list[str]:
    words = [str(pairs) if word == "PAIRS" else word for word in workload.command]
    return [*(["env", *variables] if variables else []), program or words[0], *words[1:]]


def counted_bytes(workload: Workload, pairs: int) -> int:
    if pairs not in workload.counts:
        Path("counted").unlink(missing_ok=True)
        command = command_for(workload, pairs, workload.counted, "LD_PRELOAD=./byte_counter.so")
        execute(["./stopwatch"], command, workload, OWN_SECONDS)
        workload.counts[pairs] = sum(map(int, Path("counted").read_text().split()))
    return workload.counts[pairs]


def check_profile(options: Options, workload: Workload, pairs: int, interval: int) -> None:
    allocated = counted_bytes(workload, pairs)
    # The launchers allocate too, and no two runs of a real program are quite the same.
    slack = 128 * KIB
    profiles.require_bytes(options, "allocated", allocated, interval,
                           slack + allocated // 1000 + workload.variation)
    if workload.live_bytes:
        profiles.require_bytes(options, "live", workload.live_bytes, interval, slack)
    os.unlink("bench.heaptap")


def check_peer(profiler: Profiler) -> None:
    files = list(Path().glob(profiler.output))
    if not any(file.stat().st_size for file in files):
        raise PeerFailure("wrote no profile")
    for file in files:
        file.unlink()


def run_once(options: Options, workload: Workload, profiler: Profiler) -> Run:
    is_peer = profiler != GLIBC and not profiler.name.startswith("heaptap")
    pairs = workload.pairs // profiler.shrink
    program = workload.unprofiled if profiler == GLIBC else ""
    command = command_for(workload, pairs, program, *profiler.variables)
    limit = PEER_SECONDS if is_peer else OWN_SECONDS
    try:
        run = execute(profiler.launcher(options), command, workload, limit)
    except TimeoutError:
        if is_peer:
            raise PeerFailure(f"took over {limit} s") from None
        sys.exit(f"{workload.title} under {profiler.name} took over {limit} s")
    except ChildProcessError as error:
        # At small sizes no limit is near, so a peer that fails is set up wrongly.
        if is_peer and not options.quick:
            print(error, file=sys.stderr)
            raise PeerFailure("failed") from None
        sys.exit(str(error))

    if profiler.interval:
        check_profile(options, workload, pairs, profiler.interval)
    elif profiler.output:
        check_peer(profiler)
    return run
