"""The life of a session: who starts first, what it sees, and what it leaves behind."""

import re
from pathlib import Path
from xml.etree import ElementTree

import pytest

from daemon import Puppet, listing, process_status, resident_bytes, start_daemon, start_session
from harness import BUILD, HEAPTAP, TRANSPORTS, finish, heaptap, start, wait_until

TOY_SERVER = BUILD / "docs/examples/toy_server"
LATE_NOTE = "earlier allocations are not in this profile"
MIB = 1 << 20

both_transports = pytest.mark.parametrize("transport", TRANSPORTS)


def descriptors(pid):
    return {path.name for path in Path(f"/proc/{pid}/fd").iterdir()}


@pytest.mark.skipif(not TOY_SERVER.exists(), reason="built with -Dexamples=false")
def test_the_leak_of_a_running_server_is_in_the_flamegraph():
    server = start(TOY_SERVER, "--forever")
    start_daemon()
    wait_until(lambda: re.search(rf"\b{server.pid}\b.*shop\.pool", heaptap("ps").stdout))
    session = start_session("-p", server.pid, "-o", "shop.heaptap")

    def leaked(profile):
        return profile.total("shop.pool@handle_checkout", "inuse_space")

    # A checkout that is under way holds four records of 512 bytes, which it may yet free.
    wait_until(lambda: leaked(session.dump()) >= 104 * 512)
    assert leaked(session.stop()) >= 100 * 512

    heaptap("flamegraph", "shop.heaptap", "--heap", "shop.pool", "-o", "leak.svg")
    assert "handle_checkout" in "".join(ElementTree.parse("leak.svg").getroot().itertext())
    assert server.poll() is None


@both_transports
@pytest.mark.parametrize("daemon_is_first", [True, False])
def test_a_session_takes_effect_at_the_very_next_report(daemon_is_first, transport):
    if daemon_is_first:
        start_daemon()
    puppet = Puppet()
    if not daemon_is_first:
        start_daemon()

    assert puppet.allocate("site_a", 5) == 0
    session = start_session("-p", puppet.pid, "--transport", transport)
    assert puppet.allocate("site_b", 1, 123) == 1
    profile = session.stop()
    assert puppet.allocate("site_c", 5) == 0

    assert profile.total("site_b", "inuse_space") == 123
    assert profile.total("main@", "alloc_space") == 123


def test_malloc_is_profiled_in_a_program_started_by_exec():
    start_daemon()
    puppet = Puppet(HEAPTAP, "exec")
    puppet.allocate("site_c", 1000, heap="libc.malloc")
    session = start_session("-p", puppet.pid)
    puppet.allocate("site_a", 3, 100, heap="libc.malloc")
    puppet.allocate("site_b", 2, 50)
    puppet.free("site_c", heap="libc.malloc")
    profile = session.stop()
    assert profile.total("libc.malloc@site_a", "inuse_space") == 300
    assert profile.total("libc.malloc@", "inuse_space") == 300
    assert profile.total("main@site_b", "inuse_space") == 100


def test_a_sleeping_process_is_listed_with_its_heaps_and_its_session():
    start_daemon()
    puppet = Puppet()
    puppet.register("pool")
    [entry] = listing("ps")
    assert (entry["pid"], entry["heaps"], entry["session"]) == (puppet.pid, ["main", "pool"], None)

    session = start_session("-p", puppet.pid)
    assert [entry["session"] for entry in listing("ps")] == [session.id]
    session.stop()
    assert [entry["session"] for entry in listing("ps")] == [None]
    puppet.exit()
    assert listing("ps") == []


def test_a_process_without_callbacks_gets_no_thread_and_keeps_no_descriptor():
    start_daemon()
    puppet = Puppet()
    start_session("-p", puppet.pid)
    assert puppet.allocate("site_a") == 1
    assert process_status(puppet.pid)["Threads"] == "1"
    assert descriptors(puppet.pid) == {"0", "1", "2"}


@pytest.mark.parametrize("reports_between", [True, False])
def test_nothing_of_one_session_shows_in_the_next(reports_between):
    start_daemon()
    puppet = Puppet()
    for number in range(1, 13):
        site, earlier_site = ("site_a", "site_b") if number % 2 else ("site_b", "site_a")
        session = start_session("-p", puppet.pid, "--transport", TRANSPORTS[number // 2 % 2])
        puppet.allocate(site, number, 100)
        puppet.free(earlier_site)
        profile = session.stop()
        if reports_between:
            assert puppet.churn("site_c", 10) == 0

        assert session.id == f"s{number}"
        assert profile.total(site, "inuse_space") == number * 100
        assert profile.total("main@", "alloc_space") == number * 100


def test_a_session_that_the_process_slept_through_does_not_hold_up_the_next():
    start_daemon()
    puppet = Puppet()
    assert "no process joined" in start_session("-p", puppet.pid).stop().stderr
    session = start_session("-p", puppet.pid)
    puppet.allocate("site_a", 2, 100)
    assert session.stop().total("site_a", "inuse_space") == 200


@both_transports
@pytest.mark.parametrize("ending", ["terminate", "kill"])
@pytest.mark.parametrize("reports_between", [True, False])
def test_a_process_outlives_its_daemon_and_joins_the_next(reports_between, ending, transport):
    daemon = start_daemon()
    puppet = Puppet()
    start_session("-p", puppet.pid, "--transport", transport)
    puppet.allocate("site_a", 3, 100)
    getattr(daemon, ending)()
    finish(daemon)
    if reports_between:
        puppet.churn("site_c", 300_000)

    start_daemon()
    session = start_session("-p", puppet.pid, "--transport", transport)
    puppet.allocate("site_b", 2, 100)
    puppet.free("site_a")
    profile = session.stop()
    assert profile.total("site_b", "inuse_space") == 200
    assert profile.total("main@", "alloc_space") == 200
    assert "lost" not in profile.stderr
    result = puppet.exit()
    assert (result.returncode, result.stderr) == (0, "")


def test_a_process_starts_although_a_killed_daemon_wanted_it():
    daemon = start_daemon()
    start_session("--all")
    daemon.kill()
    finish(daemon)
    assert Puppet().allocate("site_a") == 0


@pytest.mark.parametrize("output", ["report.txt", "flame.html", "flame.svg"])
def test_reports_say_that_earlier_allocations_are_missing(output):
    start_daemon()
    puppet = Puppet()
    session = start_session("-p", puppet.pid, "-o", "late.heaptap")
    puppet.allocate("site_a")
    assert LATE_NOTE in session.stop().stderr
    heaptap("report", "late.heaptap", "-o", output)
    assert LATE_NOTE in Path(output).read_text()


def test_a_process_caught_from_its_start_has_no_such_note():
    start_daemon()
    session = start_session("-n", "puppet")
    Puppet().allocate("site_a")
    assert LATE_NOTE not in session.stop().stderr


def test_the_process_gives_its_memory_back_after_a_session():
    start_daemon()
    puppet = Puppet()
    maps = Path(f"/proc/{puppet.pid}/maps")
    before = resident_bytes(puppet.pid)

    def has_grown():
        puppet.allocate("site_a", 50_000, MIB)
        return resident_bytes(puppet.pid) > before + 20 * MIB

    session = start_session("-p", puppet.pid)
    wait_until(has_grown)
    assert "heaptap-ring" in maps.read_text()
    session.stop()
    puppet.allocate("site_b")

    assert "heaptap-ring" not in maps.read_text()
    assert resident_bytes(puppet.pid) < before + 2 * MIB  # the unwinder's code and rules stay


@both_transports
def test_further_sessions_leave_no_mappings_or_descriptors_behind(transport):
    daemon = start_daemon()
    puppet = Puppet()

    def mapped_size_after_a_session():
        session = start_session("-p", puppet.pid, "--transport", transport)
        puppet.allocate("site_a", 100)
        session.stop()
        puppet.free("site_a")
        puppet.churn("site_a", 1)
        return process_status(puppet.pid)["VmSize"]

    listing("sessions")
    idle_count = len(descriptors(daemon.pid))
    assert len({mapped_size_after_a_session() for _ in range(5)}) == 1
    assert descriptors(puppet.pid) == {"0", "1", "2"}
    wait_until(lambda: len(descriptors(daemon.pid)) <= idle_count)


def test_a_process_that_has_slept_is_heard_when_it_wakes_and_when_it_runs_another_program():
    def let_it_sleep():
        since = listing("sessions")[0]["seconds"]
        wait_until(lambda: listing("sessions")[0]["seconds"] > since + 1.1)

    start_daemon()
    puppet = Puppet()
    session = start_session("-p", puppet.pid)
    puppet.allocate("site_a")
    let_it_sleep()

    samples = listing("sessions")[0]["samples"]
    puppet.allocate("site_a")
    wait_until(lambda: listing("sessions")[0]["samples"] == samples + 1)
    let_it_sleep()
    puppet.exec("successor")
    wait_until(lambda: puppet.churn("site_c", 1))
    puppet.allocate("site_b")
    profile = session.stop()
    assert [profile.total(site, "alloc_objects") for site in ("site_a", "site_b")] == [2, 1]
