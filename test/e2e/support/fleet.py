"""A daemon that serves HTTP on loopback, for the tests of its fleet features."""

import glob
import http.client
import json
import re
import socket
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import pprof
from daemon import read_line, read_until, start_daemon
from harness import TIME_LIMIT_S, Argument, Environment, compile_program, tool

TOKEN = "open-sesame"
NO_PROXY = {"no_proxy": "*", "NO_PROXY": "*"}

# For preloading(): the time of day is a day later once the file `stepped` exists.
STEPPED_CLOCK = """
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *time)
{
    int result = syscall(SYS_clock_gettime, clock, time);
    if (clock == CLOCK_REALTIME && !access("stepped", F_OK))
        time->tv_sec += 86400;
    return result;
}
"""


@dataclass
class Answer:
    status: int
    headers: dict[str, str]
    body: bytes


def real_pprof() -> list[str]:
    return glob.glob("/usr/lib/go-*/pkg/tool/*/pprof")[:1] or [tool("go"), "tool", "pprof"]


def preloading(source: str) -> Environment:
    """The environment in which a daemon calls the functions of this C source, and not libc's."""
    path = Path("preload.c").resolve()
    path.write_text(source)
    return {"LD_PRELOAD": compile_program(path, "-shared", "-fPIC", "-U_GNU_SOURCE")}


class Fleet:
    """heaptapd with a token and a port that the kernel picked; by default exact, on everything."""

    def __init__(
        self, *options: Argument, standing: bool = True, env: Environment | None = None
    ) -> None:
        Path("token").write_text(TOKEN + "\n")
        self.daemon = start_daemon(
            "--http", 0, "--http-token-file", "token", *(["--all", "-i1"] if standing else []),
            *options, env={**NO_PROXY, **(env or {})},
        )
        self.port = int(self.wait_for_log("serving http://127.0.0.1:").split(":")[-1].strip("/"))
        if standing:
            self.wait_for_log("s1 started")
        self.metrics()  # The loop answers, so the session is on offer.

    def wait_for_log(self, text: str) -> str:
        return read_until(self.daemon.stderr, text)

    def connect(self) -> socket.socket:
        return socket.create_connection(("127.0.0.1", self.port), TIME_LIMIT_S)

    def ask(
        self, path: str, method: str = "GET", headers: Mapping[str, str] | None = None
    ) -> http.client.HTTPConnection:
        connection = http.client.HTTPConnection("127.0.0.1", self.port, TIME_LIMIT_S)
        headers = {"Authorization": f"Bearer {TOKEN}", **(headers or {})}
        connection.request(method, path, None, headers)
        return connection

    def get(
        self, path: str, method: str = "GET", headers: Mapping[str, str] | None = None
    ) -> Answer:
        return answer_to(self.ask(path, method, headers))

    def profile(self, prefix: str = "") -> list[pprof.Sample]:
        return samples_of(self.get(f"{prefix}/debug/pprof/heap"))

    def metrics(self) -> dict[str, float]:
        """By name and labels, as they were written."""
        rows = re.findall(r"^([^#].*) (\S+)$", self.get("/metrics").body.decode(), re.MULTILINE)
        return {name: float(value) for name, value in rows}

    def targets(self) -> list[dict[str, str]]:
        return [target["labels"] for target in json.loads(self.get("/targets").body)]


def next_round(program: subprocess.Popen[str], fleet: Fleet) -> None:
    """Has a program that answers each line do its work once, and the daemon read all of it."""
    print(file=program.stdin, flush=True)
    read_line(program.stdout)
    fleet.profile()


def answer_to(connection: http.client.HTTPConnection) -> Answer:
    with connection.getresponse() as response:
        return Answer(response.status, dict(response.headers), response.read())


def samples_of(answer: Answer) -> list[pprof.Sample]:
    assert answer.status == 200, answer.body
    Path("answer.pb.gz").write_bytes(answer.body)
    return pprof.read(Path("answer.pb.gz"))
