"""Measures heaptapd under load, and fails if a profile that it made is not complete.

docs/performance.md explains each figure.
"""

import argparse
import contextlib
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
STEADY_PAIRS_PER_MS = 20
SILENT_PEERS = 200


@dataclass(frozen=True)
class Scale:
    processes: int
    stacks_per_process: int
    stacks: int
    pairs: int
    watch_s: float


FULL = Scale(processes=500, stacks_per_process=1000, stacks=1_000_000, pairs=1_000_000, watch_s=3)
QUICK = Scale(processes=20, stacks_per_process=100, stacks=20_000, pairs=100_000, watch_s=0.3)


def show(label: str, figure: str) -> None:
    print(f"  {label:<38}{figure}", flush=True)


def require(what: str, found: int, expected: int) -> None:
    if found != expected:
        sys.exit(f"the profile is not complete: it has {found:,} {what}, not {expected:,}")


@contextlib.contextmanager
def timed(label: str) -> Iterator[None]:
    start = time.monotonic()
    yield
    show(label, f"{time.monotonic() - start:.2f} s")


class Service:
    """A running workloads/service.c."""

    def __init__(self, process: subprocess.Popen[str]) -> None:
        assert process.stdin and process.stdout
        self.process, self.commands, self.answers = process, process.stdin, process.stdout
        self.answer()

    def tell(self, command: str) -> None:
        print(command, file=self.commands, flush=True)

    def answer(self) -> int:
        return int(self.answers.readline() or sys.exit("the workload ended early"))

    def ask(self, command: str) -> int:
        self.tell(command)
        return self.answer()

    def show_pause(self, label: str, action: Callable[[], object]) -> int:
        """Allocates steadily for as long as `action` takes, and returns the blocks allocated."""
        self.tell(f"steady {STEADY_PAIRS_PER_MS}")
        action()
        blocks = self.ask("pause")
        show(f"longest pause in intake, {label}", f"{self.answer() / 1000:.0f} ms")
        return blocks


class Bench:
    """A daemon of its own in the current folder, and the processes that it profiles."""

    def __init__(self, build: Path, cleanup: contextlib.ExitStack) -> None:
        self.program = f"{build}/daemon/heaptap"
        self.cleanup = cleanup
        self.daemon = self.spawn(f"{build}/daemon/heaptapd", errors=subprocess.STDOUT)
        assert self.daemon.stdout
        if "listening" not in (line := self.daemon.stdout.readline()):
            sys.exit(line)

    def spawn(self, *command: str, errors: int | None = None) -> subprocess.Popen[str]:
        process = self.cleanup.enter_context(subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors, text=True
        ))
        self.cleanup.callback(process.kill)
        return process

    def service(self, *launcher: str) -> Service:
        return Service(self.spawn(self.program, "exec", "--", *launcher, "./service"))

    def heaptap(self, *arguments: str) -> str:
        result = subprocess.run([self.program, *arguments], capture_output=True, text=True)
        if result.returncode != 0:
            sys.exit(f"heaptap {' '.join(arguments)} failed:\n{result.stderr}")
        return result.stdout.strip()

    def start(self, *options: str) -> str:
        Path("bench.heaptap").unlink(missing_ok=True)
        return self.heaptap("start", "-o", "bench.heaptap", *options)

    def blocks_by_stack(self, function: str) -> list[int]:
        """What the recording says `function` allocated. Folded stacks name any loss."""
        self.heaptap("report", "bench.heaptap", "--metric=allocated", "--blocks", "-obench.folded")
        with open("bench.folded") as lines:
            blocks = []
            for line in lines:
                stack, count = line.rsplit(" ", 1)
                if "lost" in stack:
                    sys.exit(f"the profile is not complete: {stack.split(';')[0]}")
                if stack.endswith(f";{function}"):
                    blocks.append(int(count))
            return blocks

    def cpu_s(self) -> float:
        fields = Path(f"/proc/{self.daemon.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def memory(self, key: str) -> str:
        status = Path(f"/proc/{self.daemon.pid}/status").read_text()
        return f"{int(re.findall(key + r':[^0-9]+([0-9]+)', status)[0]) / 1024:.0f} MiB"

    def show_cost(self) -> None:
        show("daemon's CPU time", f"{self.cpu_s():.2f} s")
        show("daemon's peak RSS, with rings", self.memory("VmHWM"))
        show("daemon's RSS after the session", self.memory("VmRSS"))


def many_processes(bench: Bench, scale: Scale) -> None:
    print(f"{scale.processes} processes with {scale.stacks_per_process:,} stacks each")
    session = bench.start("-n", "service", "-i", "1")
    with timed("start them all"):
        services = [bench.service() for _ in range(scale.processes)]
    with timed("allocate in all at once, and dump"):
        for service in services:
            service.tell(f"grow {scale.stacks_per_process}")
        for service in services:
            service.answer()
        bench.heaptap("dump", session, "-o", "dump.heaptap")

    before = bench.cpu_s()
    time.sleep(scale.watch_s)
    show("daemon's CPU while they sleep", f"{(bench.cpu_s() - before) / scale.watch_s:.1%}")
    with timed("stop"):
        bench.heaptap("stop", session)
    bench.show_cost()
    require(
        "blocks", sum(bench.blocks_by_stack("leak")), scale.processes * scale.stacks_per_process
    )


def many_stacks(bench: Bench, scale: Scale) -> None:
    print(f"{scale.stacks:,} distinct stacks in one process")
    service = bench.service()
    session = bench.start("-p", str(service.process.pid), "-i", "1")
    with timed("take them in"):
        service.ask(f"grow {scale.stacks}")

    def dump() -> None:
        with timed("dump"):
            bench.heaptap("dump", session, "-o", "dump.heaptap")

    blocks = service.show_pause("in a dump", dump)
    blocks += service.show_pause("otherwise", lambda: time.sleep(scale.watch_s))
    with timed("stop"):
        bench.heaptap("stop", session)
    show("recording", f"{Path('bench.heaptap').stat().st_size / 2**20:.1f} MiB")
    bench.show_cost()
    require("stacks of one block", bench.blocks_by_stack("leak").count(1), scale.stacks)
    require("blocks from around the dump", sum(bench.blocks_by_stack("churn")), blocks)


def silent_peers(bench: Bench, scale: Scale) -> None:
    print(f"{SILENT_PEERS} silent connections and a stopped process")
    service, stopped = bench.service(), bench.service()
    session = bench.start("-n", "service", "-i", "1")
    stopped.ask("grow 1")
    stopped.process.send_signal(signal.SIGSTOP)

    def disturb() -> None:
        for index in range(SILENT_PEERS):
            peer = bench.cleanup.enter_context(socket.socket(socket.AF_UNIX))
            peer.connect(os.environ["HEAPTAP_SOCKET"])
            if index % 2:
                peer.send(b"H")  # the first byte of a message
        with timed("dump"):
            bench.heaptap("dump", session, "-o", "dump.heaptap")
        time.sleep(scale.watch_s)

    blocks = service.show_pause("without", lambda: time.sleep(scale.watch_s))
    blocks += service.show_pause("with them", disturb)
    bench.heaptap("stop", session)
    require("blocks", sum(bench.blocks_by_stack("churn")), blocks)


def instructions_per_pair(service: Service, pairs: int) -> float:
    """The first round pays for joining or leaving a session, and is not counted."""
    for _ in range(2):
        service.ask(f"churn {pairs}")
    dumps = Path().glob(f"callgrind.out.{service.process.pid}.*")
    last = max(dumps, key=lambda path: int(path.suffix[1:]))
    return int(re.findall(r"^summary: (\d+)", last.read_text(), re.MULTILINE)[0]) / pairs


def cost_around_a_session(bench: Bench, scale: Scale) -> None:
    print("instructions per malloc/free pair, around a session at 512 KiB")
    callgrind = ["valgrind", "-q", "--tool=callgrind", "--zero-before=churn", "--dump-after=churn"]
    plain = instructions_per_pair(Service(bench.spawn(*callgrind, "./service")), scale.pairs)
    service = bench.service(*callgrind)

    def show_added(label: str) -> None:
        show(label, f"{instructions_per_pair(service, scale.pairs) - plain:+.1f}")

    show("unprofiled", f"{plain:.1f}")
    show_added("before")
    session = bench.start("-p", str(service.process.pid), "--seed", "1")
    show_added("during")
    bench.heaptap("stop", session)
    show_added("after")

    # The quick run has about 100 samples, for a standard error of a seventh.
    estimate = sum(bench.blocks_by_stack("churn"))
    if not 0.5 < estimate / (2 * scale.pairs) < 1.5:
        require("blocks", estimate, 2 * scale.pairs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the build folder")
    parser.add_argument("--quick", action="store_true", help="use small sizes")
    arguments = parser.parse_args()
    build = arguments.build.resolve()

    # A socket's path must fit 108 bytes, which one under TMPDIR may not.
    with tempfile.TemporaryDirectory(prefix="heaptap-", dir="/tmp") as folder:
        os.chdir(folder)
        os.environ["HEAPTAP_SOCKET"] = f"{folder}/socket"
        source = ROOT / "test/bench/workloads/service.c"
        subprocess.run(["cc", "-O2", "-g", f"-I{ROOT}", source, "-o", "service"], check=True)
        for measure in (many_processes, many_stacks, silent_peers, cost_around_a_session):
            with contextlib.ExitStack() as cleanup:
                measure(Bench(build, cleanup), QUICK if arguments.quick else FULL)


if __name__ == "__main__":
    main()
