"""`heaptapd --http`, as pprof, Prometheus, a browser and a careless client meet it."""

import base64
import contextlib
import html
import json
import os
import re
import resource
import select
import socket
import time
import urllib.request
from pathlib import Path

import pytest

import pprof
from daemon import HEAPTAPD, Puppet, read_until, start_session, stop_daemon
from fleet import NO_PROXY, TOKEN, Fleet, answer_to, preloading, real_pprof, samples_of
from harness import ROOT, TIME_LIMIT_S, run, start, tool, wait_until

ODD_HEAP = '<b>"a/b\\%~*'

direct_open = urllib.request.build_opener(urllib.request.ProxyHandler({})).open


def test_a_real_pprof_fetches_both_profiles():
    fleet = Fleet()
    puppet = Puppet()
    puppet.allocate("site_a", 3, 100)
    puppet.churn("site_a", 4, 100)

    def top(page, status=0):
        url = f"http://anyone:{TOKEN}@127.0.0.1:{fleet.port}/name/puppet/debug/pprof/{page}"
        env = {"PPROF_TMPDIR": Path.cwd(), **NO_PROXY}
        return run(*real_pprof(), "-top", "-unit=B", url, env=env, status=status)

    assert re.search(r"Type: inuse_space.* 300B +\S+% +site_a", top("heap").stdout, re.DOTALL)
    assert re.search(r"Type: alloc_space.* 700B +\S+% +site_a", top("allocs").stdout, re.DOTALL)
    assert "from 1 to 300" in top("heap?seconds=301", status=None).stderr


def test_a_prefix_picks_a_process_a_name_or_a_heap_across_sessions():
    fleet = Fleet(standing=False)
    assert fleet.profile() == [] and fleet.get("/report").status == 200
    start_session("-n", "puppet")
    start_session("-n", "other")
    first, second, other = Puppet(), Puppet(), Puppet(name="other")
    first.register(ODD_HEAP)
    first.allocate("site_a", 1, 1)
    first.allocate("site_a", 1, 20, ODD_HEAP)
    second.allocate("site_a", 1, 300)
    other.allocate("site_a", 1, 4000)

    def live(prefix):
        return pprof.total(fleet.profile(prefix), "site_a", "inuse_space")

    assert live("") == 4321
    assert live(f"/pid/{first.pid}") == 21
    assert live("/name/puppet") == 321
    assert live("/heap/main") == 4301
    assert live("/heap/" + urllib.request.quote(ODD_HEAP, safe="").replace("~", "%7E")) == 20
    assert {
        (target["service_name"], target["heap"]): live(target["__meta_heaptap_prefix"])
        for target in fleet.targets()
    } == {("puppet", "main"): 301, ("puppet", ODD_HEAP): 20, ("other", "main"): 4000}

    headers = fleet.get("/debug/pprof/allocs").headers
    assert headers["Content-Type"] == "application/octet-stream"
    assert "Content-Encoding" not in headers


def test_a_process_that_ended_keeps_what_it_allocated_and_has_nothing_in_use():
    fleet = Fleet()
    puppet = Puppet()
    puppet.allocate("site_a", 3, 100)
    puppet.exit()
    wait_until(lambda: fleet.metrics()["heaptap_processes"] == 0)
    samples = fleet.profile()
    assert [pprof.total(samples, "site_a", kind) for kind in ("alloc_space", "inuse_space")] == [
        300, 0,
    ]
    assert not [name for name in fleet.metrics() if name.startswith("heaptap_heap_")]


def test_the_report_of_a_name_counts_nothing_live_in_those_that_ended():
    fleet = Fleet()
    brief, lasting, _ = Puppet(), Puppet(), Puppet(name="other")
    brief.allocate("site_a", 1, 300)
    lasting.allocate("site_a", 1, 20)
    brief.exit()
    wait_until(lambda: fleet.metrics()["heaptap_processes"] == 2)

    page = fleet.get("/name/puppet/report").body
    sites = json.loads(re.search(b'type="application/json">(.*?)</script>', page, re.DOTALL)[1])
    live = sum(site["live"][0] for site in sites["sites"] if not site.get("isApart"))
    assert live == 20 + Puppet.START_BYTES


def test_seconds_gives_the_change():
    fleet = Fleet()
    puppet = Puppet()
    puppet.allocate("site_a", 3, 100)
    puppet.allocate("site_b", 2, 100)

    def change_over(seconds):
        began = time.monotonic()
        pending = fleet.ask(f"/debug/pprof/heap?seconds={seconds}")
        fleet.profile()  # Readings are made in order, so the first of those two is done.
        puppet.allocate("site_a", 1, 50)
        puppet.free("site_b")
        was_in_time = time.monotonic() < began + seconds
        samples = samples_of(answer_to(pending))
        puppet.allocate("site_b", 2, 100)
        return samples if was_in_time else change_over(2 * seconds)

    samples = change_over(1)
    assert {
        site: [pprof.total(samples, site, kind) for kind in ("alloc_space", "inuse_space")]
        for site in ("site_a", "site_b", "at_start")
    } == {"site_a": [50, 50], "site_b": [0, -200], "at_start": [0, 0]}


def test_every_link_of_the_index_works_and_names_stay_text():
    fleet = Fleet()
    puppet, other = Puppet(), Puppet(name="other")
    puppet.register(ODD_HEAP)
    puppet.allocate("site_a", heap=ODD_HEAP)
    other.allocate("site_b")
    fleet.profile()  # The index shows only what has been read.

    index = fleet.get("/").body.decode()
    assert "<b>" not in index and ODD_HEAP in html.unescape(index)
    links = set(re.findall(r'href="([^"]+)"', index))
    assert {fleet.get(link).status for link in links} == {200}
    assert f"/pid/{other.pid}/report" in links
    report = fleet.get(f"/pid/{other.pid}/report").body
    assert b"site_b" in report and b"site_a" not in report
    report = fleet.get("/name/other/report").body
    assert b"site_b" in report and b"site_a" not in report
    assert b"other" in re.search(b"<title>(.*?)</title>", report)[1]


def test_prometheus_scrapes_the_metrics_and_discovers_the_targets():
    fleet = Fleet()
    puppet = Puppet()
    puppet.register(ODD_HEAP)
    puppet.allocate("site_a", 5, 100, ODD_HEAP)
    puppet.free("site_a", ODD_HEAP)
    puppet.allocate("site_a", 2, 100, ODD_HEAP)
    fleet.profile()
    run(tool("promtool"), "check", "metrics", stdin=fleet.get("/metrics").body.decode())

    address = f"127.0.0.1:{fleet.port}"
    sample = (ROOT / "docs/examples/fleet/prometheus.yml").read_text()
    Path("prometheus.yml").write_text(
        sample.replace("web-1:6060", address).replace("/etc/heaptap/", "").replace("15s", "200ms")
        + f"""
  - job_name: discovered
    http_sd_configs:
      - url: http://{address}/targets
        authorization: {{type: Bearer, credentials_file: token}}
    relabel_configs: [{{action: drop}}]
"""
    )
    prometheus = start(tool("prometheus"), "--config.file=prometheus.yml", "--storage.tsdb.path=db",
                       "--web.listen-address=127.0.0.1:0", env=NO_PROXY)
    api = re.search(r"address=(\S+)", read_until(prometheus.stderr, "Listening on"))[1]
    read_until(prometheus.stderr, "ready to receive")

    def ask(path):
        with direct_open(f"http://{api}/api/v1/{path}") as response:
            return json.load(response)["data"]

    def value(name):
        return {
            (row["metric"]["pid"], row["metric"]["heap"]): row["value"][1]
            for row in ask(f"query?query=heaptap_heap_{name}")["result"]
        }.get((str(puppet.pid), ODD_HEAP))

    assert wait_until(lambda: value("live_bytes")) == "200"
    assert (value("peak_bytes"), value("allocated_bytes_total")) == ("500", "700")
    assert value("lost_samples_total") == "0"
    found = wait_until(lambda: ask("targets")["droppedTargets"])
    assert {target["discoveredLabels"]["heap"] for target in found} == {"main", ODD_HEAP}


def basic(pair):
    return {"Authorization": "Basic " + base64.b64encode(pair.encode()).decode()}


def test_bad_requests_get_a_4xx_with_the_reason():
    fleet = Fleet("--http-host", "heaps.test")
    for path, method, headers, status, reason in [
        *((f"/debug/pprof/heap?seconds={text}", "GET", {}, 400, "seconds must be")
          for text in ("0", "-1", "1.5", "x", "", "301", "9" * 30)),
        ("/debug/pprof/heap?seconds", "GET", {}, 400, "seconds=N"),
        ("/report?seconds=1", "GET", {}, 400, "seconds is for"),
        ("/debug/pprof/delta_heap?seconds=1", "GET", {}, 400, "seconds is for"),
        ("/report?fold=1", "GET", {}, 400, "fold is for"),
        ("/debug/pprof/heap?fold=0", "GET", {}, 400, "fold=1"),
        ("/pid/x/report", "GET", {}, 400, "not a pid"),
        ("/name/absent/report", "GET", {}, 404, "no such process or heap"),
        ("/debug/pprof/profile", "GET", {}, 404, "try /"),
        *(("/", method, {}, 405, "read-only") for method in ("POST", "DELETE", "PATCH")),
        *(("/metrics", "GET", {"Authorization": text}, 401, "token")
          for text in ("", "Bearer ", f"Bearer {TOKEN}x", f"Bearer {TOKEN[:-1]}", "Basic !")),
        ("/", "GET", basic(f"{TOKEN}:"), 401, "token"),
        ("/", "GET", basic(f":{TOKEN}"), 200, "heaptapd"),
        *(("/", "GET", {"Host": host}, 403, "--http-host")
          for host in ("other.test", "localhost.other.test", "127.0.0.1.other.test:80", "")),
        *(("/", "GET", {"Host": host}, 200, "heaptapd")
          for host in ("localhost:1", "[::1]:1", "[::1]", "HEAPS.test", socket.gethostname())),
    ]:
        answer = fleet.get(path, method, headers)
        assert answer.status == status and reason in answer.body.decode(), (path, headers, answer)

    for request, status in [
        (b"GET / HTTP/1.0\r\n\r\n", b"400"),
        (b"nonsense\r\n\r\n", b"400"),
        (b"GET / HTTP/1.1\r\nLong: " + b"a" * 9000 + b"\r\n\r\n", b"400"),
        (b"POST / HTTP/1.1\r\nContent-Length: 9000\r\n\r\n", b"413"),
    ]:
        with fleet.connect() as connection:
            connection.sendall(request)
            assert connection.recv(100).split()[1] == status


def test_a_users_daemon_needs_no_token_on_loopback():
    as_user = ["unshare", "--map-user=1000", "--map-group=1000"] if os.geteuid() == 0 else []
    daemon = start(*as_user, HEAPTAPD, "--http", 0)
    with direct_open(read_until(daemon.stderr, "serving").split()[-1] + "targets") as response:
        assert json.load(response) == []


def test_connections_that_never_finish_a_request_are_closed_and_others_then_served():
    fleet = Fleet()
    slow = [fleet.connect() for _ in range(70)]
    waiting = fleet.ask("/metrics")
    with contextlib.suppress(ConnectionError):
        while not select.select([slow[0], waiting.sock], [], [], 0.2)[0]:
            slow[0].sendall(b"a")
    assert select.select(slow, [], [], 0)[0], "it was served while 64 others were open"
    assert select.select(slow[:1], [], [], TIME_LIMIT_S)[0]
    assert answer_to(waiting).status == 200


def test_too_many_requests_are_refused_and_those_under_way_hold_nothing_up():
    fleet = Fleet()
    pending = {
        connection.sock: connection
        for connection in (fleet.ask("/debug/pprof/heap?seconds=300") for _ in range(9))
    }
    [refused] = select.select(list(pending), [], [], TIME_LIMIT_S)[0]
    assert answer_to(pending.pop(refused)).status == 429

    # One client says more while it waits, and one leaves.
    first, second = list(pending)[:2]
    first.sendall(b"GET / HTTP/1.1\r\n\r\n")
    second.close()
    fleet.ask("/report").close()
    assert fleet.profile() == []
    assert stop_daemon(fleet.daemon).returncode == 0


JUMPING_CLOCK = """
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *time)
{
    int result = syscall(SYS_clock_gettime, clock, time);
    time->tv_sec += access("later", F_OK) ? 0 : 1000;
    return result;
}
"""


def test_a_request_is_answered_however_long_the_daemon_was_held_up():
    fleet = Fleet(standing=False, env=preloading(JUMPING_CLOCK))
    pending = fleet.ask("/debug/pprof/heap?seconds=300")
    fleet.profile()
    Path("later").touch()
    fleet.connect().close()  # wakes the loop
    assert answer_to(pending).status == 200
    assert stop_daemon(fleet.daemon).returncode == 0


def test_with_no_descriptor_to_spare_a_request_waits_and_the_log_stays_quiet():
    fleet = Fleet(standing=False)
    limits = resource.prlimit(fleet.daemon.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(fleet.daemon.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    waiting = fleet.ask("/metrics")
    assert not select.select([waiting.sock, fleet.daemon.stderr], [], [], 0.3)[0]
    resource.prlimit(fleet.daemon.pid, resource.RLIMIT_NOFILE, limits)
    assert answer_to(waiting).status == 200


@pytest.mark.parametrize("host", ["", "localhost:"])
def test_a_port_that_is_taken_stops_the_daemon(host):
    fleet = Fleet()
    result = run(HEAPTAPD, "--socket", Path("socket2"), "--http", f"{host}{fleet.port}",
                 "--http-token-file", "token", status=1)
    assert f"cannot listen on 127.0.0.1:{fleet.port}: Address already in use" in result.stderr
