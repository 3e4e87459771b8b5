"""`heaptap record -p` and `-n`, which bring a daemon of their own if there is none."""

import re
import signal
from pathlib import Path

import pytest

from daemon import (
    Puppet, listing, process_status, profile_from, read_until, socket_path, start_daemon,
    start_static,
)
from harness import HEAPTAP, finish, heaptap, start, wait_until


def launch_record(output, *options):
    return start(HEAPTAP, "record", "-i", 1, "-o", output, *options)


def start_record(output, *options):
    recorder = launch_record(output, *options)
    read_until(recorder.stderr, "profiling in session")
    return recorder


def live_bytes(recording, site):
    return profile_from("report", recording).total(site, "inuse_space")


def daemon_of(puppet):
    refusal = heaptap("start", "-p", puppet.pid, status=2).stderr
    return int(re.search(r"daemon with pid (\d+)", refusal)[1])


def wait_until_gone(daemon):
    wait_until(lambda: process_status(daemon).get("State", "Z") == "Z")
    assert not socket_path().exists()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=lambda each: each.name)
def test_a_signal_ends_it_with_a_whole_profile_and_no_daemon_left(number):
    puppet = Puppet()
    recorder = start_record("out.heaptap", "-p", puppet.pid)
    daemon = daemon_of(puppet)
    puppet.allocate("site_a", 3, 100)
    recorder.send_signal(number)

    assert finish(recorder).returncode == 0
    assert live_bytes("out.heaptap", "site_a") == 300
    assert puppet.allocate("site_b") == 0
    wait_until_gone(daemon)


def test_it_ends_by_itself_after_its_duration():
    puppet = Puppet()
    recorder = launch_record("out.heaptap", "-p", puppet.pid, "-d", "1s")

    def has_ended():
        puppet.allocate("site_a")
        return recorder.poll() is not None

    wait_until(has_ended)
    assert recorder.returncode == 0
    assert live_bytes("out.heaptap", "site_a") > 0
    assert puppet.allocate("site_b") == 0
    wait_until(lambda: not socket_path().exists())


def test_it_ends_when_its_target_does_and_says_how():
    puppet = Puppet()
    recorder = start_record("out.heaptap", "-p", puppet.pid)
    daemon = daemon_of(puppet)
    puppet.allocate("site_a", 3, 100)
    puppet.send("exit", 7)

    result = finish(recorder)
    assert result.returncode == 0
    assert "exited with status 7" in result.stderr
    assert live_bytes("out.heaptap", "site_a") == 300
    wait_until_gone(daemon)


def test_when_it_is_killed_the_recording_is_completed_and_the_daemon_leaves():
    puppet = Puppet()
    recorder = start_record("out.heaptap", "-p", puppet.pid)
    daemon = daemon_of(puppet)
    puppet.allocate("site_a", 3, 100)
    recorder.kill()

    wait_until_gone(daemon)
    assert live_bytes("out.heaptap", "site_a") == 300
    assert puppet.allocate("site_b") == 0


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_two_that_start_at_once_each_get_their_own_process(order):
    puppets = [Puppet(), Puppet()]
    recorders = [launch_record(f"{i}.heaptap", "-p", puppets[i].pid) for i in range(2)]
    for recorder in recorders:
        read_until(recorder.stderr, "profiling in session")
    daemon = daemon_of(puppets[0])

    for i in order:
        puppets[i].allocate("site_a", i + 1, 100)
        recorders[i].send_signal(signal.SIGINT)
        assert finish(recorders[i]).returncode == 0
        assert live_bytes(f"{i}.heaptap", "main@") == (i + 1) * 100
    wait_until_gone(daemon)


def test_one_can_follow_another_at_once():
    puppet = Puppet()
    for count in range(1, 6):
        recorder = start_record(f"{count}.heaptap", "-p", puppet.pid)
        puppet.allocate("site_a", count, 100)
        recorder.send_signal(signal.SIGINT)
        assert finish(recorder).returncode == 0
    assert [live_bytes(f"{n}.heaptap", "site_a") for n in range(1, 6)] == [100, 200, 300, 400, 500]


def test_by_name_it_catches_a_process_that_starts_later():
    recorder = start_record("out.heaptap", "-n", "pup*")
    Puppet().exit()
    recorder.send_signal(signal.SIGINT)
    assert finish(recorder).returncode == 0
    assert live_bytes("out.heaptap", "at_start") == Puppet.START_BYTES


def test_it_uses_a_running_daemon_and_leaves_it_running():
    daemon = start_daemon()
    puppet = Puppet()
    recorder = start_record("out.heaptap", "-p", puppet.pid)
    assert daemon_of(puppet) == daemon.pid
    recorder.send_signal(signal.SIGINT)
    assert finish(recorder).returncode == 0
    assert listing("sessions") == []


def test_a_refusal_leaves_no_daemon_and_no_file():
    result = heaptap("record", "-p", start_static().pid, status=125)
    assert "is linked statically" in result.stderr
    wait_until(lambda: not socket_path().exists())
    assert list(Path().iterdir()) == [Path("static")]
