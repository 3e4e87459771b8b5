"""Snapshots, and the recording that a session keeps up to date."""

import contextlib
import random
import signal
from pathlib import Path

import pytest

import snapshots
from daemon import Puppet, profile_from, resident_bytes, start_daemon, start_session
from harness import TRANSPORTS, finish, heaptap, wait_until

FILE = "out.heaptap"
MIB = 1 << 20


@pytest.fixture
def daemon():
    return start_daemon()


@pytest.fixture
def puppet(daemon):
    return Puppet()


def live_at(moment, path=FILE):
    return profile_from("report", f"{path}@{moment}").total("main@", "inuse_space")


def test_dumps_can_be_picked_by_name(puppet):
    session = start_session("-p", puppet.pid, "-o", FILE)
    puppet.allocate("site_a", 1, 100)
    assert session.dump("--name", "before").total("main@", "inuse_space") == 100
    puppet.allocate("site_b", 2, 100)
    assert session.dump().total("main@", "inuse_space") == 300
    puppet.free("site_a")
    assert live_at("before") == 100
    session.stop()
    assert [live_at(moment) for moment in ("before", "dump-1", "end")] == [100, 300, 200]


def test_a_dump_with_no_output_is_a_text_report(puppet):
    session = start_session("-p", puppet.pid)
    puppet.allocate("site_a")
    assert "site_a" in heaptap("dump", session.id).stdout


def test_every_takes_a_snapshot_in_each_period(puppet):
    session = start_session("-p", puppet.pid, "-o", FILE, "--every", "50ms")
    puppet.allocate("site_a", 3, 100)
    session.dump()
    later = sum(name.startswith("every-") for name in snapshots.named(FILE)) + 3
    wait_until(lambda: f"every-{later}" in snapshots.named(FILE))
    puppet.free("site_a")
    session.stop()

    taken = snapshots.named(FILE)
    periods = [taken[f"every-{n}"].time_ns // 50_000_000 for n in range(1, later + 1)]
    assert periods == sorted(set(periods)) and periods[0] >= 1
    assert live_at(f"every-{later}") == 300


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_dump_above_catches_even_a_brief_spike_and_each_doubling(puppet, transport):
    session = start_session(
        "-p", puppet.pid, "-o", FILE, "--dump-above", "1M", "--transport", transport
    )
    for _ in range(2):
        puppet.allocate("site_a", 30, 100_000)
        puppet.free("site_a")
    session.stop()

    assert set(snapshots.named(FILE)) == {"above-1MiB", "above-2MiB"}
    assert live_at("above-1MiB") == 1_100_000
    assert live_at("above-2MiB") == 2_100_000


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_a_killed_process_leaves_its_profile_and_how_it_ended(daemon, puppet, transport):
    session = start_session("-p", puppet.pid, "-o", FILE, "--transport", transport)
    puppet.allocate("site_a", 30, 100)
    puppet.process.kill()
    assert "processes ended" in wait_until(session.ended_because)
    wait_until(lambda: f"end-{puppet.pid}" in snapshots.named(FILE))
    daemon.kill()

    assert live_at(f"end-{puppet.pid}") == 3000
    assert f"(pid {puppet.pid}) was killed by signal 9" in heaptap("report", FILE).stdout
    assert profile_from("report", FILE).total("site_a", "inuse_space") == 3000


def test_stop_collects_a_session_that_ended_by_itself(puppet):
    session = start_session("-p", puppet.pid)
    puppet.allocate("site_a", 3, 100)
    puppet.send("exit", 3)
    wait_until(session.ended_because)
    profile = session.stop()
    assert profile.total("site_a", "inuse_space") == 300
    assert "exited with status 3" in profile.stderr


def test_a_session_by_name_records_an_ending_and_goes_on(puppet):
    session = start_session("-n", "puppet", "-o", FILE)
    puppet.allocate("site_a", 3, 100)
    puppet.process.kill()
    wait_until(lambda: f"end-{puppet.pid}" in snapshots.named(FILE))
    assert live_at(f"end-{puppet.pid}") == 300
    assert Puppet().allocate("site_b") == 1
    assert session.ended_because() is None


def test_an_unknown_snapshot_name_gets_the_known_ones(puppet):
    session = start_session("-p", puppet.pid, "-o", FILE)
    session.dump("--name", "warm")
    session.dump()
    session.stop()
    assert "try @warm, @dump-1, a time" in heaptap("report", f"{FILE}@cold", status=2).stderr


def test_a_killed_daemon_leaves_a_recording_that_reads(daemon, puppet):
    session = start_session("-p", puppet.pid, "-o", FILE)
    puppet.allocate("site_a", 3, 100)
    session.dump()
    daemon.kill()
    finish(daemon)
    assert profile_from("report", FILE).total("site_a", "inuse_space") == 300


def test_rss_is_recorded_with_each_snapshot(puppet):
    session = start_session("-p", puppet.pid, "-o", FILE)
    seen = {}
    for name in ("small", "large"):
        puppet.allocate("site_a", 8192, 2048, heap="libc.malloc")
        puppet.allocate("site_b")
        session.dump("--name", name)
        seen[name] = resident_bytes(puppet.pid)
    session.stop()

    assert seen["large"] > seen["small"] + 15 * MIB
    for name, snapshot in snapshots.named(FILE).items():
        assert snapshot.resident_bytes == [pytest.approx(seen[name], abs=MIB)]


def test_an_endless_session_rotates_within_its_budget_and_keeps_what_is_live(puppet):
    budget = 24 << 10
    session = start_session("-p", puppet.pid, "-o", FILE, "--max-size", budget, "--every", "5ms")
    puppet.allocate("site_a", 3, 100)
    oldest_files = set()

    def has_dropped_files():
        puppet.churn("site_b", 1)
        with contextlib.suppress(FileNotFoundError):
            oldest_files.add(Path("out.2.heaptap").read_bytes())
        return len(oldest_files) >= 4

    wait_until(has_dropped_files)
    assert session.ended_because() is None
    session.stop()

    files = list(Path().glob("*.heaptap"))
    assert 3 <= len(files) <= 4
    assert sum(file.stat().st_size for file in files) <= budget
    for file in files:
        assert profile_from("report", file).total("site_a", "inuse_space") == 300


def test_a_profile_that_cannot_fit_the_budget_ends_its_session_with_the_reason(puppet):
    session = start_session("-p", puppet.pid, "-o", FILE, "--max-size", "16k")
    puppet.scatter("site_a", 20_000)
    assert "too much for --max-size" in wait_until(session.ended_because)


def test_a_session_that_ends_for_its_size_keeps_its_snapshots(daemon, puppet):
    session = start_session("-p", puppet.pid, "-o", FILE, "--max-size", "64k")
    puppet.allocate("site_a", 3, 100)
    session.dump("--name", "early")
    # Growth that the daemon saw in steps would rotate the first file away, and rightly.
    daemon.send_signal(signal.SIGSTOP)
    puppet.scatter("site_b", 20_000)
    daemon.send_signal(signal.SIGCONT)
    assert "--max-size" in wait_until(session.ended_because)
    session.stop()
    assert any("early" in snapshots.named(file) for file in Path().glob("*.heaptap"))


def test_frequent_dumps_do_not_put_off_rotation(puppet):
    budget = 24 << 10
    session = start_session("-p", puppet.pid, "-o", FILE, "--max-size", budget)
    # By then timed snapshots are 60 ms apart, which is longer than a dump takes.
    puppet.allocate("site_a")
    wait_until(lambda: Path(FILE).exists() and snapshots.read(FILE)[-1].time_ns > 3e9)
    names = random.Random(1)
    for _ in range(150):
        puppet.churn("site_b", 1)
        session.dump("--name", names.randbytes(32).hex())
    session.stop()
    assert sum(file.stat().st_size for file in Path().glob("*.heaptap")) <= budget


def test_a_second_session_may_not_record_to_the_same_file(daemon):
    start_session("-p", Puppet().pid, "-o", FILE)
    wait_until(Path(FILE).exists)
    for command in (["start", "--all", "-o", FILE], ["record", "-o", FILE, "true"]):
        refused = heaptap(*command, status=None)
        assert refused.returncode != 0 and "another session is recording to" in refused.stderr


def test_a_recording_that_is_deleted_in_mid_session_is_written_again(daemon):
    puppet = Puppet()
    session = start_session("-p", puppet.pid, "-o", FILE)
    puppet.allocate("site_a", 3, 1000)
    session.dump()
    Path(FILE).unlink()
    session.stop()
    assert profile_from("report", FILE).total("site_a", "inuse_space") == 3000


def test_processes_that_come_and_go_take_no_names_from_the_history(daemon):
    session = start_session("--all", "-o", FILE)
    Puppet().exit()
    session.dump("--name", "mine")
    session.stop()
    assert set(snapshots.named(FILE)) == {"mine"}
