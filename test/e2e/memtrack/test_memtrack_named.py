"""Named allocation. The rules include the four cases that UCX's own memtrack gets wrong: a failed
realloc, a free of 0 bytes, a second init, and (in the dump's order) a peak of 3 GiB."""

import os
import re
import shutil
import signal
from pathlib import Path

import pytest

from harness import BUILD, ROOT, compile_program, record, run
from memtrack import LIBRARIES, Row, program_fixture, read_dump, scenarios

program = program_fixture("memtrack_named.c")

ABORTED = 128 + signal.SIGABRT
LIVE = {
    "mmap": 8192, "grown": 200, "aligned": 100, "calloc": 60, "malloc": 10, "strdup": 6,
    "strndup": 4,
}
TOTAL = sum(LIVE.values())
DUMP = {
    "TOTAL": Row(TOTAL, TOTAL, 7, 7),
    "small": Row(0, 6, 0, 1),
    **{name: Row(size, size, 1, 1) for name, size in LIVE.items()},
}


def run_with(program, status=0, **variables):
    env = {f"HEAPTAP_MEMTRACK_{name}": value for name, value in variables.items()}
    return run(program, "as_the_environment_says", env=env, status=status)


@pytest.mark.parametrize("scenario", scenarios("memtrack_named.c", "rule_"))
def test_rule(program, scenario):
    result = run(program, scenario)
    assert (result.stdout, result.stderr) == ("done\n", "")


def test_the_allocators_work_when_tracking_is_off(program):
    result = run_with(program)
    assert result.stdout.split()[1:] == ["0", "done"] and result.stderr == ""


@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_cleanup_dumps_every_allocators_blocks(program, stream):
    assert read_dump(getattr(run_with(program, DEST=stream), stream)) == DUMP


def test_a_files_name_takes_the_pid_and_the_host(program):
    pid = run_with(program, DEST="file:%h-%p-%s%").stdout.split()[0]
    assert read_dump(Path(f"{os.uname().nodename}-{pid}-%s%").read_text()) == DUMP


@pytest.mark.parametrize("path", ["missing/dump", "/dev/full"])
def test_a_dump_that_cannot_be_written_goes_to_standard_error(program, path):
    stderr = run_with(program, DEST=f"file:{path}").stderr
    assert stderr.startswith(f"heaptap: cannot write the dump to {path}: No ")
    assert read_dump(stderr) == DUMP


def test_the_dump_is_the_total_and_then_names_by_falling_peak(program):
    dump = read_dump(run(program, "large_and_odd_names").stdout)
    assert list(dump) == ["TOTAL", "5 GiB", "3 GiB", "freed", "two?lines %s"]
    assert dump["3 GiB"] == Row(3 << 30, 3 << 30, 1, 1)


@pytest.mark.parametrize("limit, size", [("8k", 8192), ("0.5 KiB", 512), ("8372B", 8372)])
def test_reaching_the_limit_dumps_and_aborts(program, limit, size):
    stderr = run_with(program, ABORTED, LIMIT=limit).stderr
    assert read_dump(stderr)["TOTAL"].size == TOTAL - LIVE["grown"]
    assert stderr.endswith(f"have reached the limit of {size} bytes\n")


def test_a_byte_below_the_limit_is_allowed(program):
    result = run_with(program, LIMIT=TOTAL + 1)
    assert result.stdout.split()[1:] == ["1", "done"] and result.stderr == ""


def test_options_come_before_the_environment(program):
    env = {"HEAPTAP_MEMTRACK_DEST": "stderr", "HEAPTAP_MEMTRACK_LIMIT": 1}
    result = run(program, "with_options", env=env, status=ABORTED)
    assert read_dump(result.stdout)["TOTAL"] == Row(1000, 1000, 2, 2)


@pytest.mark.parametrize(
    "name, value",
    [("DEST", "dump\n.txt"), ("DEST", "file:"), ("DEST", "file:" + "x" * 5000), ("LIMIT", "-1"),
     ("LIMIT", "0"), ("LIMIT", "k"), ("LIMIT", "1 kilo"), ("LIMIT", "99999999999T")],
    ids=lambda value: value[:12],
)
def test_a_bad_value_gets_one_line_and_is_ignored(program, name, value):
    result = run_with(program, **{name: value})
    [line] = result.stderr.splitlines()
    assert re.match(rf"heaptap: ignoring HEAPTAP_MEMTRACK_{name}: '.*' is not ", line)
    assert result.stdout.split()[1:] == ["0", "done"]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file to any group")
def test_a_setgid_program_ignores_the_environment():
    status = Path("/proc/self/status").read_text()
    if os.statvfs(".").f_flag & os.ST_NOSUID or "NoNewPrivs:\t1" in status:
        pytest.skip("setgid has no effect here")
    program = compile_program(
        "memtrack_named.c", f"-I{ROOT}/client/include", LIBRARIES / "libheaptap-memtrack.a",
        BUILD / "client/libheaptap.a",
    )
    shutil.chown(program, group=65534)
    program.chmod(0o2755)
    assert run_with(program, DEST="file:dump", LIMIT=1).stdout.split()[1:] == ["0", "done"]
    assert not Path("dump").exists()


def test_blocks_that_there_was_no_memory_to_record_are_counted(program):
    stdout = run(program, "out_of_memory").stdout
    missed = int(re.search(r"^incomplete: there was no room to record (\d+)", stdout, re.M)[1])
    assert read_dump(stdout)["TOTAL"].blocks + missed == 200000


def test_a_recording_has_names_as_tags_and_stacks_that_start_at_the_call(program):
    profile = record(program, "as_the_environment_says", env={"HEAPTAP_MEMTRACK_DEST": "none"})
    samples = [sample for sample in profile.samples if sample.labels["heap"] == "named"]
    assert {s.labels["tag"]: s.values["inuse_space"] for s in samples} == {**LIVE, "small": 0}
    assert {sample.functions[0] for sample in samples} == {"use_every_allocator", "map"}
