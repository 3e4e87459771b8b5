"""What scrapes, pushes and metrics make of the blocks that a forked child inherits."""

import os
import signal

import pytest

import harness
import pprof
from daemon import Puppet, stop_daemon
from fleet import Fleet, samples_of
from harness import wait_until
from pyroscope import Pyroscope

INHERITED = 300 + Puppet.START_BYTES


@pytest.fixture
def store():
    mock = Pyroscope()
    mock.start()
    yield mock
    harness.end_started_processes()
    mock.stop()


def forked_puppet():
    """Its child obeys, and holds 20 bytes besides the parent's."""
    puppet = Puppet()
    puppet.allocate("site_a", 3, 100)
    puppet.fork()
    puppet.allocate("site_b", 1, 20)
    return puppet


def figures(samples):
    return [pprof.total(samples, "main@", kind) for kind in ("alloc_space", "inuse_space")]


def live_metric(fleet):
    metrics = fleet.metrics()
    return sum(metrics[name] for name in metrics if name.startswith("heaptap_heap_live_bytes"))


@pytest.mark.parametrize("path", [
    "/debug/pprof/heap", "/name/puppet/debug/pprof/heap?fold=1", "/debug/pprof/delta_heap",
])
def test_a_scrape_counts_a_shared_block_once(path):
    fleet = Fleet()
    forked_puppet()
    assert figures(samples_of(fleet.get(path))) == [INHERITED + 20, INHERITED + 20]
    assert live_metric(fleet) == INHERITED + 20


def test_a_scrape_of_one_pid_has_all_that_it_holds():
    fleet = Fleet()
    puppet = forked_puppet()
    assert figures(fleet.profile(f"/pid/{puppet.pid}")) == [20, INHERITED + 20]
    assert figures(fleet.profile(f"/pid/{puppet.process.pid}")) == [INHERITED, INHERITED]


def test_a_push_counts_a_shared_block_once(store):
    fleet = Fleet("--push", store.url, "--push-every", "1h")
    forked_puppet()
    stop_daemon(fleet.daemon)
    [push] = store.pushes
    assert figures(push.samples) == [INHERITED + 20, INHERITED + 20]


def test_a_block_counts_in_the_child_once_its_parent_has_ended():
    fleet = Fleet()
    puppet = forked_puppet()
    fleet.get("/debug/pprof/delta_heap")
    os.kill(puppet.process.pid, signal.SIGKILL)
    wait_until(lambda: fleet.metrics()["heaptap_processes"] == 1)

    assert figures(samples_of(fleet.get("/debug/pprof/delta_heap"))) == [0, INHERITED + 20]
    assert live_metric(fleet) == INHERITED + 20
