"""`record` when it is short of something, or is outlived: it works, or gives the true cause."""

import os
import re
import shutil
from pathlib import Path

import pytest

from daemon import HEAPTAPD, profile_from
from harness import BUILD, HEAPTAP, compile_program, heaptap, run, tool

OWN_FAILURE = 125
BLOCKS, SIZE = 200_000, 4096  # with no budget, their stacks take over 100 MiB
RECORD = [HEAPTAP, "record", "--seed", 1, "-o", "r.heaptap"]


def after(script):
    return ["bash", "-c", f'{script} && exec "$@"', "bash"]


def with_own_mounts(script):
    unshare = [tool("unshare"), "--map-root-user", "--mount", "--propagation=private"]
    if run(*unshare, "true", status=None).returncode != 0:
        pytest.skip("there are no user namespaces here")
    return [*unshare, *after(script)]


def in_mock_cgroup(files):
    writes = [f"printf '{text}\\n' >/sys/fs/cgroup/{name}" for name, text in files.items()]
    return with_own_mounts(" && ".join(
        ["mount -t tmpfs none /sys/fs/cgroup", "mkdir /sys/fs/cgroup/memory", *writes]))


def record_new_stacks(*recorder, size=SIZE):
    result = run(*recorder, "--", compile_program("new_stacks.c"), BLOCKS, size, status=7)
    assert result.stdout == "done\n"
    return result.stderr


def assert_coarsened(summary, reason):
    profile = profile_from("report", "r.heaptap")
    for text in (summary, heaptap("report", "r.heaptap").stdout):
        assert "sampling was coarsened" in text and reason in text
        assert "ended early" not in text
    # Even at 1,024 times the interval there are about 200 samples, with a deviation of 7%.
    assert profile.total("branch", "alloc_space") == pytest.approx(BLOCKS * SIZE, rel=0.3)


# Memory


def test_near_its_budget_it_coarsens_and_the_totals_stay_right():
    assert_coarsened(record_new_stacks(*RECORD, "--max-memory", "64M"), "budget of 64.0 MiB")


def test_at_its_budget_it_stops_profiling_and_the_command_runs_to_its_end():
    summary = record_new_stacks(*RECORD, "-i", 1, "--max-memory", "32M", size=1 << 16)
    assert "ended early because heaptap reached its memory budget of 32.0 MiB" in summary
    assert profile_from("report", "r.heaptap").total("branch", "alloc_objects") > 1000


@pytest.mark.parametrize("limit", ["-v", "-d"])
def test_the_default_budget_is_a_third_of_a_ulimit(limit):
    summary = record_new_stacks(*after(f"ulimit {limit} {180 << 10}"), *RECORD)
    assert_coarsened(summary, "budget of 60.0 MiB")


@pytest.mark.parametrize("line, name", [
    ("0::", "memory.max"), ("0::", "memory.high"), (":memory:", "memory/memory.limit_in_bytes"),
])
def test_the_default_budget_is_a_quarter_of_the_cgroups_limit(line, name):
    if line not in Path("/proc/self/cgroup").read_text():
        pytest.skip("this version of cgroups is not in use")
    summary = record_new_stacks(*in_mock_cgroup({name: 256 << 20}), *RECORD)
    assert_coarsened(summary, "budget of 64.0 MiB")


@pytest.mark.parametrize("cache", [0, 8 << 30])
def test_it_coarsens_when_its_cgroup_is_nearly_full_of_anything_but_cache(cache):
    if "0::" not in Path("/proc/self/cgroup").read_text():
        pytest.skip("this version of cgroups is not in use")
    cgroup = in_mock_cgroup({"memory.max": 8 << 30, "memory.current": (8 << 30) - (50 << 20),
                             "memory.stat": f"anon 1\\ninactive_file {cache}"})
    summary = record_new_stacks(*cgroup, *RECORD)
    if cache:
        assert "coarsened" not in summary
    else:
        assert_coarsened(summary, "had little memory left")


# Starvation


def assert_works_or_blames(launcher, cause):
    result = run(*launcher, *RECORD, "-i", 1, "--", compile_program("one_block.c"), status=None)
    warnings = re.findall("warning: .*", result.stderr)
    if result.returncode == 0 and all("leaks are unknown" in each for each in warnings):
        assert len(profile_from("report", "r.heaptap").samples) == 1, result.stderr
        assert all(cause in each for each in warnings)
    else:
        assert cause in result.stderr
        assert result.returncode == OWN_FAILURE or "ended early" in result.stderr
    assert "did not load" not in result.stderr


@pytest.mark.parametrize("count", range(4, 28))
def test_too_few_descriptors(count):
    assert_works_or_blames(after(f"ulimit -n {count}"), "ulimit -n")


@pytest.mark.parametrize("limit, kibibytes", [
    ("-f", 0), ("-f", 1), ("-f", 60), ("-f", 200), ("-v", 14000), ("-v", 20000), ("-v", 30000),
    ("-v", 80000), ("-d", 4000), ("-d", 10000), ("-d", 60000),
])
def test_too_little_room(limit, kibibytes):
    cause = "memory" if limit != "-f" else "ulimit -f"
    assert_works_or_blames(after(f"ulimit {limit} {kibibytes}"), cause)


@pytest.mark.skipif(os.geteuid() != 0, reason="it takes a user with no other process")
@pytest.mark.parametrize("count, status", [(1, OWN_FAILURE), (2, OWN_FAILURE), (4, 0)])
def test_too_few_processes(count, status):
    tree = Path(os.environ["HEAPTAP_SOCKET"]).parent
    tree.chmod(0o777)
    for part in ("daemon/heaptap", "daemon/signal-witness", "client/libheaptap-malloc.so"):
        (tree / part).parent.mkdir(exist_ok=True)
        shutil.copy(BUILD / part, tree / part)
    user = 3_000_000 + os.getpid()
    result = run(tool("setpriv"), f"--reuid={user}", f"--regid={user}", "--clear-groups",
                 *after(f"cd {tree} && ulimit -u {count}"), tree / "daemon/heaptap", "record",
                 "--", "sleep", 0.2, status=status)
    assert ("ulimit -u" in result.stderr) == (status != 0)


def test_the_command_keeps_its_own_limit_on_descriptors():
    assert run(*after("ulimit -Sn 8"), *RECORD, "--", "sh", "-c", "ulimit -n").stdout == "8\n"


def test_the_daemon_says_when_it_has_too_few_descriptors():
    assert "Too many open files" in run(*after("ulimit -n 8"), HEAPTAPD, status=1).stderr


def test_a_process_that_found_its_runtime_folder_full_can_be_profiled_by_pid():
    script = (f"mkfifo ready; {HEAPTAP} exec sh -c 'echo >ready; while :; do x=$(:); done' "
              ">&- 2>&- & "
              f"read line <ready; {HEAPTAP} record -i 1 -d 0.5s --no-children -p $!")
    full = with_own_mounts("mount -t tmpfs -o size=4k none /dev/shm && echo >/dev/shm/filler")
    result = run(*full, "sh", "-c", script, env={"HEAPTAP_SOCKET": "/dev/shm/socket"})
    assert "attaching to" in result.stderr and "libc.malloc" in result.stderr


def test_a_recording_that_a_full_disk_cut_short_does_not_blame_the_program():
    small = with_own_mounts("mkdir small && mount -t tmpfs -o size=4k none small")
    script = (f"{HEAPTAP} record -i 1 -o small/r.heaptap -- {compile_program('new_stacks.c')} "
              f"10000 1; echo status $?; {HEAPTAP} report small/r.heaptap")
    result = run(*small, "sh", "-c", script)
    assert "No space left" in result.stderr and f"status {OWN_FAILURE}" in result.stdout
    assert "no process loaded" not in result.stdout
    assert "disk full" in result.stdout or "so far" in result.stdout


# Survivors


@pytest.mark.parametrize("how", ["fork", "spawn", "quiet"])
def test_a_child_that_outlives_the_command_is_named_whenever_it_connects(how):
    program = compile_program("detach.c")
    for _ in range(10):
        result = run(*RECORD, "--", program, how)
        child = int(result.stdout)
        for text in (result.stderr, heaptap("report", "r.heaptap").stdout):
            assert re.search(rf"still running .*: {child} \(detach\);.*--wait-all", text)
            assert "could not reach" not in text


def test_a_child_that_was_not_to_be_profiled_is_no_survivor():
    result = run(*RECORD, "--no-children", "--", compile_program("detach.c"), "fork")
    assert "still running" not in result.stderr
