"""A few of each trial in support/stress.py. `./dev bench soak` runs them by the hundred."""

import os

import pytest

import stress
from daemon import process_status, start_session
from harness import BUILD, missing, run, tool


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    return stress.Programs(BUILD, tmp_path_factory.mktemp("programs"))


@pytest.mark.parametrize("kind", stress.KINDS)
def test_a_program_notices_nothing_and_its_profile_is_right(programs, kind):
    if "jemalloc" in kind and "/" not in run(tool("cc"), "-print-file-name=libjemalloc.so").stdout:
        missing("libjemalloc")
    for _ in range(2):
        stress.attach_once(programs, kind)


# That would take most of the pause in a process with threads.
def test_the_table_of_descriptors_need_not_grow(programs):
    with stress.unprepared(programs, "busy") as target:
        before = process_status(target.pid)["FDSize"]
        stress.record(programs, target)
        assert process_status(target.pid)["FDSize"] == before


def test_a_socket_that_is_kept_gets_a_high_number(programs):
    with stress.unprepared(programs, "asleep") as target:
        session = start_session("-p", target.pid, "--transport", "socket")
        target.allocate_rows()
        assert len([fd for fd in os.listdir(f"/proc/{target.pid}/fd") if int(fd) > 200]) == 1
        assert session.stop().total("keep_rows", "inuse_space") == stress.ROW_BYTES


def test_later_sessions_take_no_more_room_for_code(programs):
    stress.attach_often(programs, "busy", 4)


def test_one_of_two_commands_gives_way(programs):
    assert "cannot" in stress.race(programs, "busy")


# By then the process is about to be armed, is waiting for the shim, or is joining the session.
@pytest.mark.parametrize("victim, call", [
    ("heaptap-attach", 24), ("heaptap-attach", 36), ("heaptap-attach", 43), ("heaptap", 39),
    ("heaptapd", 33),
])
def test_a_kill_harms_nothing_and_a_later_attach_works(programs, victim, call):
    # On a busy machine, the trial's short session can end before that call.
    assert any(stress.kill_before_call(programs, "busy", victim, call) for _ in range(10))
