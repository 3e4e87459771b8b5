"""Which processes and which heaps a session takes in."""

from collections import Counter

import pytest

from daemon import Puppet, profile_from, start_daemon, start_session
from harness import HEAPTAP, TRANSPORTS, heaptap, wait_until


@pytest.fixture(autouse=True)
def running_daemon(isolation):
    start_daemon()


def live_by_pid(profile):
    totals = Counter()
    for sample in profile.samples:
        totals[int(sample.labels["pid"])] += sample.values["inuse_space"]
    return totals


def live_alone(session, pid):
    heaptap("dump", session.id, "-o", "dump.heaptap")
    return live_by_pid(profile_from("report", "dump.heaptap", "--pid", pid))[pid]


def test_pids_pick_those_processes_and_no_other():
    first, second, third, bystander = (Puppet() for _ in range(4))
    session = start_session("-p", f"{first.pid},{second.pid}", "-p", third.pid)
    for count, puppet in enumerate([first, second, third, bystander], 1):
        puppet.allocate("site_a", count, 100)
    assert live_by_pid(session.stop()) == {first.pid: 100, second.pid: 200, third.pid: 300}


def test_two_sessions_run_side_by_side():
    first, second = Puppet(), Puppet()
    sessions = [start_session("-p", puppet.pid) for puppet in (first, second)]
    first.allocate("site_a", 1, 100)
    second.allocate("site_a", 2, 100)
    assert live_by_pid(sessions[0].stop()) == {first.pid: 100}
    second.allocate("site_a", 2, 100)
    assert live_by_pid(sessions[1].stop()) == {second.pid: 400}


def test_a_glob_takes_running_processes_and_later_ones_from_their_first_allocation():
    early, early_bystander = Puppet(name="web-1"), Puppet(name="mail-1")
    session = start_session("-n", "web-*")
    late, late_bystander = Puppet(name="web-2"), Puppet(name="mail-2")
    for puppet in (early, early_bystander, late, late_bystander):
        puppet.allocate("site_a", 1, 100)
    assert live_by_pid(session.stop()) == {early.pid: 100, late.pid: Puppet.START_BYTES + 100}


def test_a_name_may_be_longer_than_the_kernel_keeps():
    puppet = Puppet(name="a-name-of-more-than-fifteen-bytes")
    session = start_session("-n", "*-fifteen-bytes")
    puppet.allocate("site_a", 1, 100)
    assert live_by_pid(session.stop()) == {puppet.pid: 100}


def test_all_takes_every_process_even_one_that_has_come_and_gone():
    early = Puppet(name="early")
    session = start_session("--all")
    brief = Puppet(name="brief")
    brief.exit()
    early.allocate("site_a", 1, 100)
    wait_until(lambda: live_by_pid(session.dump()) == {early.pid: 100, brief.pid: 0})
    assert live_alone(session, brief.pid) == Puppet.START_BYTES


def test_a_process_that_starts_after_the_session_is_left_alone():
    start_session("--all").stop()
    assert Puppet().allocate("site_a") == 0


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_a_forked_child_that_matches_joins_and_frees_only_its_own_copy(transport):
    puppet = Puppet()
    parent = puppet.pid
    session = start_session("-n", "puppet", "--transport", transport)
    puppet.allocate("site_a", 3, 100)
    puppet.fork()
    child = puppet.pid
    puppet.free("site_a")
    puppet.allocate("site_b", 1, 50)
    puppet.exit_child()
    puppet.allocate("site_a", 1, 100)
    assert live_alone(session, child) == 50
    assert live_by_pid(session.stop()) == {parent: 400, child: 0}


def test_a_forked_child_that_is_left_out_can_have_a_session_of_its_own():
    puppet = Puppet()
    parent = puppet.pid
    session = start_session("-p", parent, "--no-children")
    puppet.allocate("site_a", 3, 100)
    puppet.fork()
    puppet.free("site_a")
    assert puppet.allocate("site_b") == 0

    child_session = start_session("-p", puppet.pid)
    puppet.allocate("site_b", 1, 50)
    assert live_by_pid(child_session.stop()) == {puppet.pid: 50}
    assert live_by_pid(session.stop()) == {parent: 300}


def test_a_program_that_matches_after_exec_is_caught_from_its_first_allocation():
    puppet = Puppet(name="launcher")
    session = start_session("-n", "service")
    puppet.allocate("site_a")
    puppet.exec("service")
    assert live_by_pid(session.stop()) == {puppet.pid: Puppet.START_BYTES}


def test_a_pid_is_followed_through_exec():
    puppet = Puppet()
    session = start_session("-p", puppet.pid)
    puppet.allocate("site_a", 3, 100)
    puppet.exec("successor")
    wait_until(lambda: puppet.allocate("site_b", 1, 50))
    profile = session.stop()
    assert profile.total("site_a", "alloc_space") == 300
    assert profile.total("site_b", "inuse_space") == 50


@pytest.mark.parametrize(
    "options, expected",
    [
        ("", "libc.malloc main pool.large pool.small"),
        ("--heap pool.*", "pool.large pool.small"),
        ("--heap main --heap *.small", "main pool.small"),
        ("--exclude-heap pool.* --exclude-heap main", "libc.malloc"),
        ("--heap pool.* --exclude-heap *.large", "pool.small"),
    ],
)
def test_globs_pick_heaps(options, expected):
    puppet = Puppet(HEAPTAP, "exec")
    puppet.register("pool.small")
    puppet.register("pool.large")
    session = start_session("-p", puppet.pid, *options.split())
    for heap in ("libc.malloc", "main", "pool.small", "pool.large"):
        puppet.allocate("site_a", heap=heap)
    assert session.stop().heaps == set(expected.split())


def test_a_glob_that_picks_nothing_is_answered_with_the_heaps_that_exist():
    puppet = Puppet()
    session = start_session("-p", puppet.pid, "--heap", "mian")
    puppet.allocate("site_a")
    assert "left none of its heaps: main" in session.stop().stderr


def test_each_heap_is_sampled_at_its_own_interval():
    puppet = Puppet()
    puppet.register("coarse")
    session = start_session("-p", puppet.pid, "--heap", "main", "--heap", "coarse=16k", "--seed", 1)
    assert puppet.allocate("site_a", 100, 16) == 100
    # 16 MiB make 1,024 samples, so five standard deviations are 16%.
    assert puppet.allocate("site_b", 1 << 20, 16, heap="coarse") == pytest.approx(1024, rel=0.16)
    profile = session.stop()
    assert profile.total("main@", "inuse_space") == 1600
    assert profile.total("coarse@", "inuse_space") == pytest.approx(16 << 20, rel=0.16)


@pytest.mark.parametrize("has_joined", [True, False])
def test_a_heap_registered_in_mid_session_joins_it_if_it_matches(has_joined):
    puppet = Puppet()
    session = start_session("-p", puppet.pid, "--exclude-heap", "private")
    if has_joined:
        puppet.churn("site_a", 1)
    for heap in ("late", "private"):
        puppet.register(heap)
        puppet.allocate("site_b", 2, 100, heap=heap)
    profile = session.stop()
    assert profile.total("late@site_b", "inuse_space") == 200
    assert "private" not in profile.heaps
