"""Programs that were built with no thought of us: optimised, stripped, without frame pointers."""

import re
from pathlib import Path

import pytest

from harness import ROOT, record, run, tool

WORKLOADS = ROOT / "test/bench/workloads"
SMALL_SQL = (WORKLOADS / "index.sql").read_text().replace("300000", "10000")

# The loader runs constructors before the program's entry point, from its own.
ENTRY = re.compile(r"__libc_start_main|_dl_start_user|_dl_init|ld-linux")
OUR_SOURCES = re.compile(r"(^|/)(client|common)/")


def assert_whole_stacks_without_our_frames(profile):
    assert len(profile.samples) > 20
    for sample in profile.samples:
        assert any(map(ENTRY.match, sample.functions[-3:])), sample.functions
        for frame in sample.frames:
            assert "heaptap" not in frame.function and not OUR_SOURCES.search(frame.file), frame


def test_sqlite_stacks_reach_the_entry_point():
    command = [tool("sqlite3"), ":memory:"]
    profile = record(*command, interval=4096, options=["--seed", 1], stdin=SMALL_SQL)
    assert profile.stdout == run(*command, stdin=SMALL_SQL).stdout
    assert profile.total("sqlite3_step", "alloc_space") > 0
    assert_whole_stacks_without_our_frames(profile)


def test_python_stacks_reach_the_entry_point():
    command = [tool("/usr/bin/python3", "python3"), WORKLOADS / "objects.py", 1]
    profile = record(*command, interval=4096, options=["--seed", 1], env={"PYTHONMALLOC": "malloc"})
    assert profile.stdout == run(*command).stdout
    assert profile.total("_PyEval_EvalFrameDefault", "alloc_space") > 0
    assert_whole_stacks_without_our_frames(profile)


def test_compiler_stacks_reach_the_entry_point_in_every_child():
    profile = record(
        tool("g++"), "-c", WORKLOADS / "templates.cc", "-o", "templates.o",
        interval="64k", options=["--seed", 1, "--depth", 1024],
    )
    assert Path("templates.o").read_bytes().startswith(b"\x7fELF")
    assert max(len(sample.frames) for sample in profile.samples) > 50
    assert_whole_stacks_without_our_frames(profile)


def test_sqlite_allocates_what_valgrind_says():
    command = [tool("sqlite3"), ":memory:"]
    log = run(tool("valgrind"), "--undef-value-errors=no", *command, stdin=SMALL_SQL).stderr
    usage = re.search(r"heap usage: (\d+) allocs \d+ frees (\d+) bytes", log.replace(",", ""))

    profile = record(*command, stdin=SMALL_SQL)
    assert profile.total("libc.malloc@", "alloc_objects") == pytest.approx(int(usage[1]), rel=0.001)
    assert profile.total("libc.malloc@", "alloc_space") == pytest.approx(int(usage[2]), rel=0.001)
