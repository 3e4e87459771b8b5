"""Attaches to attach/programs/unprepared.c under hard conditions. Each trial asserts that the
program noticed nothing, that its profile is right, and that its code is restored.

The tests run each trial a few times, and `./dev bench soak` many times. So this needs no pytest.
A trial writes to the current folder, and needs a private HEAPTAP_SOCKET.
"""

import contextlib
import os
import select
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

import pprof
from attached import changed_code, differs_outside_padding

E2E = Path(__file__).resolve().parents[1]
TIME_LIMIT_S = 60
PAGE = 4096

# A row is 30 intervals long, so it is a sample and stands for its own size.
INTERVAL = "32k"
ROW_BYTES = 10_000_000

Process = subprocess.Popen[bytes]


@dataclass(frozen=True)
class Kind:
    argument: str
    description: str
    allocator: list[str] = field(default_factory=list)  # for the compiler
    joins_unasked: bool = True  # it comes to a safe point before it is asked for its rows


OWN_MALLOC = f"{E2E}/attach/programs/unprepared_allocator.c"
KINDS = {
    "busy": Kind("busy", "One thread allocates and one computes"),
    "asleep": Kind("asleep", "Every thread waits in a call that a stop would break",
                   joins_unasked=False),
    "alone": Kind("alone", "The only thread allocates"),
    "five": Kind("five", "Five threads allocate"),
    "loader": Kind("loader", "The only thread calls `dlopen` and `dlclose`"),
    "loader-beside": Kind("loader-beside", "One thread does that, and one allocates"),
    "loader-jemalloc": Kind("loader-beside", "The same on jemalloc", ["-ljemalloc"]),
    "lock": Kind("lock", "It allocates under a lock that a plugin's constructor wants"),
    "dlerror": Kind("dlerror", "It allocates with a text pending for `dlerror`"),
    "handler": Kind("handler", "A signal's handler sleeps on top of malloc"),
    "fork-handlers": Kind("fork-handlers", "It allocates only in fork handlers",
                          joins_unasked=False),
    "forks": Kind("forks", "One thread allocates, and one forks children that call `dlopen`"),
    "vforks": Kind("vforks", "It calls `posix_spawn`, and allocates in children of `vfork`"),
    "fiber": Kind("fiber", "It allocates on a fiber's stack of 8 KiB"),
    "signal-stack": Kind("signal-stack", "It allocates on an alternate signal stack"),
    "own-vectors": Kind("vectors", "It keeps vectors across calls of its own malloc", [OWN_MALLOC]),
    "own-lock": Kind("five", "Its own `realloc` calls its malloc with a lock held",
                     [OWN_MALLOC, "-DNESTED"]),
    "own-jemalloc": Kind("five", "Five threads allocate from a jemalloc in the executable",
                         ["-l:libjemalloc_pic.a", "-lstdc++", "-lm"]),
}


class Programs:
    """heaptap, and the programs that are compiled into a folder as they are needed."""

    def __init__(self, build: Path, folder: Path) -> None:
        self.heaptap, self.heaptapd = build / "daemon/heaptap", build / "daemon/heaptapd"
        self.folder = folder

    def compile(self, output: str, source: str, *flags: str) -> Path:
        if not (path := self.folder / output).exists():
            subprocess.run(["cc", "-O2", "-g", "-pthread", "-D_GNU_SOURCE", "-o", path,
                            f"-I{E2E}/support/programs", E2E / "attach/programs" / source, *flags],
                           check=True)
        return path

    def unprepared(self, name: str) -> Path:
        self.compile("unprepared_plugin.so", "unprepared_plugin.c", "-shared", "-fPIC")
        allocator = KINDS[name].allocator
        return self.compile(name if allocator else "unprepared", "unprepared.c", "-rdynamic",
                            "-Wl,-z,now", *allocator)


@contextlib.contextmanager
def started(*command: str | int | Path, folder: Path | None = None) -> Iterator[Process]:
    """Its two outputs come through one pipe. Its process group is ended afterwards."""
    with subprocess.Popen(list(map(str, command)), bufsize=0, cwd=folder, start_new_session=True,
                          stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                          stderr=subprocess.STDOUT) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def next_line(stream: IO[bytes] | None) -> str:
    """It is empty at the stream's end."""
    assert stream and select.select([stream], [], [], TIME_LIMIT_S)[0], "a process hangs"
    return stream.readline().decode()


def text_until(process: Process, wanted: str) -> str:
    """What it prints, up to the line that has `wanted` or to the end."""
    text = ""
    while wanted not in text and (line := next_line(process.stdout)):
        text += line
    return text


def wait_for(condition: Callable[[], object], fault: str) -> None:
    deadline = time.monotonic() + TIME_LIMIT_S
    while not condition():
        assert time.monotonic() < deadline, fault
        time.sleep(0.002)


class Unprepared:
    def __init__(self, name: str, process: Process) -> None:
        self.kind, self.process, self.pid = KINDS[name], process, process.pid
        self.hear()

    def hear(self) -> None:
        line = next_line(self.process.stdout)
        assert line, f"it ended with status {self.process.wait()}"
        assert line == "nothing\n", f"it noticed that {line.strip()}"

    def allocate_rows(self) -> None:
        self.process.send_signal(signal.SIGUSR1)
        self.hear()

    def has_ring(self) -> bool:
        assert self.process.poll() is None, f"it ended with status {self.process.returncode}"
        return "heaptap-ring" in Path(f"/proc/{self.pid}/maps").read_text()

    def changed_code(self) -> set[str]:
        return changed_code(self.pid, differs_outside_padding)

    def finish(self) -> None:
        self.process.send_signal(signal.SIGUSR2)
        self.hear()
        assert not self.changed_code(), f"the code of {self.changed_code()} is not restored"


@contextlib.contextmanager
def unprepared(programs: Programs, name: str) -> Iterator[Unprepared]:
    with started(programs.unprepared(name), KINDS[name].argument,
                 folder=programs.folder) as process:
        target = Unprepared(name, process)
        yield target
        target.finish()


def record_command(programs: Programs, target: Unprepared, output: str) -> list[str | int | Path]:
    Path(output).unlink(missing_ok=True)
    return [programs.heaptap, "record", "-i", INTERVAL, "-o", output, "-p", target.pid]


def check_session(recorder: Process, target: Unprepared, output: str, text: str) -> None:
    """Has the rows allocated, and ends the session. `text` is what the recorder has said."""
    assert "profiling in session" in text, text
    if "has not allocated yet" in text and target.kind.joins_unasked:
        wait_for(target.has_ring, "it never joins")
    target.allocate_rows()
    recorder.send_signal(signal.SIGINT)
    text += text_until(recorder, "see more with")
    assert recorder.wait(TIME_LIMIT_S) == 0 and "cannot" not in text, text

    samples = [each for each in pprof.read(Path(output)) if each.labels["pid"] == str(target.pid)]
    found = [pprof.total(samples, site, metric)
             for site in ("keep_rows", "drop_rows") for metric in ("alloc_space", "inuse_space")]
    assert found == [ROW_BYTES, ROW_BYTES, ROW_BYTES, 0], f"the profile has {found}:\n{text}"


def record(programs: Programs, target: Unprepared) -> None:
    with started(*record_command(programs, target, "rows.pb.gz")) as recorder:
        check_session(recorder, target, "rows.pb.gz", text_until(recorder, "profiling in session"))


def attach_once(programs: Programs, name: str) -> None:
    with unprepared(programs, name) as target:
        record(programs, target)


def last_code_pages(pid: int) -> list[bytes]:
    """These are where stubs and trampolines go."""
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        return [os.pread(memory.fileno(), PAGE, int(words[0].split("-")[1], 16) - PAGE)
                for words in map(str.split, Path(f"/proc/{pid}/maps").read_text().splitlines())
                if words[1] == "r-xp"]


def attach_often(programs: Programs, name: str, sessions: int) -> None:
    with unprepared(programs, name) as target:
        for number in range(sessions):
            record(programs, target)
            target.allocate_rows()
            wait_for(lambda: not target.changed_code(), "the code is not restored")
            if number == 0:
                first = last_code_pages(target.pid)
        assert last_code_pages(target.pid) == first, "a later session took more room for code"


def race(programs: Programs, name: str) -> str:
    """Starts two commands at once. Returns the line with which one of them gave way."""
    outputs = ["first.pb.gz", "second.pb.gz"]
    with unprepared(programs, name) as target, contextlib.ExitStack() as cleanup:
        racers = [cleanup.enter_context(started(*record_command(programs, target, output)))
                  for output in outputs]
        texts = [text_until(racer, "profiling in session") for racer in racers]
        winner = int("profiling in session" in texts[1])
        refusal = texts[1 - winner]
        assert "profiling in session" not in refusal, f"both went ahead: {texts}"
        assert racers[1 - winner].wait(TIME_LIMIT_S) == 125, refusal
        check_session(racers[winner], target, outputs[winner], texts[winner])
    return refusal


def kill_before_call(programs: Programs, name: str, victim: str, number: int) -> bool:
    """Kills one of heaptap's processes in a short session, and then records another session.
    Returns False if the victim made fewer system calls than that."""
    killer = programs.compile("kill_at", "kill_at.c")
    with unprepared(programs, name) as target, contextlib.ExitStack() as cleanup:
        # A daemon that the command had started would wait for its request for many seconds.
        if victim == "heaptap":
            text_until(cleanup.enter_context(started(programs.heaptapd)), "listening on")
        command = record_command(programs, target, "lost.pb.gz")
        with started(killer, victim, number, *command, "-d", "0.05s") as tracer:
            outcome = text_until(tracer, "kill_at:")
        assert "kill_at:" in outcome, outcome
        target.allocate_rows()
        record(programs, target)
    return "kill_at: killed" in outcome
