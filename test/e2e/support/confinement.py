"""A server that knows nothing of heaptap, the confinements to run it in, and other users.

    def test_a_filtered_server_is_profiled(stage):
        server = Server(*stage.confine("forbid=reboot"), stage.server)
        assert_profiled_and_restored(server, stage.heaptap())
"""

import contextlib
import os
import platform
import shutil
import signal
from collections.abc import Iterator, Sequence
from pathlib import Path

import pytest

import pprof
from attached import code_segments
from daemon import read_line, read_until, socket_path
from harness import (
    BUILD, ROOT, Argument, Profile, compile_program, finish, run, start, tool, wait_until,
)

ALICE, BOB = 61001, 61002
SYSTEM_SERVICE = (ROOT / "test/data/system-service.txt").read_text().split()

needs_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="attaching needs x86-64")
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="this needs root")


def require(what: str, *command: Argument) -> None:
    if run(*command, status=None).returncode != 0:
        pytest.skip(f"{what} is not possible here")


def require_reading_filters() -> None:
    status = Path("/proc/self/status").read_text()
    if "\nSeccomp:\t0" not in status or os.stat("/proc/self/ns/user").st_ino != 0xEFFFFFFD:
        pytest.skip("seccomp filters cannot be read from inside a container")
    require("using CAP_SYS_ADMIN", tool("unshare"), "--mount", "true")


def as_user(user: int) -> list[Argument]:
    return [tool("setpriv"), f"--reuid={user}", f"--regid={user}", "--clear-groups"]


class Stage:
    """The programs, in a folder that every user can read, which the build tree may not be."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        for name in "daemon/heaptap", "client/libheaptap-malloc.so":
            (folder / name).parent.mkdir()
            shutil.copy(BUILD / name, folder / name)
        self.server = compile_program("confined.c", output=f"{folder}/confined")
        compile_program("confine.c", f"-I{ROOT}", BUILD / "daemon/libdaemon.a", "-lseccomp",
                        output=f"{folder}/confine")
        for path in folder, *folder.rglob("*"):
            path.chmod(0o755)

    def confine(self, *steps: str) -> list[Argument]:
        """A launcher; programs/confine.c has the steps."""
        return [self.folder / "confine", *steps, "--"]

    def heaptap(self, user: int = 0) -> list[Argument]:
        """The command, which writes to the current folder."""
        if not user:
            return [self.folder / "daemon/heaptap"]
        os.chown(".", user, user)
        return [*as_user(user), self.folder / "daemon/heaptap"]


def work_in_public() -> Path:
    """The folder of the test's socket, opened to every user."""
    folder = socket_path().parent
    folder.chmod(0o755)
    return folder


def children(pid: int) -> list[int]:
    return [int(each) for each in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


class Server:
    """A running programs/confined.c, which lists its orders. Its launcher may have forked."""

    def __init__(self, *command: Argument) -> None:
        self.process = start(*command)
        assert read_line(self.process.stdout) == "ok"
        self.pid = self.process.pid
        while children(self.pid):
            [self.pid] = children(self.pid)

    def ask(self, *words: Argument) -> None:
        assert self.process.stdin
        print(*words, file=self.process.stdin, flush=True)
        assert read_line(self.process.stdout) == "ok"

    def exit(self) -> None:
        result = finish(self.process)
        assert (result.returncode, result.stdout, result.stderr) == (0, "", "")

    def has_joined(self) -> bool:
        """Then the hooks are in by the time that it takes its next order."""
        return "heaptap-ring" in Path(f"/proc/{self.pid}/maps").read_text()

    def descriptors(self) -> list[str]:
        return sorted(os.listdir(f"/proc/{self.pid}/fd"))

    def code_ranges(self, whole_pages: bool) -> list[range]:
        """Where its files' code is. The stub stays behind in what is left of a last page."""
        ranges = []
        segments: list[tuple[int, int]] = []
        for line in Path(f"/proc/{self.pid}/maps").read_text().splitlines():
            addresses, rights, offset, _, inode, *_ = line.split()
            low, high = (int(each, 16) for each in addresses.split("-"))
            if inode != "0" and not whole_pages and int(offset, 16) == 0:
                [header] = self.read([range(low, low + 4096)])
                segments = code_segments(header) if header.startswith(b"\x7fELF") else []
            if inode != "0" and "x" in rights:
                end = high if whole_pages else low + segments[-1][1] - int(offset, 16)
                ranges.append(range(low, end))
        assert ranges
        return ranges

    def read(self, ranges: Sequence[range]) -> list[bytes]:
        with open(f"/proc/{self.pid}/mem", "rb", buffering=0) as memory:
            return [os.pread(memory.fileno(), len(each), each.start) for each in ranges]


@contextlib.contextmanager
def attacher_stopped() -> Iterator[None]:
    """The test's own heaptap-attach, if it has one, is known by its working folder."""
    pids = []
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            is_attacher = (process / "comm").read_bytes() == b"heaptap-attach\n"
            if is_attacher and (process / "cwd").samefile("."):
                pids.append(int(process.name))
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        for pid in pids:
            os.kill(pid, signal.SIGCONT)


def assert_profiled_and_restored(
    server: Server, heaptap: Sequence[Argument], *options: Argument, forks: bool = True,
    may_warn: bool = False,
) -> Profile:
    """Attaches for one session, in which the server allocates and forks."""
    ranges = server.code_ranges(whole_pages=False)
    code, descriptors = server.read(ranges), server.descriptors()

    recorder = start(*heaptap, "record", "-p", server.pid, "-i", 1, "-o", "out.pb.gz", *options)
    read_until(recorder.stderr, "profiling in session")
    wait_until(server.has_joined)
    server.ask("keep")
    is_hooked = server.read(ranges) != code
    if forks:
        server.ask("fork")
    with attacher_stopped():  # which would take the hooks out of a server that is slow to run
        recorder.send_signal(signal.SIGINT)
        wait_until(lambda: not server.has_joined())
    result = finish(recorder)
    assert result.returncode == 0 and is_hooked, result.stderr

    profile = Profile(result.stdout, result.stderr, pprof.read(Path("out.pb.gz")))
    own = [sample for sample in profile.samples if sample.labels["pid"] == str(server.pid)]
    assert pprof.total(own, "keep_rows", "inuse_space") == 3000
    assert pprof.total(own, "drop_rows", "alloc_space") == 3000
    assert pprof.total(own, "drop_rows", "inuse_space") == 0
    assert profile.total("child_rows", "alloc_space") == (700 if forks else 0)
    for sample in profile.samples:
        if sample.passes_through("keep_rows") or sample.passes_through("child_rows"):
            assert {"obey", "serve", "main"} < set(sample.functions)
            assert sample.functions[-1] == "_start"
    assert may_warn or "warning" not in profile.stderr, profile.stderr

    wait_until(lambda: server.read(ranges) == code)
    server.ask("keep")
    assert server.descriptors() == descriptors and not server.has_joined()
    return profile
