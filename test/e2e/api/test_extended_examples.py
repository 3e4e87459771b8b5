"""The arena and the collector of docs/examples, whose figures docs/extended-api.md quotes."""

import pytest

from daemon import profile_from
from harness import BUILD, heaptap, record, run

ARENA = BUILD / "docs/examples/frame_arena"
COLLECTOR = BUILD / "docs/examples/collector"
PARTICLE_BYTES = (199 * 500 + 10000) * 48
CELL = 32

pytestmark = pytest.mark.skipif(not ARENA.exists(), reason="built with -Dexamples=false")


def test_the_arenas_snapshot_holds_one_frame_and_its_reset_leaves_nothing():
    result = heaptap("record", "-i", 1, "--heap", "game.*", "-o", "game.heaptap", "--", ARENA)
    assert result.stdout == run(ARENA).stdout

    explosion = profile_from("report", "game.heaptap@explosion").samples
    live = {sample.labels["tag"]: sample.values["inuse_space"] for sample in explosion}
    assert live == {"effects": 10000 * 48, "ai": 2000 * 4}

    end = profile_from("report", "game.heaptap")
    assert end.total("game.frame@spawn_particles", "alloc_space") == PARTICLE_BYTES
    assert end.total("game.frame@", "inuse_space") == 0


def test_sampling_the_arena_estimates_its_traffic():
    profile = record(ARENA, interval=4096, options=["--seed", 1])
    # About 1,280 samples, so five standard deviations are 14%.
    allocated = profile.total("game.frame@spawn_particles", "alloc_space")
    assert allocated == pytest.approx(PARTICLE_BYTES, rel=0.14)
    assert profile.total("game.frame@", "inuse_space") == 0


def test_cells_that_survive_collections_stay_charged_to_their_allocator():
    profile = record(COLLECTOR)
    assert profile.stdout == run(COLLECTOR).stdout
    assert profile.total("lists@remember", "inuse_space") == 2000 * CELL
    assert profile.total("lists@parse", "inuse_space") == 0
    assert profile.total("lists@", "alloc_space") == 2000 * 51 * CELL
    assert profile.total("lists@collect", "alloc_space") == 0


def test_a_sampled_survivor_keeps_its_weight():
    profile = record(COLLECTOR, interval=1024, options=["--seed", 1])
    survivors = profile.total("lists@remember", "inuse_space")
    assert survivors == profile.total("lists@remember", "alloc_space") > 0
    assert profile.total("lists@parse", "inuse_space") == 0
