"""No seccomp filter kills a program for a call of heaptap's, and the manual lists those calls."""

import platform
import re
from pathlib import Path

import pytest

from daemon import Puppet, start_daemon
from harness import HEAPTAP, ROOT, compile_program, heaptap, record, run, tool
from unharmed import live, record_unharmed

BLOCKS = 20000
SYSTEM_SERVICE = (ROOT / "test/data/system-service.txt").read_text().split()
FORMS = sorted(set(re.findall(r"CALL\((\w+)\),", (ROOT / "common/call_forms.c").read_text())))
WITHOUT_SHIM = ["env", "-u", "LD_PRELOAD"]


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """Commands by the way in which heaptap gets into them."""
    folder = tmp_path_factory.mktemp("sandboxes")
    plain = compile_program("sandboxed.c", "-lseccomp", output=folder / "plain")
    linked = compile_program("sandboxed.c", "-lseccomp", "-DWITH_LIBRARY", libheaptap=True,
                             output=folder / "linked")
    return {"shim": [plain], "library": [*WITHOUT_SHIM, linked]}


both_ways = pytest.mark.parametrize("way", ["shim", "library"])


@both_ways
@pytest.mark.parametrize("call", FORMS)
def test_a_program_that_can_do_without_a_call_can_still_forbid_it(programs, way, call):
    status = run(*programs["shim"], "forbid", call, status=None).returncode
    command = [*programs[way], "forbid", call]
    assert heaptap("exec", *command, status=None).returncode == status
    for transport in ("ring", "socket"):
        profile = record(*command, options=["--transport", transport], status=status)
        assert live(profile, "outside") == [100]


@both_ways
def test_a_service_under_systemds_filter_is_profiled_whole(programs, way):
    launcher = [*programs["shim"], "allow_and_run", len(SYSTEM_SERVICE), *SYSTEM_SERVICE]

    # The filter comes first, so that heaptap knows nothing of it.
    profile = record(*WITHOUT_SHIM, *launcher, HEAPTAP, "exec", *programs[way], "no_filter")
    assert live(profile, "inside", "in_child", "after_exec") == [BLOCKS, 300, 400]
    assert "seccomp filter" not in profile.stderr


@both_ways
@pytest.mark.parametrize("scenario", ["forbid_other_forms", "refused_by_the_kernel"])
def test_a_filter_that_takes_nothing_from_heaptap_costs_no_sample(programs, way, scenario):
    profile = record_unharmed(*programs[way], scenario)
    assert live(profile, "inside", "in_child", "after_exec") == [BLOCKS, 300, 400]
    assert "seccomp filter" not in profile.stderr


@both_ways
def test_the_report_says_what_a_filter_left_out(programs, way):
    profile = record_unharmed(*programs[way], "forbid", "connect")
    assert live(profile, "inside", "in_child", "after_exec") == [BLOCKS, 0, 0]
    assert "its seccomp filter forbids connect, so processes and programs" in profile.stderr
    assert re.search("warning: .*a child that it forked inside its sandbox", profile.stderr)


@both_ways
@pytest.mark.parametrize("scenario", [
    "through_a_handle", "stacked_where_nothing_can_be_probed", "limit_raised_again",
    "two_threads_at_once", "stopped_and_continued", "new_user_namespace_with_no_gettid"])
def test_a_filter_is_obeyed_however_it_comes_and_whatever_follows(programs, way, scenario):
    expected = run(*programs["shim"], scenario).stdout
    assert record(*programs[way], scenario).stdout == expected


@both_ways
def test_strict_mode_is_survived(programs, way):
    assert heaptap("exec", *programs[way], "strict").stdout == "done\n"
    assert record(*programs[way], "strict").stdout == "done\n"


@both_ways
def test_a_filter_may_reach_threads_that_are_taking_samples(programs, way):
    for _ in range(10):
        record(*programs[way], "forbid_in_all_threads", "prctl", "readlinkat", "mremap", "gettid")


@both_ways
@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64 can turn the counter off")
def test_the_cycle_counter_may_be_turned_off_through_syscall(programs, way):
    profile = record_unharmed(*programs[way], "counter_off_by_syscall")
    assert live(profile, "inside", "in_child") == [BLOCKS, 300]


@pytest.mark.parametrize("launcher", [[], WITHOUT_SHIM], ids=["shim", "library"])
def test_the_thread_of_the_callbacks_makes_way_for_a_new_user_namespace(programs, launcher):
    expected = run(*programs["shim"], "new_user_namespace").stdout
    for _ in range(10):
        profile = record(*launcher, programs["library"][-1], "new_user_namespace")
        assert profile.stdout == expected
        assert live(profile, "pool@inside") == [BLOCKS]


def test_a_running_process_that_cannot_join_is_refused_with_the_cause(programs):
    allowed = [call for call in SYSTEM_SERVICE if call != "socket"]
    start_daemon()
    puppet = Puppet(HEAPTAP, "exec", *programs["shim"], "allow_and_run", len(allowed), *allowed)
    refusal = heaptap("start", "-p", puppet.pid, status=2).stderr
    assert "its seccomp filter forbids the calls that joining a session takes" in refusal


def traced_calls(runner, *command):
    runner(tool("strace"), "-f", "-qq", "-o", "trace", *command, "no_filter")
    return set(re.findall(r"^\d+ +(\w+)\(", Path("trace").read_text(), re.MULTILINE))


def test_the_manual_lists_every_call_that_is_seen_and_no_other(programs):
    """After a change to common/call_forms.c, the failure shows the new list."""
    manual = (ROOT / "docs/sandboxes.md").read_text()
    listed = manual.split("## The client's system calls")[1].split("```")[1].split()
    assert listed == FORMS, " ".join(FORMS)
    assert set(listed) <= set(SYSTEM_SERVICE)

    own = traced_calls(run, *programs["shim"])
    seen = traced_calls(record, *programs["shim"]) | traced_calls(record, *programs["library"])
    assert {"connect", "mremap", "flock", "clone3"} <= seen - own <= set(listed)
