"""Stopping a process and copying it, for a search for leaks."""

import contextlib
import itertools
import os
import shutil
import signal
import sys
import time
from pathlib import Path

import pytest

from confinement import ALICE, as_user, needs_root, needs_x86, require, require_reading_filters
from daemon import read_line
from harness import BUILD, ROOT, compile_program, finish, run, start, tool, wait_until

pytestmark = needs_x86

TOOL = BUILD / "test/e2e/freeze_tool"
PAGE = 4096
IN_GENERAL_REGISTER, IN_VECTOR_REGISTER = 0xFEED000000000001, 0xFEED000000000002
PTRACE, PWRITE, KILL = 101, 18, 62
CALLS = {"sleep": {230, 219}, "epoll": {232}, "ppoll": {271}, "read": {0}, "write": {1},
         "aio": {0}, "exec": {0}}


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("freeze")
    for name in "freeze_target", "kill_at":
        compile_program(f"{name}.c", output=f"{folder}/{name}")
    return folder


def children(pid):
    return [int(word) for path in Path(f"/proc/{pid}/task").glob("*/children")
            for word in read(path).split()]


def read(path):
    try:
        return Path(path).read_text()
    except (FileNotFoundError, ProcessLookupError):
        return ""


def state(pid):
    return read(f"/proc/{pid}/stat").rpartition(") ")[2][:1]


class Target:
    """A running freeze_target.c."""

    def __init__(self, programs, *roles, launcher=(), is_forked=False):
        self.roles = roles
        self.process = start(*launcher, programs / "freeze_target", *roles)
        self.counter, *self.mappings = map(int, self.process.stdout.readline().split())
        self.pid = children(self.process.pid)[0] if is_forked else self.process.pid
        self.await_roles()

    def threads(self):
        return [int(name) for name in os.listdir(f"/proc/{self.pid}/task")]

    def count(self):
        # The first thread may have exited, and one after those with roles may be about to.
        with open(f"/proc/{self.threads()[:len(self.roles)][-1]}/mem", "rb") as memory:
            return int.from_bytes(os.pread(memory.fileno(), 8, self.counter), "little")

    def await_roles(self):
        def is_so(condition):
            assert self.process.poll() is None, self.process.stderr.read()
            return condition

        for thread, role in zip(self.threads(), self.roles):
            if role in CALLS:
                calls = tuple(f"{number} " for number in CALLS[role])
                wait_until(lambda: is_so(read(f"/proc/{thread}/syscall").startswith(calls)))
            elif role == "exit":
                wait_until(lambda: state(thread) == "Z")
        if "spin" in self.roles and "threads" not in self.roles:
            before = self.count()
            wait_until(lambda: is_so(True) and self.count() > before + 1)

    def assert_unharmed(self):
        self.await_roles()
        wait_until(lambda: not children(self.pid) and (
            "threads" in self.roles or len(self.threads()) == len(self.roles)))
        os.kill(self.pid, signal.SIGUSR1)
        result = finish(self.process)
        assert (result.returncode, result.stderr) == (0, "")


def values(output, key):
    return [tuple(map(int, line.split()[1:])) for line in output.splitlines()
            if line.split()[0] == key]


def hold(target):
    """Starts the tool, and returns it and the holder once it is examining that."""
    freezer = start(TOOL, "-w", "-r", target.counter, target.pid)
    line = next(line for line in freezer.stdout if line.startswith("holder"))
    return freezer, int(line.split()[1])


def test_each_thread_shows_its_registers_and_its_stack(programs):
    target = Target(programs, "epoll", "spin", "sleep")
    output = run(TOOL, target.pid).stdout

    threads = {thread: rest for thread, *rest in values(output, "thread")}
    assert len(threads) == 3 and set(threads) <= set(target.threads())
    assert {(IN_GENERAL_REGISTER,), (IN_VECTOR_REGISTER,)} == set(values(output, "register"))
    target.await_roles()
    stack_pointer, _ = threads.pop(target.pid)
    assert stack_pointer == int(read(f"/proc/{target.pid}/syscall").split()[-2], 16)
    for stack_pointer, thread_pointer in threads.values():
        assert 0 < thread_pointer - stack_pointer < 4 * PAGE  # glibc puts it above the stack
    target.assert_unharmed()


def test_an_exiting_thread_is_left_running_and_no_copy_is_made(programs):
    target = Target(programs, "read", "spin", "epoll")
    output = run(TOOL, "-x", target.pid, target.pid).stdout

    assert {each[0] for each in values(output, "thread")} == set(target.threads()) - {target.pid}
    assert values(output, "holder") == [(target.pid,)] and not values(output, "saved")
    target.assert_unharmed()


def test_a_lone_exiting_thread_is_not_traced(programs):
    target = Target(programs, "read")
    assert values(run(TOOL, "-x", target.pid, target.pid).stdout, "pause") == [(0,)]


def test_the_copy_holds_still_while_the_process_runs_on(programs):
    target = Target(programs, "spin")
    before = target.count()
    freezer, copy = hold(target)
    after = target.count()
    target.await_roles()

    assert children(target.pid) == [copy] and state(copy) == "t"
    assert read(f"/proc/{copy}/oom_score_adj") == "1000\n"
    if tuple(map(int, os.uname().release.split(".")[:2])) >= (5, 9):
        assert os.listdir(f"/proc/{copy}/fd") == []
    assert len(values(run(TOOL, target.pid).stdout, "thread")) == 1  # not the copy's parent
    [(count,)] = values(finish(freezer).stdout, "word")
    assert before <= count <= after
    target.assert_unharmed()


def test_what_a_copy_lacks_or_shares_is_saved(programs):
    target = Target(programs, "read")
    lacking, wiped, shared = target.mappings
    output = run(TOOL, "-i", wiped + 2 * PAGE, target.pid).stdout

    runs = [(lacking, 1, 2), (lacking, 5, 1), (wiped, 1, 1), (wiped, 5, 1), (shared, 1, 2),
            (shared, 5, 1)]
    expected = [(base + page * PAGE, count * PAGE, base + page * PAGE)
                for base, page, count in runs]
    expected += [(base + 7 * PAGE, PAGE, 7) for base in (lacking, wiped)]
    assert [each for each in values(output, "saved")
            if any(0 <= each[0] - base < 8 * PAGE for base in target.mappings)] == sorted(expected)


@pytest.mark.parametrize("roles", [
    ["spin"], ["sleep"], ["epoll"], ["ppoll"], ["read"], ["signals"], ["exit", "epoll"],
    ["transfers"], ["sleep", "threads", "threads", "signals"], ["sleep"] * 300,
], ids=lambda roles: "-".join(roles[:4]))
def test_a_program_notices_nothing(programs, roles):
    target = Target(programs, *roles)
    output = run(TOOL, "-n", 8, target.pid).stdout
    assert len(values(output, "thread")) >= 8 * (len(roles) - roles.count("exit"))
    target.assert_unharmed()


@pytest.mark.parametrize("role", ["spin", "sleep", "ppoll"])
def test_a_program_survives_our_death_at_every_step(programs, role):
    for step in itertools.count(1):
        target = Target(programs, role)
        output = run(programs / "kill_at", "freeze_tool", f"{step}:{PTRACE},{PWRITE},{KILL}",
                     TOOL, target.pid).stdout
        target.assert_unharmed()
        if "it survived" in output:
            break
    assert step > 25 and values(output, "pause")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGTSTP], ids=lambda each: each.name)
def test_a_signal_to_us_waits_until_the_process_runs_again(programs, number):
    target = Target(programs, "spin")
    # SIGTSTP stops only a process whose parent is in another group of its session.
    freezer = start(sys.executable, "-c", "import subprocess, sys;"
                    "subprocess.run(sys.argv[1:], preexec_fn=__import__('os').setpgrp)",
                    TOOL, "-s", int(number), target.pid)
    assert read_line(freezer.stdout) == "signalled"
    target.await_roles()
    for pid in children(freezer.pid):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    target.assert_unharmed()


def test_a_wait_goes_on_for_the_time_that_it_had_left(programs):
    if "se.exec_start" not in read("/proc/self/sched"):
        pytest.skip("the kernel does not say when a thread last ran")

    def milliseconds_left():
        target.await_roles()
        return int(read(f"/proc/{target.pid}/syscall").split()[4], 16)

    begun = time.monotonic()
    target = Target(programs, "epoll")
    left = [milliseconds_left()]
    for _ in range(2):
        run(TOOL, target.pid)
        left.append(milliseconds_left())
    assert 3_600_000 == left[0] > left[1] > left[2] > left[0] - (time.monotonic() - begun) * 1000
    target.assert_unharmed()


def test_the_other_threads_run_on_while_one_is_held_up_in_the_kernel(programs):
    target = Target(programs, "spin", "vfork", launcher=["env", "EXPECTS_CHILDREN=1"])
    late = target.threads()[1]
    wait_until(lambda: state(late) == "D")
    freezer = start(TOOL, target.pid)
    wait_until(lambda: "TracerPid:\t0" not in read(f"/proc/{late}/status"))
    wait_until(lambda: "TracerPid:\t0" in read(f"/proc/{target.pid}/status"))
    target.await_roles()

    print(file=target.process.stdin, flush=True)
    assert len(values(finish(freezer).stdout, "thread")) == 2
    target.assert_unharmed()


def test_an_exec_while_the_copy_is_examined_leaves_no_zombie(programs):
    target = Target(programs, "exec", launcher=["env", "EXPECTS_CHILDREN=1"])
    freezer, _ = hold(target)
    print(file=target.process.stdin, flush=True)
    target.process.stdout.readline()
    target.await_roles()

    assert finish(freezer).returncode == 0
    assert not children(target.pid)
    target.assert_unharmed()


def test_a_stopped_process_is_read_in_place_and_stays_stopped(programs):
    target = Target(programs, "sleep", "spin")
    os.kill(target.pid, signal.SIGSTOP)
    wait_until(lambda: all(state(thread) == "T" for thread in target.threads()))

    assert values(run(TOOL, target.pid).stdout, "holder") == [(target.pid,)]
    wait_until(lambda: all(state(thread) == "T" for thread in target.threads()))
    os.kill(target.pid, signal.SIGCONT)
    target.assert_unharmed()


def test_a_process_can_exit_while_its_copy_is_examined(programs):
    target = Target(programs, "read", "sleep")
    freezer, _ = hold(target)
    os.kill(target.pid, signal.SIGTERM)
    assert target.process.wait() == -signal.SIGTERM
    assert values(finish(freezer).stdout, "word") == [(0,)]


def test_a_killed_copy_is_a_failure(programs):
    target = Target(programs, "read")
    freezer, copy = hold(target)
    os.kill(copy, signal.SIGKILL)
    target.assert_unharmed()
    result = finish(freezer)
    assert result.returncode == 1 and "its copy was killed" in result.stderr


def test_the_first_process_of_a_namespace_is_left_no_zombie(programs):
    launcher = [tool("unshare"), "--pid", "--fork"]
    require("making a pid namespace", *launcher, "true")
    target = Target(programs, "epoll", launcher=launcher, is_forked=True)
    freezer, copy = hold(target)
    assert children(target.pid) == [copy]
    freezer.kill()
    target.assert_unharmed()


def assert_refused(target, cause, freezer=(TOOL,)):
    assert cause in run(*freezer, target.pid, status=1).stderr
    target.assert_unharmed()


def test_a_blocked_transfer_is_not_cut_short(programs):
    assert_refused(Target(programs, "sleep", "write"), "could cut short the transfer")


def test_a_process_with_asynchronous_io_is_refused(programs):
    if not Path("/proc/sys/fs/aio-nr").exists():
        pytest.skip("the kernel has no asynchronous I/O")
    assert_refused(Target(programs, "aio"), "asynchronous I/O")


def test_a_traced_process_is_refused(programs):
    target = Target(programs, "read", "sleep")
    first = start(TOOL, "-w", "-x", target.pid, target.pid)
    first.stdout.readline()
    assert "a debugger or tracer" in run(TOOL, target.pid, status=1).stderr
    finish(first)
    target.assert_unharmed()


def test_only_calls_that_a_filter_allows_are_made(programs):
    require_reading_filters()
    confine = compile_program("confine.c", f"-I{ROOT}", BUILD / "daemon/libdaemon.a", "-lseccomp")
    assert_refused(Target(programs, "read", launcher=[confine, "forbid=clone", "--"]),
                   "its seccomp filter forbids clone")

    target = Target(programs, "sleep",
                    launcher=[confine, "forbid=close_range,restart_syscall", "--"])
    run(TOOL, target.pid)
    assert_refused(target, "its seccomp filter may kill it for a fork, and cannot be read",
                   freezer=[confine, "forbid=reboot", "--", TOOL])


@needs_root
def test_a_failed_fork_leaves_the_program_as_it_was(programs):
    shutil.copy(programs / "freeze_target", ".")
    Path.cwd().chmod(0o755)
    launcher = [*as_user(ALICE), tool("prlimit"), "--nproc=1", "env", "PATH=."]
    assert_refused(Target(Path(), "sleep", launcher=launcher), "it cannot fork a copy")


@pytest.mark.parametrize("limit, usage, cause", [
    ("memory.max", "memory.current", "is free on the machine or in its cgroup"),
    ("pids.max", "pids.current", "raise pids.max"),
])
def test_a_copy_needs_room(programs, limit, usage, cause):
    if "0::" not in read("/proc/self/cgroup"):
        pytest.skip("there is no cgroup of version 2")
    Path("cgroup").mkdir()
    Path("cgroup", limit).write_text("4096\n")
    Path("cgroup", usage).write_text("4095\n")
    staged = [tool("unshare"), "--mount", "sh", "-c", 'mount --bind cgroup /sys/fs/cgroup && "$@"',
              "sh"]
    require("staging a cgroup", *staged, "true")
    assert_refused(Target(programs, "read"), cause, freezer=[*staged, TOOL])
