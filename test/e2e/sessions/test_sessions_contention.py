"""A process is in one session only. Any other session that wants it says so, and waits."""

import json
import os
import struct
from pathlib import Path

import pytest

from daemon import Puppet, socket_path, start_daemon, start_session
from harness import HEAPTAP, heaptap, wait_until

# In struct presence.
VERSION_OFFSET, SESSION_OFFSET = 4, 24


@pytest.fixture(autouse=True)
def daemon(isolation):
    return start_daemon()


def notices(session, kind="warning"):
    """Stops the session."""
    report = json.loads(heaptap("stop", session.id, "--format", "json", "-o", "-").stdout)
    return [notice["text"] for notice in report["notices"] if notice["kind"] == kind]


def overwrite_presence(pid, offset, data):
    [path] = Path(f"{socket_path()}.d").glob(f"process-{pid}-*")
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data)


def claim_session(pid, holder, name):
    start = int(Path(f"/proc/{holder}/stat").read_text().rsplit(")")[-1].split()[19])
    overwrite_presence(pid, SESSION_OFFSET, struct.pack("=QII4s", start, holder, 0, name))


def test_each_session_that_wants_a_held_process_names_it_and_its_holder():
    puppet = Puppet()
    first = start_session("-p", puppet.pid)
    puppet.allocate("site_a")
    waiting = [start_session("--all"), start_session("-n", "puppet")]
    unconcerned = start_session("-n", "other")

    for session in waiting:
        [text] = notices(session)
        assert f"puppet (pid {puppet.pid})" in text
        assert f"user {os.geteuid()}'s session {first.id} of this daemon" in text
    assert notices(unconcerned) == notices(first) == []


def test_a_brief_process_that_another_session_took_is_named():
    first, second = start_session("--all"), start_session("--all")
    puppet = Puppet()
    puppet.exit()

    [text] = notices(second)
    assert f"(pid {puppet.pid})" in text and f"session {first.id}" in text


def test_the_process_is_taken_in_when_its_session_ends_and_the_gap_is_still_reported():
    puppet = Puppet()
    first, second = start_session("-p", puppet.pid), start_session("--all")
    puppet.allocate("site_a")
    first.stop()
    wait_until(lambda: puppet.allocate("site_b"))

    profile = second.stop()
    assert [profile.total(site, "inuse_space") for site in ("site_a", "site_b")] == [0, 100]
    assert "could not be taken in" in profile.stderr


def test_record_keeps_its_process_and_the_other_report_gives_no_wrong_reason():
    puppet = Puppet(HEAPTAP, "record", "-i", 1, "--")
    session = start_session("--all")
    assert puppet.allocate("site_a") == 1

    report = session.stop().stderr
    assert f"user {os.geteuid()}'s 'record' session of heaptap (pid {puppet.process.pid})" in report
    assert "loaded libheaptap" not in report
    assert "stopped early" not in puppet.exit().stderr


def test_only_so_many_held_processes_are_named():
    start_session("--all")
    second = start_session("--all")
    for _ in range(23):
        Puppet().exit()

    *named, rest = notices(second)
    assert len(named) == 20 and "more processes than the 20 named" in rest


def test_a_file_that_claims_a_made_up_holder_does_not_hide_its_process():
    puppet = Puppet()
    claim_session(puppet.pid, puppet.pid, b"s7")

    [text] = notices(start_session("--all"))
    assert f"session s7 of puppet (pid {puppet.pid})" in text


def test_a_file_that_claims_another_version_does_not_hide_its_process():
    overwrite_presence(Puppet().pid, VERSION_OFFSET, struct.pack("=I", 99))

    [text] = notices(start_session("--all"))
    assert "puppet was not profiled" in text


def test_a_file_that_claims_a_session_which_does_not_want_it_is_overruled(daemon):
    puppet = Puppet()
    start_session("-n", "other")
    claim_session(puppet.pid, daemon.pid, b"s1")

    start_session("--all")
    assert puppet.allocate("site_a") == 1


def test_a_process_that_was_invited_and_never_joined_is_named():
    idle, busy = Puppet(), Puppet()
    session = start_session("--all")
    busy.allocate("site_a")

    [text] = (text for text in notices(session, "note") if "invited" in text)
    assert f"(pid {idle.pid})" in text and f"(pid {busy.pid})" not in text
