"""Starts and drives the processes that outlast one command: workloads/service.c and heaptapd."""

import contextlib
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from bench.harness import WORKLOADS, Options, compile_c, run

CALLGRIND = ["valgrind", "-q", "--tool=callgrind", "--zero-before=churn", "--dump-after=churn"]
MEAN_CHURN_SIZE = (16 + 512) // 2


def compile_service() -> None:
    compile_c("service", WORKLOADS / "service.c")


def spawn(cleanup: contextlib.ExitStack, *command: str, errors: int) -> subprocess.Popen[str]:
    process = cleanup.enter_context(subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors, text=True
    ))
    cleanup.callback(process.kill)
    return process


class Service:
    """A running service.c, whose first lines list the commands, or a program like it."""

    def __init__(self, cleanup: contextlib.ExitStack, *launcher: str,
                 program: Sequence[str] = ("./service",)) -> None:
        self.log = Path(cleanup.enter_context(tempfile.TemporaryDirectory(dir="."))) / "errors"
        with self.log.open("w") as errors:
            self.process = spawn(cleanup, *launcher, *program, errors=errors.fileno())
        assert self.process.stdin and self.process.stdout
        self.commands, self.answers = self.process.stdin, self.process.stdout
        self.pid = self.answer()  # `process` may be its launcher

    def tell(self, command: str) -> None:
        print(command, file=self.commands, flush=True)

    def answer(self) -> int:
        line = self.answers.readline()
        return int(line or sys.exit(f"the workload ended early:\n{self.log.read_text()}"))

    def ask(self, command: str) -> int:
        self.tell(command)
        return self.answer()

    def finish(self) -> None:
        self.commands.close()
        if self.process.wait() != 0:
            sys.exit(f"the workload failed:\n{self.log.read_text()}")

    def instructions_per_pair(self, pairs: int) -> float:
        """Under CALLGRIND. The first round pays for joining or leaving a session, uncounted."""
        for _ in range(2):
            self.ask(f"churn {pairs}")
        dumps = Path().glob(f"callgrind.out.{self.pid}.*")
        last = max(dumps, key=lambda path: int(path.suffix[1:]))
        return int(re.findall(r"^summary: (\d+)", last.read_text(), re.MULTILINE)[0]) / pairs


class Daemon:
    """A heaptapd on the part's private socket."""

    def __init__(self, options: Options, cleanup: contextlib.ExitStack) -> None:
        self.options, self.cleanup = options, cleanup
        process = spawn(cleanup, f"{options.build}/daemon/heaptapd", errors=subprocess.STDOUT)
        self.pid = process.pid
        assert process.stdout
        if "listening" not in (line := process.stdout.readline()):
            sys.exit(line)

    def service(self, *launcher: str) -> Service:
        return Service(self.cleanup, self.options.heaptap, "exec", "--", *launcher)

    def heaptap(self, *arguments: str) -> str:
        return run(self.options.heaptap, *arguments)

    def start(self, *options: str) -> str:
        Path("bench.heaptap").unlink(missing_ok=True)
        return self.heaptap("start", "-o", "bench.heaptap", *options)
