"""Daemons, sessions and a program to profile, for the tests of running processes.

    def test_a_session_sees_what_is_allocated_during_it():
        start_daemon()
        puppet = Puppet()
        session = start_session("-p", puppet.pid)
        puppet.allocate("site_a", count=3, size=100)
        assert session.stop().total("site_a", "inuse_space") == 300
"""

import functools
import json
import os
import select
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import pprof
from harness import (
    BUILD, TIME_LIMIT_S, Argument, Environment, Profile, Result, compile_program, finish, heaptap,
    start,
)

HEAPTAPD = BUILD / "daemon/heaptapd"


def socket_path() -> Path:
    return Path(os.environ["HEAPTAP_SOCKET"])


def read_line(stream: IO[str] | None) -> str:
    """The next line of a started process. It reads no further, so `finish` gets the rest."""
    assert stream
    line = b""
    while not line.endswith(b"\n"):
        assert select.select([stream], [], [], TIME_LIMIT_S)[0], f"silence after {line!r}"
        byte = os.read(stream.fileno(), 1)
        assert byte, f"the stream ended after {line!r}"
        line += byte
    return line.decode(errors="backslashreplace").rstrip("\n")


def read_until(stream: IO[str] | None, text: str) -> str:
    """Skips to the first line that contains `text`, and returns it."""
    while text not in (line := read_line(stream)):
        pass
    return line


def start_daemon(*options: Argument, env: Environment | None = None) -> subprocess.Popen[str]:
    """Starts heaptapd and waits until it listens."""
    daemon = start(HEAPTAPD, *options, env=env)
    line = read_line(daemon.stderr)
    assert "listening on" in line, line
    return daemon


def stop_daemon(daemon: subprocess.Popen[str]) -> Result:
    daemon.terminate()
    return finish(daemon)


def profile_from(*arguments: Argument) -> Profile:
    """Runs a heaptap command that takes -o, such as `report FILE`, and reads what it writes."""
    output = Path("profile.pb.gz")
    output.unlink(missing_ok=True)
    result = heaptap(*arguments, "-o", output)
    return Profile(result.stdout, result.stderr, pprof.read(output))


def listing(command: str) -> list[dict[str, Any]]:
    """What `ps` or `sessions` lists."""
    return list(json.loads(heaptap(command, "--json").stdout))


def process_status(pid: int) -> dict[str, str]:
    """The first word of each field of /proc/PID/status; empty if there is no such process."""
    try:
        lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    except (FileNotFoundError, ProcessLookupError):
        return {}
    return {words[0].rstrip(":"): words[1] for words in map(str.split, lines) if words[1:]}


def resident_bytes(pid: int) -> int:
    return int(process_status(pid)["VmRSS"]) * 1024


@dataclass
class Session:
    id: str

    def dump(self, *options: Argument) -> Profile:
        return profile_from("dump", self.id, *options)

    def stop(self, *options: Argument) -> Profile:
        return profile_from("stop", self.id, *options)

    def ended_because(self) -> str | None:
        [entry] = (entry for entry in listing("sessions") if entry["id"] == self.id)
        reason: str | None = entry["ended_because"]
        return reason


def start_session(*options: Argument, interval: Argument = 1) -> Session:
    """`heaptap start`; exact, unless `interval` says otherwise."""
    return Session(heaptap("start", "-i", interval, "--seed", 1, *options).stdout.strip())


def start_static() -> subprocess.Popen[str]:
    """Starts a program that cannot be profiled, and that waits for its input to end."""
    process = start(compile_program("plain.c", "-static", output="static"))
    read_line(process.stdout)
    return process


@functools.cache
def _puppet_image() -> bytes:
    program = compile_program("puppet.c", libheaptap=True, output="puppet.built")
    image = program.read_bytes()
    program.unlink()
    return image


def puppet_program(name: str = "puppet") -> Path:
    """programs/puppet.c as an executable of that name in the test's folder."""
    program = Path(name).resolve()
    if not program.exists():
        program.write_bytes(_puppet_image())
        shutil.copymode(HEAPTAPD, program)
    return program


class Puppet:
    """A running programs/puppet.c, which lists its orders. `pid` is the process that obeys now."""

    START_BYTES = 1000
    CALLBACK_BYTES = 777

    def __init__(
        self, *launcher: Argument, name: str = "puppet", env: Environment | None = None
    ) -> None:
        """`launcher` comes before the program, as in `Puppet(HEAPTAP, "exec")`."""
        self.process = start(*launcher, puppet_program(name), env=env)
        self.pid = int(read_line(self.process.stdout))

    def send(self, *words: Argument) -> None:
        assert self.process.stdin
        print(*words, file=self.process.stdin, flush=True)

    def ask(self, *words: Argument) -> str:
        self.send(*words)
        return read_line(self.process.stdout)

    def allocate(self, site: str, count: int = 1, size: int = 100, heap: str = "main") -> int:
        """Returns how many of the blocks were sampled."""
        return int(self.ask("allocate", site, heap, count, size))

    def churn(self, site: str, count: int, size: int = 100, heap: str = "main") -> int:
        return int(self.ask("churn", site, heap, count, size))

    def scatter(self, site: str, count: int, size: int = 100, heap: str = "main") -> int:
        return int(self.ask("scatter", site, heap, count, size))

    def free(self, site: str, heap: str = "main") -> None:
        self.ask("free", site, heap)

    def register(self, heap: str, callbacks: bool = False) -> None:
        self.ask("watch" if callbacks else "register", heap)

    def callbacks(self, heap: str) -> tuple[int, int]:
        """How often the heap has been enabled, and how often disabled."""
        enables, disables, _ = self.ask("callbacks", heap).split()
        return int(enables), int(disables)

    def fork(self) -> None:
        self.pid = int(self.ask("fork"))

    def exit_child(self, status: int = 0) -> None:
        self.pid = int(self.ask("exit", status))

    def exec(self, name: str) -> None:
        self.ask("exec", f"./{puppet_program(name).name}")

    def exit(self, status: int = 0) -> Result:
        return finish(self.process, f"exit {status}\n")
