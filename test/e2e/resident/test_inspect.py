"""`heaptap inspect` gives the account of a process that knows nothing of heaptap."""

import hashlib
import json
import os
import re
from pathlib import Path

import pytest
from pytest import approx

from daemon import process_status, read_line, resident_bytes
from harness import HEAPTAP, compile_program, finish, heaptap, run, start, tool, wait_until

FREED, LIVE = 2000 * 10_016, 2000 * 416


def start_holes(*arguments, env=None):
    process = start(compile_program("holes.c"), *arguments, env=env)
    assert read_line(process.stdout) == "ready"
    return process


def make_holes(process):
    print(file=process.stdin, flush=True)
    assert read_line(process.stdout) == "done"
    wait_until(lambda: process_status(process.pid)["State"] == "S")
    return process


def inspect(pid, *launcher):
    return json.loads(run(*launcher, HEAPTAP, "inspect", pid, "--format", "json").stdout)


def notes(document):
    return " ".join(notice["text"] for notice in document.get("notices", []))


def without_capabilities():
    """A launcher. Without them, not even root may read a process that is not dumpable."""
    return [tool("setpriv"), "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []


def test_the_parts_add_up_to_the_rss():
    process = make_holes(start_holes())
    document = inspect(process.pid)
    parts = document["account"]["parts"]

    assert sum(parts.values()) == approx(resident_bytes(process.pid), rel=0.02)
    assert parts["freed"] == approx(FREED, rel=0.01)
    assert parts["live"] == approx(LIVE, rel=0.02)
    assert not parts.get("unowned") and not parts.get("profiler") and not notes(document)

    text = heaptap("inspect", process.pid).stdout
    assert re.search(r"19.1 MiB exact +freed but resident$", text, re.MULTILINE)
    assert "libc.so.6" in text and "malloc_trim" in text


def test_it_loads_nothing_writes_nothing_and_wakes_nobody():
    process = make_holes(start_holes())
    folder = Path(f"/proc/{process.pid}")

    def written_memory():
        digest = hashlib.sha256()
        with (folder / "mem").open("rb", buffering=0) as memory:
            for first, end in re.findall(r"^(\w+)-(\w+) rw", (folder / "maps").read_text(), re.M):
                digest.update(os.pread(memory.fileno(), int(end, 16) - int(first, 16),
                                       int(first, 16)))
        return digest.digest()

    def state():
        status = process_status(process.pid)
        return [(folder / "maps").read_text(), sorted(os.listdir(folder / "fd")),
                *(status[key] for key in ("VmRSS", "VmPTE", "Threads", "voluntary_ctxt_switches"))]

    before = state()
    inspect(process.pid)
    assert state() == before

    # To read every page faults some in, so that comes second.
    before = written_memory()
    inspect(process.pid)
    assert written_memory() == before
    assert finish(process).returncode == 0


def test_two_of_its_files_can_be_compared():
    process = start_holes()
    heaptap("inspect", process.pid, "-o", "before.heaptap")
    heaptap("inspect", make_holes(process).pid, "-o", "after.heaptap")

    text = heaptap("diff", "before.heaptap", "after.heaptap").stdout
    assert re.search(r"\+19.1 MiB .*freed but resident", text)


def test_an_allocator_that_cannot_be_walked_gives_a_coarser_account_and_a_note():
    process = make_holes(start_holes(env={"LD_PRELOAD": "libmimalloc.so.2"}))
    document = inspect(process.pid)
    parts = document["account"]["parts"]

    assert sum(parts.values()) == approx(resident_bytes(process.pid), rel=0.03)
    assert parts["mappings"] > LIVE and not parts.get("live") and not parts.get("freed")
    assert "no allocator that heaptap can walk" in notes(document)


def test_without_permission_it_gives_the_kernels_totals_and_says_so():
    process = make_holes(start_holes("private"))
    document = inspect(process.pid, *without_capabilities())
    parts, status = document["account"]["parts"], process_status(process.pid)

    assert parts["unowned"] == int(status["RssAnon"]) * 1024
    assert parts["files"] == int(status["RssFile"]) * 1024
    assert sum(parts.values()) == resident_bytes(process.pid)
    assert "may not read its mappings" in notes(document)


def test_so_does_a_recording_of_a_command_that_hides_its_memory():
    run(*without_capabilities(), HEAPTAP, "record", "-o", "run.heaptap", "--",
        compile_program("holes.c"), "private", stdin="\n")
    document = json.loads(
        heaptap("report", "run.heaptap@end", "--metric", "resident", "--format", "json").stdout)

    assert document["account"]["parts"]["unowned"] > FREED
    assert "may not read its mappings" in notes(document)


@pytest.mark.parametrize("words, message", [
    ([1 << 22], "there is no such process"),
    (["server"], "'server' is not a process id"),
    ([], "name one process"),
])
def test_what_is_no_process_gets_one_line(words, message):
    result = heaptap("inspect", *words, status=2)
    assert message in result.stderr and result.stderr.count("\n") == 1 and not result.stdout
