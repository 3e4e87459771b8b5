"""From start-up to any end, in any child and any confinement, a program is unharmed."""

import os
import re
import platform
import signal
from pathlib import Path

import pytest

from harness import TRANSPORTS, compile_program, heaptap, record, run, tool
from unharmed import live, lost_samples, pids, record_unharmed

WAYS_TO_COPY = ["fork", "_Fork", "clone"]
MISSING_CHILD = "a child that it forked could not reach the daemon"
NO_DESCRIPTOR = "the process could not join: it had no descriptor"
NO_MEMORY = "profiling stopped early: the process could not get memory"
CLOSED_SOCKET = "the program closed our socket"

on_both_transports = pytest.mark.parametrize("transport", TRANSPORTS)
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can do this")


@pytest.fixture(scope="module")
def children(tmp_path_factory):
    return compile_program("life_children.c", output=tmp_path_factory.mktemp("life") / "children")


@pytest.fixture(scope="module")
def limits(tmp_path_factory):
    return compile_program("life_limits.c", output=tmp_path_factory.mktemp("life") / "limits")


# Start-up


@pytest.fixture
def start_up():
    for name in ("linked", "plugin"):
        compile_program(
            "life_start.c", "-shared", "-fPIC", f'-DLIBRARY="{name}"', output=f"{name}.so"
        )
    return compile_program("life_start.c", "-Wl,--no-as-needed", Path("linked.so").resolve(), "-lm")


def test_arguments_environment_errno_dlerror_and_floating_point_are_untouched(start_up):
    names = f"{start_up} or life_start"
    given = f"2 arguments, the last word; called {names}; COLOUR=red; environ is given"
    command, env = [start_up, "word"], {"COLOUR": "red"}

    exact = record_unharmed(*command, env=env)
    assert exact.stdout.splitlines() == [
        f"linked: {given}",
        "errno 0, dlerror none, flags 0, single-threaded 1",
        f"main: {given}",
        f"plugin: {given}",
        "errno kept 1, flags 0, rounding kept 1",
        "dlerror kept 1",
    ]
    assert live(exact, "in_preinit", "churn") == [1000, 0]
    assert exact.total("churn", "alloc_space") == 2 * 3 * sum(range(1001))

    sampled = record(*command, env=env, interval=512, options=["--transport", "socket"])
    assert sampled.stdout == exact.stdout
    assert heaptap("exec", *command, env=env).stdout == exact.stdout


# Children


@on_both_transports
@pytest.mark.parametrize("way", WAYS_TO_COPY)
@pytest.mark.parametrize("scenario", ["copy", "copy_twice"])
def test_a_copied_process_has_a_profile_of_its_own(children, scenario, way, transport):
    profile = record_unharmed(children, scenario, way, transport=transport)
    assert live(profile, "before", "after", "in_child") == [1000, 200, 30]
    assert len(pids(profile, "before", "after")) == 1
    assert len(pids(profile, "before", "in_child")) == 2


@pytest.mark.parametrize("way", WAYS_TO_COPY)
def test_a_copied_process_is_sampled_without_bias(children, way):
    profile = record_unharmed(children, "busy_child", way, interval=1024, options=["--seed", 1])
    # About 2,900 samples, so 10% is over five standard deviations.
    assert profile.total("in_child", "alloc_space") == pytest.approx(100_000 * 30, rel=0.1)
    assert live(profile, "in_child") == [0]


@pytest.mark.parametrize("way", WAYS_TO_COPY)
def test_an_idle_shim_makes_no_system_call_in_a_sandboxed_child(children, way):
    if run(children, "strict_sandbox", way, status=None).returncode != 0:
        pytest.skip("strict seccomp is refused here, as it is under another filter")
    assert heaptap("exec", children, "strict_sandbox", way).stdout == "done\n"


@on_both_transports
def test_fork_handlers_may_allocate(children, transport):
    profile = record_unharmed(children, "fork_handlers", transport=transport)
    assert live(profile, "before", "after", "in_child") == [1000, 200, 30]
    assert len(pids(profile, "before", "in_child")) == 2


@on_both_transports
@pytest.mark.parametrize("way", ["vfork", "posix_spawn", "system"])
def test_a_spawned_program_and_its_parent_are_both_profiled(children, way, transport):
    profile = record_unharmed(children, "spawn", way, transport=transport)
    assert live(profile, "before", "after", "in_new_image") == [1000, 200, 4]
    assert len(pids(profile, "before", "after", "in_new_image")) == 2


@on_both_transports
def test_a_block_from_a_vfork_child_belongs_to_the_parent(children, transport):
    profile = record_unharmed(children, "allocate_in_vfork", transport=transport)
    assert live(profile, "before", "after", "in_child") == [1000, 200, 30]
    assert len(pids(profile)) == 1


@on_both_transports
def test_profiling_goes_on_after_a_failed_exec(children, transport):
    profile = record_unharmed(children, "failed_execs", transport=transport)
    assert live(profile, "before", "after") == [0, 200]


@on_both_transports
@pytest.mark.parametrize("thread", ["main", "another"])
def test_both_images_are_profiled_across_an_exec(children, thread, transport):
    profile = record_unharmed(children, "exec_in_place", thread, transport=transport)
    assert live(profile, "before", "in_new_image") == [1000, 4]
    assert len(pids(profile)) == 1


@on_both_transports
def test_a_double_forked_daemon_is_followed(children, transport):
    profile = record_unharmed(children, "daemonize", transport=transport, options=["--wait-all"])
    assert live(profile, "before", "in_child") == [1000, 30]


# Endings


@on_both_transports
@pytest.mark.parametrize("way, status", [
    ("_exit", 3),
    ("quick_exit", 4),
    ("abort", 128 + signal.SIGABRT),
    ("null", 128 + signal.SIGSEGV),
    ("overflow", 128 + signal.SIGSEGV),
])
def test_an_abrupt_end_loses_nothing(children, way, status, transport):
    profile = record_unharmed(children, "end", way, transport=transport, status=status)
    assert live(profile, "before", "after") == [1000, 0]
    assert profile.total("after", "alloc_space") == 200


# Descriptors


def test_the_ring_outlasts_the_closing_of_every_descriptor(limits):
    profile = record_unharmed(limits, "close_all")
    assert live(profile, "before", "after", "in_child") == [1000, 200, 30]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86 can turn it off")
def test_a_process_that_turns_off_the_cycle_counter_is_profiled_with_its_child(limits):
    profile = record_unharmed(limits, "no_cycle_counter")
    assert live(profile, "before", "small", "after", "in_child") == [1000, 0, 200, 30]


def test_the_ring_outlasts_dup2_over_every_descriptor(limits):
    profile = record_unharmed(limits, "replace_all")
    assert live(profile, "before", "after", "in_child") == [1000, 200, 0]
    assert MISSING_CHILD in profile.stderr


@pytest.mark.parametrize("scenario", ["close_all", "replace_all"])
def test_a_profile_says_that_its_socket_was_taken(limits, scenario):
    profile = record_unharmed(limits, scenario, transport="socket")
    assert live(profile, "before", "after") == [1000, 0]
    assert CLOSED_SOCKET in profile.stderr


@pytest.mark.parametrize("transport, kept", [("ring", 0), ("socket", 1)])
def test_only_the_socket_takes_one_of_few_descriptors(limits, transport, kept):
    command = [tool("prlimit"), "--nofile=8", limits, "count_descriptors"]
    profile = record(*command, options=["--transport", transport])
    assert int(profile.stdout.split()[0]) == int(run(*command).stdout.split()[0]) - kept
    assert live(profile, "before", "after") == [1000, 200]


# Confinement


@on_both_transports
@pytest.mark.parametrize("scenario", [
    "change_folder", "forbid_files", pytest.param("drop_privileges", marks=as_root),
])
def test_a_process_that_confines_itself_is_profiled_with_its_child(limits, scenario, transport):
    profile = record_unharmed(limits, scenario, transport=transport)
    assert live(profile, "before", "after", "in_child") == [1000, 200, 30]


@on_both_transports
@pytest.mark.parametrize("scenario", ["user_namespace", "pid_and_network_namespaces"])
def test_a_process_can_enter_namespaces(limits, scenario, transport):
    if run(limits, scenario, status=None).returncode != 0:
        pytest.skip("user namespaces are refused here")
    profile = record_unharmed(limits, scenario, transport=transport)
    assert live(profile, "before", "after", "in_child") == [1000, 200, 30]


@as_root
@on_both_transports
def test_profiling_goes_on_after_chroot_and_says_that_a_child_is_missing(limits, transport):
    profile = record_unharmed(limits, "change_root", transport=transport)
    assert live(profile, "before", "after", "in_child") == [1000, 200, 0]
    assert MISSING_CHILD in profile.stderr


@on_both_transports
@pytest.mark.parametrize("limit", ["--fsize=0", "--nofile=6", f"--as={64 << 20}", "--stack=65536"])
def test_a_program_that_starts_under_a_low_limit_is_profiled(limits, limit, transport):
    profile = record_unharmed(tool("prlimit"), limit, limits, "unrestricted", transport=transport)
    assert live(profile, "before", "after", "in_child") == [1000, 200, 30]


@pytest.mark.parametrize("limit, warning", [
    ("--nofile=4", NO_DESCRIPTOR),
    ("--nofile=5", NO_DESCRIPTOR),
    (f"--as={6 << 20}", NO_MEMORY),
    (f"--as={12 << 20}", NO_MEMORY),
], ids=["4-files", "5-files", "6-MiB", "12-MiB"])
def test_under_a_tighter_limit_a_profile_is_whole_or_says_that_it_is_not(limits, limit, warning):
    profile = record_unharmed(tool("prlimit"), limit, limits, "unrestricted")
    is_whole = live(profile, "before", "after", "in_child") == [1000, 200, 30]
    is_cut = "stacks are cut short" in profile.stderr and "warning" not in profile.stderr
    assert is_whole or is_cut or re.search(f"warning: limits .*: {warning}", profile.stderr)


@on_both_transports
def test_samples_that_find_no_memory_are_counted_as_lost(limits, transport):
    profile = record_unharmed(limits, "forbid_mappings", transport=transport)
    assert live(profile, "before", "small") == [1000, 0]
    assert lost_samples(profile) > 0
    assert profile.total("small", "alloc_objects") + lost_samples(profile) == 100_000
