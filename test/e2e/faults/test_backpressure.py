"""What a profiled process does while its daemon cannot keep up."""

import contextlib
import re
import signal
from pathlib import Path

import pytest

import snapshots
from daemon import Puppet, process_status, start_daemon, start_session
from harness import TRANSPORTS, wait_until

FILE = "out.heaptap"

# Several times what a ring holds. The interval widens to 4 KiB at most, so the standard deviation
# of the estimate is under sqrt(4096 / 500e6), which is 0.3%.
FLOOD_COUNT = 500_000
FLOOD_SIZE = 1000


@pytest.fixture
def daemon():
    return start_daemon()


@pytest.fixture
def puppet():
    return Puppet()


@pytest.fixture(params=TRANSPORTS)
def session(request, daemon, puppet):
    session = start_session("-p", puppet.pid, "-o", FILE, "--transport", request.param, "--seed", 1)
    assert puppet.churn("site_c", 1) == 1
    return session


@contextlib.contextmanager
def paused(process):
    process.send_signal(signal.SIGSTOP)
    wait_until(lambda: process_status(process.pid)["State"] == "T")
    yield
    process.send_signal(signal.SIGCONT)


def flood(puppet):
    return puppet.allocate("site_a", FLOOD_COUNT, FLOOD_SIZE)


def take_a_sample(puppet):
    """The process looks at its channel only when it has something to send."""
    puppet.churn("site_c", 1, 1 << 20)


def test_the_program_does_not_wait(daemon, puppet, session):
    def times_asleep():
        return int(process_status(puppet.pid)["voluntary_ctxt_switches"])

    before = times_asleep()
    with paused(daemon):
        flood(puppet)
        puppet.free("site_a")
    assert times_asleep() - before < 20  # for its orders; waiting for room would take thousands


def test_the_interval_widens_and_what_is_recorded_and_lost_adds_up(daemon, puppet, session):
    with paused(daemon):
        assert flood(puppet) < FLOOD_COUNT
    profile = session.stop()

    assert re.search(r"lost [\d,]+ samples, standing for", profile.stderr)
    assert "every allocation counted" not in profile.stderr
    assert re.search(r"^  live .* incomplete ", profile.stderr, re.MULTILINE)
    recorded, lost = profile.total("site_a", "inuse_space"), snapshots.lost_bytes(FILE)
    assert recorded > 0 and lost > 0
    assert recorded + lost == pytest.approx(FLOOD_COUNT * FLOOD_SIZE, rel=0.015)


def test_frees_queue_until_there_is_room_and_count_as_lost_meanwhile(daemon, puppet, session):
    with paused(daemon):
        flood(puppet)
        puppet.free("site_a")
    waiting = session.dump("-o", "waiting.txt")
    assert waiting.total("site_a", "inuse_space") > 0
    assert re.search(r"lost [\d,]+ frees", Path("waiting.txt").read_text())

    def all_have_arrived():
        take_a_sample(puppet)
        return session.dump().total("site_a", "inuse_objects") == 0

    wait_until(all_have_arrived)
    take_a_sample(puppet)
    profile = session.stop()
    assert profile.total("main@", "inuse_space") == 0
    assert not re.search(r"lost [\d,]+ free", profile.stderr)


def test_the_interval_narrows_again(daemon, puppet, session):
    def is_exact():
        take_a_sample(puppet)
        return puppet.churn("site_c", 30, 1) == 30

    with paused(daemon):
        flood(puppet)
        assert not is_exact()
    wait_until(is_exact)
    puppet.allocate("site_b", 30, 1)
    assert session.stop().total("site_b", "inuse_space") == 30


def test_widening_alone_loses_nothing_and_adds_no_bias(daemon, puppet):
    session = start_session("-p", puppet.pid, "-o", FILE, "--seed", 1)
    puppet.churn("site_c", 1)
    count = 0
    with paused(daemon):
        for _ in range(1000):
            count += 1000
            if puppet.allocate("site_a", 1000, 16) < 100:
                break
    profile = session.stop()

    assert "the sampling interval was widened" in profile.stderr
    assert snapshots.lost_bytes(FILE) == 0
    assert profile.total("site_a", "inuse_space") == pytest.approx(count * 16, rel=0.02)


def test_a_paused_process_holds_up_no_other(daemon):
    stuck, lively = Puppet(), Puppet()
    session = start_session("--all")
    stuck.allocate("site_a", 1, 100)
    with paused(stuck.process):
        lively.allocate("site_b", 2, 100)
        assert session.stop().total("main@", "inuse_space") == 300
    assert stuck.allocate("site_a") == 0
