"""The session that heaptapd's own options start, and its config file."""

import os
from pathlib import Path

import pytest

import pprof
from daemon import HEAPTAPD, Puppet, Session, listing, read_until, start_daemon, stop_daemon
from fleet import TOKEN, Fleet
from harness import ROOT, run, wait_until


def start_standing(*options):
    daemon = start_daemon(*options)
    read_until(daemon.stderr, "s1 started")
    listing("sessions")
    return daemon


def test_a_standing_session_is_back_after_a_restart():
    Path("config").write_bytes(
        b"\xef\xbb\xbf# Saved on Windows\r\n\r\n name = 'pup*'  # ours\r\ninterval=1 # exact\r\n"
        b"mmap = false"
    )
    daemon = start_standing("--config", "config")
    puppet, other = Puppet(), Puppet(name="other")
    assert (puppet.allocate("site_a", 3), other.allocate("site_a", 3)) == (3, 0)
    assert stop_daemon(daemon).returncode == 0

    start_standing("--config=config")
    puppet.allocate("site_b", 5, 100)
    assert Session("s1").dump().total("site_b", "inuse_space") == 500


def test_the_command_line_overrides_the_file():
    Path("config").write_text("all = true\ninterval = 1G\n")
    start_standing("-i", 1, "--config", "config")
    assert Puppet().allocate("site_a", 7) == 7


def test_a_later_file_can_turn_a_flag_off():
    Path("first").write_text("all = true\n")
    Path("second").write_text("all = false\nname = app\n")
    daemon = start_daemon("--config", "first", "--config", "second")
    assert read_until(daemon.stderr, "s1").endswith("on name app")


def test_a_token_may_have_a_byte_order_mark_and_blanks_around_it():
    Path("pasted").write_bytes(f"\ufeff  {TOKEN}\r\n".encode())
    assert Fleet("--http-token-file", "pasted").get("/").status == 200


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_pasted_no_break_space_is_a_space(encoding):
    Path("config").write_text("name\u00a0= my\u00a0app\n", encoding)
    assert read_until(start_daemon("--config", "config").stderr, "s1").endswith("name my app")


@pytest.mark.parametrize("line, cause", [
    ("intervl = 4k", "unknown option 'intervl'"),
    ("interval = soon", "interval: 'soon'"),
    ("interval", "NAME = VALUE"),
    ("interval =", "needs a value"),
    ("all = perhaps", "neither true nor false"),
    ("name = 'open", "closing quote"),
    ("heap = main=lots", "'lots'"),
    ("debug-dir = absent", "No such file"),
    ("config = config", "unknown option 'config'"),
    ("http = 65536", "neither a port"),
    ("http-token-file = absent", "cannot read absent"),
    ("http-token-file = /dev/null", "one line"),
    ("push = 127.0.0.1", "give a URL"),
    ("push-label = a-b=c", "KEY=VALUE"),
    ("push-every = 10ms", "at least 1s"),
    ("name = a\0b", "not UTF-8"),
])
def test_a_bad_config_names_its_file_and_line(line, cause):
    Path("config").write_text(f"# first\n\n{line}\nall = true\n")
    [message] = run(HEAPTAPD, "--config", "config", status=1).stderr.splitlines()
    assert message.startswith("heaptapd: config:3: ") and cause in message


@pytest.mark.parametrize("options, cause", [
    (["-i", "4k"], "add --all or -n"),
    (["--push-tenant", "a"], "need --push"),
    (["--http-host", "a"], "need --http"),
    (["--http", "0.0.0.0:0", "--socket", "/dev/null/socket"], "beyond loopback needs"),
    (["--push", "http://user:word@127.0.0.1:0"], "use --push-credentials-file"),
    (["--config", "absent"], "cannot read absent"),
])
def test_options_that_make_no_sense_are_refused(options, cause):
    assert cause in run(HEAPTAPD, *options, status=1).stderr


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_roots_daemon_needs_a_token_even_on_loopback():
    assert "--http-token-file in root's daemon" in run(HEAPTAPD, "--http", 0, status=1).stderr


def test_the_sample_config_is_accepted():
    Path("token").write_text("secret")
    sample = (ROOT / "docs/examples/fleet/heaptapd.conf").read_text()
    Path("config").write_text(sample.replace("/etc/heaptap/", ""))
    daemon = start_daemon("--config", "config", "--http", 0)
    assert "on all" in read_until(daemon.stderr, "s1 started")


def test_processes_that_ended_long_ago_are_dropped_and_the_rest_keep_their_figures():
    fleet = Fleet()
    puppet = Puppet()
    puppet.allocate("site_a", 3, 100)

    def run_children():
        pids = []
        for _ in range(50):
            puppet.fork()
            pids.append(str(puppet.pid))
            puppet.allocate("site_b")
            puppet.exit_child()
        return pids

    first = run_children()[0]
    wait_until(lambda: run_children() and fleet.get(f"/pid/{first}/report").status == 404)
    last = run_children()[-1]
    puppet.allocate("site_a", 1, 100)

    samples = fleet.profile()
    assert last in {sample.labels["pid"] for sample in samples}
    assert pprof.total(samples, "site_a", "inuse_space") == 400


def test_a_session_that_the_memory_budget_ends_is_started_again():
    fleet = Fleet("--max-memory", "24M")
    puppet = Puppet()
    while fleet.metrics()["heaptap_sessions_started_total"] == 1 and puppet.scatter(
        "site_a", 5000, 1 << 30
    ):
        pass
    assert "memory budget" in fleet.wait_for_log("s1 ended")
    fleet.wait_for_log("s2 started")
    wait_until(lambda: puppet.allocate("site_b", 1, 1 << 30))


def test_a_standing_session_that_is_stopped_stays_stopped():
    daemon = start_standing("--all")
    Session("s1").stop()
    assert "starts again" not in stop_daemon(daemon).stderr
