"""Runs real processes for the end-to-end tests.

    def test_a_leak_is_live_at_exit():
        profile = record(compile_program("leak.c"))
        assert profile.total("leak", "inuse_space") == 4242

Every test runs in an empty folder of its own, with a private HEAPTAP_SOCKET, and whatever it
started is ended afterwards (conftest.py).
"""

import contextlib
import os
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn, TypeVar

import pytest

import compile_cache
import pprof

ROOT = Path(__file__).resolve().parents[3]
E2E = ROOT / "test/e2e"
SHARED_PROGRAMS = E2E / "support/programs"
BUILD = Path(os.environ.get("HEAPTAP_BUILD", ROOT / "build")).resolve()
HEAPTAP = BUILD / "daemon/heaptap"

TRANSPORTS = ["ring", "socket"]
TIME_LIMIT_S = 120  # Only a hang should reach it, however busy the machine is.

Argument = str | int | Path
Environment = Mapping[str, Argument]
Result = subprocess.CompletedProcess[str]
T = TypeVar("T")

_started: list[subprocess.Popen[str]] = []


def missing(what: str) -> NoReturn:
    """Skips the test, or fails it under `./dev test`, which installs all that the tests need."""
    if os.environ.get("HEAPTAP_REQUIRE_TOOLS"):
        pytest.fail(f"{what} is missing; add its package to ./dev")
    pytest.skip(f"{what} is missing")


def tool(*names: str) -> str:
    """The path of the first of these programs that is installed."""
    for name in names:
        if path := shutil.which(name):
            return path
    missing(names[0])


def start(*command: Argument, env: Environment | None = None) -> subprocess.Popen[str]:
    """Starts a command in its own process group, with pipes for streams. `env` adds variables."""
    process = subprocess.Popen(
        [str(word) for word in command],
        env={**os.environ, **{name: str(value) for name, value in (env or {}).items()}},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        errors="backslashreplace",
        start_new_session=True,
    )
    _started.append(process)
    return process


def finish(process: subprocess.Popen[str], stdin: str = "") -> Result:
    """Feeds a started process and waits for it. Signal N gives status 128+N, as in a shell."""
    stdout, stderr = process.communicate(stdin, timeout=TIME_LIMIT_S)
    status = process.returncode if process.returncode >= 0 else 128 - process.returncode
    return Result(process.args, status, stdout, stderr)


def run(
    *command: Argument, stdin: str = "", env: Environment | None = None, status: int | None = 0
) -> Result:
    """Runs a command to its end and asserts its exit status, unless `status` is None."""
    result = finish(start(*command, env=env), stdin)
    assert status in (None, result.returncode), (
        f"{' '.join(result.args)} exited with {result.returncode}:\n{result.stderr}"
    )
    return result


def heaptap(
    *arguments: Argument, stdin: str = "", env: Environment | None = None, status: int | None = 0
) -> Result:
    return run(HEAPTAP, *arguments, stdin=stdin, env=env, status=status)


def end_started_processes() -> None:
    while _started:
        with _started.pop() as process, contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def wait_until(condition: Callable[[], T | None]) -> T:
    """Polls until `condition` returns something true, and returns that."""
    deadline = time.monotonic() + TIME_LIMIT_S
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {TIME_LIMIT_S} s: {condition}"
        time.sleep(0.01)
    return value


def program_source(name: str) -> Path:
    """The file of that name in any subject's programs/ folder."""
    paths = list(E2E.glob(f"*/programs/{name}"))
    assert len(paths) == 1, f"exactly one programs/ folder must hold {name}; found {paths}"
    return paths[0]


def compile_program(
    source: str | Path,
    *flags: Argument,
    libheaptap: bool = False,
    compiler: str | None = None,
    output: str | None = None,
) -> Path:
    """Builds a C or C++ file into the test's folder with -O2 -g. A str is a program's name."""
    path = program_source(source) if isinstance(source, str) else source
    program = Path(output or path.stem).resolve()
    if libheaptap:
        client = BUILD / "client"
        flags += (f"-I{ROOT}/client/include", f"-L{client}", f"-Wl,-rpath,{client}", "-lheaptap")
    command = [
        tool(compiler or ("cc" if path.suffix == ".c" else "c++")),
        "-O2", "-g", "-pthread", "-D_GNU_SOURCE", f"-I{SHARED_PROGRAMS}", str(path),
        *map(str, flags),
    ]
    compile_cache.build(command, program, [ROOT, BUILD], lambda: run(*command, "-o", program))
    return program


@dataclass
class Profile:
    """What `heaptap record` printed, and the samples in the pprof file that it wrote."""

    stdout: str
    stderr: str
    samples: list[pprof.Sample]

    @property
    def heaps(self) -> set[str]:
        return {sample.labels["heap"] for sample in self.samples}

    def total(self, site: str, metric: str) -> int:
        return pprof.total(self.samples, site, metric)


def record(
    *command: Argument,
    interval: Argument = 1,
    options: Sequence[Argument] = (),
    stdin: str = "",
    env: Environment | None = None,
    status: int | None = 0,
) -> Profile:
    """Profiles a command into profile.pb.gz; exactly, unless `interval` says otherwise."""
    output = Path("profile.pb.gz")
    output.unlink(missing_ok=True)
    result = heaptap(
        "record", "-i", interval, "--seed", 1, "-o", output, *options, "--", *command,
        stdin=stdin, env=env, status=status,
    )
    return Profile(result.stdout, result.stderr, pprof.read(output))
