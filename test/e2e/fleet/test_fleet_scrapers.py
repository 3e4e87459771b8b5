"""The folded forms of `heaptapd --http`, fetched as the sample configs say."""

import re
from pathlib import Path

import pytest

import pprof
from daemon import Puppet, start_session
from fleet import STEPPED_CLOCK, Fleet, answer_to, next_round, preloading, samples_of
from harness import ROOT, compile_program, start, wait_until
from pyroscope import MOST_SAMPLES, Pyroscope

EXAMPLES = ROOT / "docs/examples/fleet"


@pytest.fixture
def store():
    mock = Pyroscope()
    yield mock
    mock.server.server_close()


def scrape_as_alloy(fleet, store):
    """Alloy forwards a godeltaprof profile as it is, with the labels that the rules leave."""
    config = (EXAMPLES / "config.alloy").read_text()
    assert re.findall(r"profile\.(\w+) \{ enabled = true", config) == ["godeltaprof_memory"]
    rules = dict(re.findall(r'target_label += "(.*)"\s+replacement += "(.*)"', config))
    path = rules.pop("__profile_path__")
    for labels in fleet.targets():
        answer = fleet.get(path.replace("${1}", labels.pop("__meta_heaptap_prefix")))
        assert answer.status == 200
        assert store.take({"__name__": "memory", **labels, **rules}, answer.body, {}) == 200


def test_each_scrape_has_what_was_allocated_since_the_last_and_what_is_in_use(store):
    fleet = Fleet()
    first, second, other = Puppet(), Puppet(), Puppet(name="other")
    first.allocate("site_a", 3, 100)
    second.allocate("site_a", 1, 20)
    other.allocate("site_b", 1, 7)

    def figures():
        scrape_as_alloy(fleet, store)
        last = [push for push in store.pushes if push.service == "puppet"][-1]
        kinds = "alloc_space", "inuse_space"
        return [pprof.total(last.samples, "site_a", kind) for kind in kinds]

    assert figures() == [320, 320]
    assert figures() == [0, 320]
    second.allocate("site_a", 1, 4000)
    second.exit()
    wait_until(lambda: fleet.metrics()["heaptap_processes"] == 2)
    assert figures() == [4000, 300]
    assert store.total("site_b") == 7
    assert {tuple(sorted(dict(series))) for series in store.series} == {("heap", "service_name")}


def test_totals_hold_while_processes_come_and_go_and_are_dropped(store):
    fleet = Fleet()
    puppet = Puppet()
    pids = []

    def run_children():
        for _ in range(50):
            puppet.fork()
            pids.append(puppet.pid)
            puppet.allocate("site_b", 1, 10)
            puppet.exit_child()
        scrape_as_alloy(fleet, store)
        return fleet.get(f"/pid/{pids[0]}/debug/pprof/heap").status == 404

    wait_until(run_children)
    run_children()
    assert store.total("site_b") == 10 * len(pids)
    assert len(store.series) == 1


def test_stacks_that_move_into_and_out_of_the_tail_are_counted_once(store):
    fleet = Fleet()
    puppet = Puppet()
    for site, size in ("site_a", 10), ("site_b", 20):
        for _ in range(17):
            puppet.scatter(site, 1000, size)
            fleet.metrics()
        scrape_as_alloy(fleet, store)

    assert [len(push.samples) for push in store.pushes] == [MOST_SAMPLES] * 2
    everything = 17_000 * (10 + 20) + Puppet.START_BYTES
    assert store.total("main@") == everything
    assert pprof.total(store.pushes[-1].samples, "main@", "inuse_space") == everything


def test_a_scrape_with_too_many_bytes_is_folded(store):
    fleet = Fleet()
    program = start(compile_program("long_names.c", libheaptap=True))
    for _ in range(3):
        next_round(program, fleet)
    scrape_as_alloy(fleet, store)
    assert store.total("main@") == 3 * 1000 * 10 and 0 < store.total("other") < 2 * 1000 * 10


def test_tags_that_are_always_new_make_no_more_than_a_hundred_series_and_one_for_the_rest(store):
    fleet = Fleet()
    program = start(compile_program("new_tags.c", libheaptap=True))
    for _ in range(3):
        next_round(program, fleet)
        scrape_as_alloy(fleet, store)

    assert len(store.series) == 100 + 1
    samples = [sample for push in store.pushes for sample in push.samples]
    rest = [sample for sample in samples if sample.labels["tag"] == "other"]
    assert pprof.total(rest, "", "alloc_space") == (3 * 150 - 100) * 10
    assert store.total("main@") == 3 * 150 * 10


def test_a_tag_that_has_long_been_unused_gives_up_its_place():
    clock = STEPPED_CLOCK.replace("CLOCK_REALTIME", "CLOCK_MONOTONIC")
    fleet = Fleet(env=preloading(clock))
    program = start(compile_program("new_tags.c", libheaptap=True))

    def tags():
        return {s.labels["tag"] for s in samples_of(fleet.get("/debug/pprof/delta_heap"))}

    next_round(program, fleet)
    early = tags()
    next_round(program, fleet)
    Path("stepped").touch()
    late = tags()
    assert len(early) == len(late) == 100 + 1 and early & late == {"other"}


@pytest.mark.parametrize("page", ["heap", "allocs?fold=1", "delta_heap"])
def test_a_scrape_has_the_time_of_a_clock_that_was_stepped(page):
    fleet = Fleet(env=preloading(STEPPED_CLOCK))
    Puppet()

    def time_of_scrape():
        return pprof.time_of(fleet.get(f"/debug/pprof/{page}").body)

    before = time_of_scrape()
    Path("stepped").touch()
    assert (time_of_scrape() - before) // 86400 == 1


def test_parca_gets_totals_with_no_pids_or_threads():
    config = (EXAMPLES / "parca.yaml").read_text()
    page = re.search(r"replacement: \$\{1\}(\S+)", config)[1]
    query = "=".join(re.search(r'params:\s+(\w+): \["(.*)"\]', config).groups())
    fleet = Fleet()
    for puppet in Puppet(), Puppet():
        puppet.allocate("site_a", 3, 100)

    for _ in range(2):
        samples = samples_of(fleet.get(f"/name/puppet/heap/main{page}?{query}"))
        [sample] = [sample for sample in samples if sample.passes_through("site_a")]
        assert sample.labels == {"heap": "main"}
        assert sample.values["alloc_space"] == sample.values["inuse_space"] == 600


def test_each_heap_has_a_tail_of_its_own():
    fleet = Fleet()
    puppet = Puppet()
    puppet.register("second")
    for _ in range(9):
        puppet.scatter("site_a", 1000, 10)
        puppet.scatter("site_a", 1000, 11, "second")
        fleet.metrics()

    samples = samples_of(fleet.get("/debug/pprof/heap?fold=1"))
    assert len(samples) <= MOST_SAMPLES
    assert [pprof.total(samples, heap, "inuse_space") for heap in ("main@", "second@")] == [
        9000 * 10 + Puppet.START_BYTES, 9000 * 11,
    ]


def test_a_folded_difference_keeps_what_fell():
    fleet = Fleet(standing=False, env=preloading(STEPPED_CLOCK.replace("REALTIME", "MONOTONIC")))
    start_session("--all")
    puppet = Puppet()
    puppet.allocate("site_a", 2, 100)
    pending = fleet.ask("/debug/pprof/heap?seconds=300&fold=1")
    fleet.profile()
    puppet.free("site_a")
    Path("stepped").touch()
    fleet.metrics()  # wakes the loop

    [sample] = samples_of(answer_to(pending))
    assert (sample.labels, sample.values["inuse_space"]) == ({"heap": "main"}, -200)
