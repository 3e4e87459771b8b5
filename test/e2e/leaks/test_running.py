"""The search for leaks in a running process: `dump --leaks` and `record -p PID --leaks`."""

import os
import signal
from pathlib import Path

import pytest

from confinement import needs_x86
from daemon import process_status, read_line, read_until, start_daemon, start_session
from harness import BUILD, HEAPTAP, compile_program, finish, heaptap, missing, start, wait_until
from searches import read_search

pytestmark = needs_x86

PLANTED = {"lose_blocks": 100 * 1000}
PRELOADED, ATTACHED = [HEAPTAP, "exec"], []


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("running")
    for name in "moving", "hiding":
        compile_program(f"{name}.c", output=f"{folder}/{name}")
    return folder


def launch(*command):
    process = start(*command)
    assert read_line(process.stdout) == "ready"
    return process


def send_line(process):
    print(file=process.stdin, flush=True)


def let_allocate(process):
    send_line(process)
    assert read_line(process.stdout) in ("moving", "hidden")


def search(session):
    heaptap("dump", session.id, "--leaks", "-o", "now.heaptap")
    return read_search(HEAPTAP, "now.heaptap")


def assert_finds_planted(found, interval=1):
    """At 4 KiB about 22 of the 100 blocks are samples, give or take 4."""
    assert found.unknown is None and list(found.leaked) == ["lose_blocks"]
    assert found.leaked == pytest.approx(PLANTED, rel=0 if interval == 1 else 0.8)


@pytest.mark.parametrize("launcher", [PRELOADED, ATTACHED], ids=["preloaded", "attached"])
@pytest.mark.parametrize("interval", [1, 4096])
def test_dump_finds_only_the_planted_leak_among_moving_pointers(programs, launcher, interval):
    start_daemon()
    process = launch(*launcher, programs / "moving")
    session = start_session("-p", process.pid, interval=interval)
    let_allocate(process)

    for _ in range(2):
        assert_finds_planted(search(session), interval)
    assert finish(process).returncode == 0


@pytest.mark.parametrize("launcher, interval", [(PRELOADED, 4096), (ATTACHED, 1)],
                         ids=["preloaded", "attached"])
def test_record_searches_when_it_is_told_to_end(programs, launcher, interval):
    process = launch(*launcher, programs / "moving", "tables", "registers")
    command = start(HEAPTAP, "record", "-p", process.pid, "--leaks", "-i", interval, "--seed", 1,
                    "-o", "run.heaptap")
    read_until(command.stderr, "Ctrl-C ends it")
    let_allocate(process)
    command.send_signal(signal.SIGINT)

    assert "lose_blocks" in finish(command).stderr
    assert_finds_planted(read_search(HEAPTAP, "run.heaptap"), interval)
    assert finish(process).returncode == 0


def hide(programs, place):
    start_daemon()
    process = launch(*PRELOADED, programs / "hiding", place)
    session = start_session("-p", process.pid)
    let_allocate(process)
    return process, session


@pytest.mark.parametrize("place", ["crowded_epoll", "pipe", "stream", "epoll_after_main"])
def test_a_pointer_that_only_the_kernel_has_is_a_root(programs, place):
    process, session = hide(programs, place)
    if place == "epoll_after_main":
        wait_until(lambda: not os.listdir(f"/proc/{process.pid}/fd"))

    for _ in range(2):  # the first has taken nothing away
        assert_finds_planted(search(session))


def test_messages_that_cannot_be_seen_make_the_answer_unknown(programs):
    found = search(hide(programs, "datagrams")[1])
    assert not found.leaked and "messages to itself" in found.unknown


def test_two_long_lists_that_jump_about_one_heap_are_told_apart(programs):
    found = search(hide(programs, "lists")[1])
    assert (found.leaked, found.unknown) == (PLANTED | {"lose_link": 5000 * 40}, None)


def test_a_pointer_in_generated_code_is_a_root_at_any_offset(programs):
    assert_finds_planted(search(hide(programs, "code")[1]))


def test_a_block_in_the_middle_of_realloc_holds_what_it_points_to(programs):
    assert "hide_block" not in search(hide(programs, "header")[1]).leaked


def test_a_stale_header_does_not_end_the_walk(programs):
    assert_finds_planted(search(hide(programs, "stale_top")[1]))


def start_held_up_search(process, session):
    """It has listed the blocks, and waits until the process is sent a line."""
    wait_until(lambda: any(path.read_text().startswith("1 ")
                           for path in Path(f"/proc/{process.pid}/task").glob("*/syscall")))
    command = start(HEAPTAP, "dump", session.id, "--leaks", "-o", "now.heaptap")
    wait_until(lambda: len(os.listdir(f"/proc/{command.pid}/task")) > 1)  # the tracer
    return command


def search_with_late_change(programs, place):
    process, session = hide(programs, place)
    command = start_held_up_search(process, session)
    send_line(process)
    assert finish(command).returncode == 0
    return read_search(HEAPTAP, "now.heaptap")


@pytest.mark.parametrize("place", ["late_growth", "late_epoll"])
def test_what_changes_between_the_list_and_the_stop_is_seen(programs, place):
    assert_finds_planted(search_with_late_change(programs, place))


def test_a_late_epoll_set_that_was_not_read_makes_the_answer_unknown(programs):
    found = search_with_late_change(programs, "late_epoll_among_many")
    assert not found.leaked and "it had just opened descriptor" in found.unknown


def test_a_list_from_before_an_exec_judges_nothing_after_it(programs):
    found = search_with_late_change(programs, "late_exec")
    assert not found or (not found.leaked and "called exec" in found.unknown)


def launch_on(library, program, *arguments):
    """The session is there first, and so sees every block."""
    session = start_session("-n", program.name)
    process = launch("env", f"LD_PRELOAD={library}", *PRELOADED, program, *arguments)
    if library not in Path(f"/proc/{process.pid}/maps").read_text():
        missing(library)
    let_allocate(process)
    return process, session


@pytest.mark.parametrize("library", ["libjemalloc.so.2", "libtcmalloc_minimal.so.4"])
def test_another_allocator_is_searched_if_every_block_was_seen(programs, library):
    start_daemon()
    assert_finds_planted(search(launch_on(library, programs / "moving", "registers")[1]))


def test_a_daemon_that_hangs_does_not_keep_the_process_stopped(programs):
    daemon = start_daemon()
    process, session = launch_on("libjemalloc.so.2", programs / "hiding", "late_epoll")
    command = start_held_up_search(process, session)
    daemon.send_signal(signal.SIGSTOP)
    send_line(process)
    wait_until(lambda: len(os.listdir(f"/proc/{command.pid}/task")) == 1)
    assert process_status(process.pid)["TracerPid"] == "0"

    daemon.send_signal(signal.SIGCONT)
    assert finish(command).returncode == 0
    assert "the daemon was slow" in read_search(HEAPTAP, "now.heaptap").unknown


def test_a_session_does_not_take_the_copy_for_a_child(programs):
    start_daemon()
    process = launch(*PRELOADED, programs / "hiding", "pipe")
    freezer = start(BUILD / "test/e2e/freeze_tool", "-w", process.pid)
    read_until(freezer.stdout, "holder")
    assert "with any children to come" in heaptap("start", "-p", process.pid).stderr
