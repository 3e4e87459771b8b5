"""`heaptap ps` and `heaptap sessions`."""

import json
import os
import pwd
from pathlib import Path

import pytest

from harness import HEAPTAP, compile_program, finish, heaptap, run, start, wait_until

USER = pwd.getpwuid(os.geteuid()).pw_name


def listed(command):
    return json.loads(heaptap(command, "--json").stdout)


def start_target(*command):
    process = start(HEAPTAP, *command)
    assert process.stdout.readline() == "ready\n"
    return process


@pytest.fixture
def program():
    return compile_program("top_target.c", libheaptap=True)


@pytest.fixture
def daemon():
    start(HEAPTAP.with_name("heaptapd"))
    wait_until(lambda: heaptap("sessions", status=None).returncode == 0)


def test_an_empty_list_says_how_to_fill_it(daemon):
    for command, hint in [("ps", "heaptap exec"), ("sessions", "heaptap start")]:
        result = heaptap(command)
        assert result.stdout == "" and hint in result.stderr
        assert listed(command) == []


def test_ps_lists_sleeping_processes_by_pid_with_no_daemon(program):
    targets = [start_target("exec", program) for _ in range(3)]
    entries = listed("ps")
    assert [entry["pid"] for entry in entries] == sorted(target.pid for target in targets)

    entry = entries[0]
    pages = int(Path(f"/proc/{entry.pop('pid')}/statm").read_text().split()[1])
    assert entry.pop("rss_bytes") == pytest.approx(pages * os.sysconf("SC_PAGE_SIZE"), rel=0.25)
    assert entry == {
        "user": USER,
        "name": "top_target",
        "command": str(program),
        "session": None,
        "heaps": ["libc.malloc", "pool\x1b[2J"],
    }

    targets[0].kill()
    finish(targets[0])
    assert {entry["pid"] for entry in listed("ps")} == {target.pid for target in targets[1:]}


def test_a_programs_text_stays_text(program):
    argument = 'a"b\\c\x1b]0;title\x07\nd'
    start_target("exec", program, argument)
    assert listed("ps")[0]["command"] == f"{program} {argument}"

    heading, line = heaptap("ps").stdout.splitlines()
    assert line[heading.index("HEAPS"):].startswith(r"libc.malloc,pool\x1b[2J ")
    assert line[heading.index("COMMAND"):] == rf'{program} a"b\c\x1b]0;title\x07\x0ad'


def test_ps_tells_that_a_process_is_being_recorded(program):
    start_target("record", "--", program)
    assert [entry["session"] for entry in listed("ps")] == ["record"]


def test_the_socket_option_picks_whose_processes_are_listed(program):
    start_target("exec", program)
    other = os.environ["HEAPTAP_SOCKET"] + "2"
    assert heaptap("ps", "--json", "--socket", other).stdout == "[]\n"


def test_sessions_follows_a_session_to_its_end(program, daemon):
    target = start_target("exec", program)
    session = heaptap("start", "-i", 1, "-p", target.pid, "-o", "a.heaptap").stdout.strip()
    assert listed("ps")[0]["session"] == session

    target.stdin.write("a")
    target.stdin.flush()
    samples = 2 + 1000 + 1 + 1  # buffers, nodes, scratch and the pool's block
    wait_until(lambda: listed("sessions")[0]["samples"] == samples)
    (entry,) = listed("sessions")
    assert entry.pop("seconds") > 0
    assert str(target.pid) in entry.pop("targets")
    assert entry == {
        "id": session,
        "user": USER,
        "state": "running",
        "file": str(Path("a.heaptap").resolve()),
        "processes": 1,
        "samples": samples,
        "ended_because": None,
    }

    finish(target, "x")
    wait_until(lambda: listed("sessions")[0]["state"] == "ended")
    assert listed("sessions")[0]["ended_because"] == "its processes ended"
    assert "ended: its processes ended" in heaptap("sessions").stdout


def test_sessions_says_that_there_is_no_daemon():
    assert "start 'heaptapd'" in heaptap("sessions", status=2).stderr


def test_a_full_disk_is_a_failure():
    result = run("sh", "-c", '"$0" ps --json > /dev/full', HEAPTAP, status=2)
    assert "cannot write to standard output" in result.stderr
