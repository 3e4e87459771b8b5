"""`heaptapd --push`, against a strict mock of Pyroscope."""

import base64
from pathlib import Path

import pytest

import harness
import pprof
from daemon import Puppet, start_session, stop_daemon
from fleet import STEPPED_CLOCK, Fleet, next_round, preloading, real_pprof
from harness import compile_program, run, start, tool, wait_until
from pyroscope import HANG_UP, MOST_SAMPLES, PATH, STALL, TOO_MANY_SERIES, Pyroscope


@pytest.fixture
def store():
    mock = Pyroscope()
    yield mock
    harness.end_started_processes()
    mock.stop()
    assert not mock.faults


def push_to(store, *options, **settings):
    return Fleet("--push", store.url, "--push-every", "1s", *options, **settings)


def outcome(fleet, name):
    return fleet.metrics()[f'heaptap_push_profiles_total{{outcome="{name}"}}']


def test_each_name_and_heap_is_a_series_of_changes_and_levels(store):
    store.start()
    Path("credentials").write_text("a-token\n")
    fleet = push_to(store, "--push-credentials-file", "credentials", "--push-tenant", "team-a",
                    "--push-label", "region={far, wide}=all", "--push-label", "host=web-1")
    first, second = Puppet(name="my app"), Puppet(name="my app")
    first.register("a{b}")
    first.allocate("site_a", 3, 100)
    second.allocate("site_a", 2, 100)
    first.allocate("site_b", 1, 7, "a{b}")
    wait_until(lambda: store.total("site_a") == 500 and store.total("site_b"))
    first.churn("site_a", 1, 100)
    assert stop_daemon(fleet.daemon).returncode == 0

    assert (store.total("main@site_a"), store.total("a_b_@site_b")) == (600, 7)
    last = [push for push in store.pushes if push.labels["heap"] == "main"][-1]
    assert pprof.total(last.samples, "site_a", "inuse_space") == 500
    assert last.labels == {
        "service_name": "my_app", "heap": "main", "region": "{far, wide}=all", "host": "web-1",
    }
    assert last.headers["Authorization"] == "Bearer a-token"
    assert last.headers["X-Scope-OrgID"] == "team-a"
    assert all(sample.labels == last.labels for sample in last.samples)


@pytest.mark.parametrize("prefix, ending", [
    ("", "/"), ("", "/ingest"), ("/store", ""), ("/store", "/ingest/"), ("", PATH),
])
def test_a_url_may_have_a_prefix_and_may_name_either_api(store, prefix, ending):
    store.prefix = prefix
    store.start()
    fleet = Fleet("--push", store.url + prefix + ending, "--push-label", "service_name=shop")
    Puppet().exit()
    stop_daemon(fleet.daemon)
    assert store.total("at_start") == Puppet.START_BYTES and store.pushes[0].service == "shop"


def test_a_process_that_ended_has_nothing_in_use(store):
    store.start()
    fleet = Fleet("--push", store.url, "--push-every", "1h")
    brief, lasting = Puppet(), Puppet()
    brief.allocate("site_a", 1, 300)
    lasting.allocate("site_a", 1, 20)
    brief.exit()
    wait_until(lambda: fleet.metrics()["heaptap_processes"] == 1)
    stop_daemon(fleet.daemon)
    assert (store.total("site_a"), store.total("site_a", "inuse_space")) == (320, 20)


def test_nothing_is_lost_or_counted_twice_through_errors_and_a_restart(store):
    store.script = [503, 429, 500]
    store.start()
    fleet = push_to(store)
    puppet = Puppet()
    puppet.allocate("site_a", 3, 100)
    assert "503: so says the mock" in fleet.wait_for_log("will try again")

    # With no process there is nothing to push, so the store stops between two requests.
    puppet.exit()
    wait_until(lambda: fleet.metrics()["heaptap_processes"] == 0)
    wait_until(lambda: store.total("site_a") == 300)
    fleet.profile()
    wait_until(lambda: fleet.metrics()["heaptap_push_queued_profiles"] == 0)
    store.stop()

    retries = fleet.metrics()["heaptap_push_retries_total"]
    Puppet().churn("site_a", 2, 100)
    wait_until(lambda: fleet.metrics()["heaptap_push_retries_total"] > retries)
    store.start()
    wait_until(lambda: store.total("site_a") >= 500)
    assert "0 refused, 0 unconfirmed, 0 dropped" in stop_daemon(fleet.daemon).stderr
    assert store.total("site_a") == 500


def test_a_push_that_is_refused_or_never_answered_is_counted_and_not_repeated(store):
    store.script = [HANG_UP, 400, STALL]
    store.start()
    fleet = push_to(store)
    puppet = Puppet()
    assert "400: so says the mock" in fleet.wait_for_log("was refused")
    wait_until(lambda: len(store.pushes) == 2)

    # The server is stalling now, and the daemon goes on.
    puppet.allocate("site_a", 3, 100)
    assert pprof.total(fleet.profile(), "site_a", "inuse_space") == 300
    wait_until(lambda: store.total("site_a"))
    assert (outcome(fleet, "unconfirmed"), outcome(fleet, "refused")) == (2, 1)
    assert (store.total("at_start"), store.total("site_a")) == (Puppet.START_BYTES, 300)


def start_many_series():
    for number in range(40):
        puppet = Puppet(name=f"puppet{number}")
        for heap in "abcdefghijklmn":
            puppet.register(heap)
            puppet.allocate("site_a", heap=heap)


def test_the_queue_for_a_dead_server_is_bounded_and_its_losses_are_counted(store):
    fleet = push_to(store)
    start_many_series()
    assert "the queue is full" in fleet.wait_for_log("was dropped")
    assert outcome(fleet, "dropped") > 0
    assert fleet.metrics()["heaptap_push_queued_profiles"] == 1024
    assert "push: 0 sent" in stop_daemon(fleet.daemon).stderr


def test_a_profile_that_the_server_never_takes_holds_up_no_other(store):
    store.indigestible = {"odd"}
    store.start()
    fleet = push_to(store)
    Puppet(name="odd").exit()
    fleet.wait_for_log("will try again")

    # Nor those that have to be sent again themselves.
    store.indigestible.add("puppet")
    puppet = Puppet()
    puppet.allocate("site_a", 1, 300)
    wait_until(lambda: fleet.metrics()["heaptap_push_queued_profiles"] >= 3)
    store.indigestible.remove("puppet")
    puppet.allocate("site_a", 1, 20)
    wait_until(lambda: store.total("site_a") == 320)
    assert outcome(fleet, "dropped") == 0


def test_sessions_that_end_between_pushes_are_counted_once(store):
    store.start()
    fleet = push_to(store, standing=False)
    puppet = Puppet()
    session = start_session("-p", puppet.pid, "-o", "kept.heaptap")
    puppet.allocate("site_a", 1, 1)
    wait_until(lambda: store.total("site_a"))
    for size in (20, 300):
        puppet.allocate("site_a", 1, size)
        session.stop()
        session = start_session("-p", puppet.pid)
    puppet.allocate("site_a", 1, 4000)
    stop_daemon(fleet.daemon)
    assert store.total("site_a") == 4321
    assert {push.service for push in store.pushes} == {"puppet"}


def test_overwriting_a_finished_recording_does_not_change_what_is_pushed(store):
    store.start()
    fleet = Fleet("--push", store.url, "--push-every", "1h", standing=False)
    puppet = Puppet()
    session = start_session("-p", puppet.pid, "-o", "out.heaptap")
    puppet.allocate("site_a", 1, 300)
    session.stop()
    Path("out.heaptap").write_text("not a recording")
    stop_daemon(fleet.daemon)
    assert store.total("site_a") == 300


def test_a_rotation_keeps_the_processes_that_are_yet_to_be_pushed(store):
    store.start()
    fleet = Fleet("--push", store.url, "--push-every", "1h", standing=False)
    start_session("--all", "-o", "out.heaptap", "--max-size", "64k", "--every", "5ms")
    brief, lasting = Puppet(), Puppet()
    brief.allocate("site_a", 1, 300)
    brief.exit()

    def has_rotated_twice():
        lasting.churn("site_b", 1)
        return Path("out.2.heaptap").exists()

    wait_until(has_rotated_twice)
    stop_daemon(fleet.daemon)
    assert store.total("site_a") == 300


# A session looks at its file for each snapshot, and here waits while told to.
STALLED_DISK = """
#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

int fstatat64(int folder, const char *name, void *status, int flags)
{
    while (!strcmp(name, "slow.heaptap") && !access("stall", F_OK)) {
        close(creat("stalled", 0600));
        usleep(10000);
    }
    return syscall(SYS_newfstatat, folder, name, status, flags);
}
"""


def test_a_session_whose_disk_stalls_holds_up_no_other_and_is_counted_once(store):
    store.start()
    fleet = push_to(store, standing=False, env=preloading(STALLED_DISK))
    start_session("-n", "puppet")
    session = start_session("-n", "slow", "-o", "slow.heaptap")
    puppet, slow = Puppet(), Puppet(name="slow")
    slow.allocate("site_b", 1, 20)
    wait_until(lambda: store.total("site_b"))
    Path("stall").touch()
    wait_until(Path("stalled").exists)

    slow.allocate("site_b", 1, 300)
    puppet.allocate("site_a", 1, 1)
    samples = fleet.profile()
    assert [pprof.total(samples, site, "alloc_space") for site in ("site_a", "site_b")] == [1, 20]
    assert b"s2 is not answering" in fleet.get("/report").body
    wait_until(lambda: store.total("site_a") == 1)

    # It is no better at ending.
    stop = start(harness.HEAPTAP, "stop", session.id)
    wait_until(session.ended_because)
    puppet.allocate("site_a", 1, 1)
    wait_until(lambda: store.total("site_a") == 2)
    Path("stall").unlink()
    harness.finish(stop)
    assert " 0 dropped" in stop_daemon(fleet.daemon).stderr
    assert (store.total("site_a"), store.total("site_b")) == (2, 320)


def test_a_block_that_changes_its_tag_is_not_counted_again(store):
    store.start()
    fleet = push_to(store)
    program = start(compile_program("retagged.c", libheaptap=True))
    wait_until(lambda: store.total("grow"))
    harness.finish(program, "\n")
    stop_daemon(fleet.daemon)
    assert store.total("grow") == 1000 + 50


def test_the_tail_of_a_large_profile_is_folded_and_the_total_kept(store):
    store.start()
    fleet = Fleet("--push", store.url, "--push-every", "1h")
    puppet = Puppet()
    for _ in range(17):
        puppet.scatter("site_a", 1000, 10)
        fleet.metrics()
    puppet.allocate("site_b", 1, 5000)
    stop_daemon(fleet.daemon)

    [push] = wait_until(lambda: store.faults or store.pushes)
    assert len(push.samples) == MOST_SAMPLES
    assert store.total("main@") == 17_000 * 10 + 5000 + Puppet.START_BYTES
    assert store.total("site_b") == 5000
    assert store.total("other") == (17_002 - (MOST_SAMPLES - 1)) * 10


@pytest.mark.parametrize("rounds", [3, 6], ids=["over the burst", "over the size of a profile"])
def test_a_profile_with_too_many_bytes_is_folded_too(store, rounds):
    store.start()
    fleet = Fleet("--push", store.url, "--push-every", "1h")
    program = start(compile_program("long_names.c", libheaptap=True))
    for _ in range(rounds):
        next_round(program, fleet)
    stop_daemon(fleet.daemon)

    wait_until(lambda: store.faults or store.pushes)
    assert store.total("main@") == rounds * 1000 * 10 and store.total("other") > 0


@pytest.mark.parametrize("status", [413, 429])
def test_profiles_shrink_for_a_server_with_a_lower_limit(store, status):
    store.burst_bytes, store.too_large_status = 700_000, status
    store.start()
    fleet = push_to(store)
    next_round(start(compile_program("long_names.c", libheaptap=True)), fleet)
    fleet.wait_for_log("raise its limits")
    wait_until(lambda: store.total("other", "inuse_space"))
    assert pprof.total(store.pushes[-1].samples, "main@", "inuse_space") == 1000 * 10


def test_a_profile_over_the_limit_on_series_is_not_repeated(store):
    store.script = [TOO_MANY_SERIES]
    store.start()
    fleet = push_to(store)
    Puppet()
    assert "series limit" in fleet.wait_for_log("was refused")
    assert fleet.metrics()["heaptap_push_retries_total"] == 0


def test_profiles_have_the_time_of_a_clock_that_was_stepped_while_they_waited(store):
    fleet = push_to(store, env=preloading(STEPPED_CLOCK))
    puppet = Puppet()
    puppet.allocate("site_a", 1, 300)
    wait_until(lambda: fleet.metrics()["heaptap_push_queued_profiles"] >= 2)
    Path("stepped").touch()
    retries = fleet.metrics()["heaptap_push_retries_total"]
    wait_until(lambda: fleet.metrics()["heaptap_push_retries_total"] > retries)  # the one in hand
    store.clock_step_s = 86400
    store.start()
    puppet.allocate("site_a", 1, 20)
    wait_until(lambda: store.total("site_a") == 320)
    assert " 0 refused" in stop_daemon(fleet.daemon).stderr

    Path("oldest.pb.gz").write_bytes(min(store.pushes, key=lambda push: push.time).file)
    assert "at_start" in run(*real_pprof(), "-top", "oldest.pb.gz").stdout


def test_https_takes_a_trusted_certificate_and_no_other():
    run(tool("openssl"), "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
        "-nodes", "-subj", "/CN=mock", "-addext", "subjectAltName=IP:127.0.0.1",
        "-keyout", "key.pem", "-out", "public.pem")
    Path("both.pem").write_text(Path("key.pem").read_text() + Path("public.pem").read_text())
    Path("credentials").write_text("user:pass:word\n")
    store = Pyroscope(Path("both.pem"))
    store.start()

    def push_once(*options):
        fleet = push_to(store, "--push-credentials-file", "credentials", *options)
        Puppet().exit()
        return stop_daemon(fleet.daemon).stderr

    assert "certificate" in push_once() and store.pushes == []
    push_once("--push-ca-file", "public.pem")
    store.stop()
    assert store.total("at_start") == Puppet.START_BYTES
    expected = "Basic " + base64.b64encode(b"user:pass:word").decode()
    assert store.pushes[0].headers["Authorization"] == expected


def test_only_the_daemon_loads_libcurl():
    assert "libcurl" not in run(tool("ldd"), harness.HEAPTAP).stdout
