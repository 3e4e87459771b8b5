"""Has the `heaptap` command record this process."""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from typing import IO

from . import _native

NO_COMMAND = (
    "heaptap: the heaptap command is not on the PATH, and pip does not install it; in heaptap's "
    "source, run './dev build && sudo meson install -C build'"
)

_STARTED = "heaptap: profiling in session "
_PROGRESS = _STARTED, "heaptap: attaching to "
_START_TIMEOUT_S = 60


@contextlib.contextmanager
def recording(output: "str | os.PathLike[str]", interval: int | str) -> Iterator[None]:
    owner = os.getpid()
    options = [f"--pid={owner}", "--no-children", f"--interval={interval}",
               "--metric=peak", f"--output={os.fspath(output)}"]

    with contextlib.ExitStack() as cleanup:
        try:
            # Unlike a pipe, a file never holds the recorder up, and outlives this process.
            log = cleanup.enter_context(tempfile.TemporaryFile())
            recorder = _launch(options, log)
        except OSError as error:
            _say(f"heaptap: cannot start the recorder: {error}")
            recorder = None

        if recorder:
            cleanup.callback(_finish, recorder, log, owner)
            if not _wait_for_start(recorder, log):
                cleanup.close()
                _say("heaptap: the block runs unprofiled")
        yield


def _launch(options: list[str], log: IO[bytes]) -> subprocess.Popen[bytes] | None:
    # The outer recording would take ours for a child that escaped it, and `check` would not pass.
    if "HEAPTAP_RECORD" in os.environ and _native.is_in_session():
        _say("heaptap: 'heaptap record' is profiling this process, so the block gets no file")
        return None

    command = shutil.which("heaptap")
    if not command:
        _say(NO_COMMAND)
        return None

    # Ctrl-C is for the program. The recorder ends with it, and still writes the profile.
    return subprocess.Popen(
        [command, "record", *options], stdin=subprocess.DEVNULL, stderr=log, start_new_session=True,
        env={name: value for name, value in os.environ.items() if name != "LD_PRELOAD"},
    )


def _wait_for_start(recorder: subprocess.Popen[bytes], log: IO[bytes]) -> bool:
    deadline = time.monotonic() + _START_TIMEOUT_S

    # Reading calls malloc, which is when a process takes the recorder's hooks.
    while _STARTED not in _read(log):
        if recorder.poll() is not None:
            return False
        if time.monotonic() > deadline:
            _say(f"heaptap: the recorder did not start in {_START_TIMEOUT_S} s")
            recorder.kill()
            return False
        time.sleep(0.005)
    return True


def _finish(recorder: subprocess.Popen[bytes], log: IO[bytes], owner: int) -> None:
    if os.getpid() == owner:  # and not a forked child
        recorder.terminate()
        recorder.wait()
        for line in _read(log).splitlines():
            if not line.startswith(_PROGRESS):
                _say(line)


def _read(log: IO[bytes]) -> str:
    return os.pread(log.fileno(), os.fstat(log.fileno()).st_size + 1024, 0).decode(errors="replace")


def _say(line: str) -> None:
    if sys.stderr:
        with contextlib.suppress(OSError, ValueError):
            print(line, file=sys.stderr)
