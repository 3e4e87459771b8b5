"""The walk of jemalloc's records, against jemalloc's own statistics and the program's own list."""

import json
import re
from pathlib import Path

import pytest

from daemon import read_until, socket_path
from harness import BUILD, compile_program, missing, run, start, tool

PARTS = ["used", "pinned", "unpinned", "cached", "metadata", "unwalked"]
WALK_TOOL = BUILD / "test/e2e/jemalloc_walk_tool"
PAGE = 4096
SHARED, STATIC = "libjemalloc.so", "libjemalloc_pic.a"

# With no decay, nothing changes between jemalloc's statistics and the walk.
SETTINGS = "narenas:4,dirty_decay_ms:-1,thp:never"


def walk(process, blocks=()):
    probes = "".join(f"{address} {size}\n" for address, size, _ in blocks)
    figures = json.loads(run(WALK_TOOL, process.pid, stdin=probes).stdout)
    if figures:
        assert sum(figures[part] for part in PARTS) == figures["owned"]
    return figures


def start_heap(*mode, library=SHARED, settings=""):
    """The process, its statistics, and its blocks as (address, size, is_live)."""
    if "/" not in run(tool("cc"), f"-print-file-name={library}").stdout:
        missing(library)
    program = compile_program("jemalloc_heap.c", "-s", f"-l:{library}", "-lstdc++", "-lm")
    process = start(program, *mode, env={"MALLOC_CONF": SETTINGS + settings})
    statistics = json.loads(process.stdout.readline())
    return process, statistics, sorted(statistics.pop("blocks"))


@pytest.mark.parametrize("library, mode, settings", [
    (SHARED, "", ""),
    (STATIC, "", ""),
    (SHARED, "flush", ""),
    (SHARED, "", ",retain:false"),
    (SHARED, "", ",dss:primary"),
    (SHARED, "", ",slab_sizes:1000-4096:17,bin_shards:1-160:4"),
])
def test_the_figures_agree_with_jemallocs_own(library, mode, settings):
    process, own, blocks = start_heap(mode, library=library, settings=settings)
    ours = walk(process, blocks)

    # We count resident bytes only, and the page by which jemalloc pads a large block.
    live = sum(size for _, size, is_live in blocks if is_live)
    assert ours["used"] == pytest.approx(live + own["internal"], rel=0.03)
    assert ours["cached"] == pytest.approx(own["cached"], rel=0.1, abs=8 * PAGE)
    assert ours["pinned"] == pytest.approx(own["active"] - own["allocated"], rel=0.1)
    assert 0.9 * own["dirty"] < ours["releasable"] <= own["dirty"]
    assert ours["releasable"] <= ours["unpinned"]
    assert own["base"] / 8 < ours["metadata"] < own["base"]
    assert (ours["unwalked"], ours["arenas"]) == (0, 4)

    # Three of the four threads use other arenas than the first.
    freed = ours["pinned"] + ours["unpinned"] + ours["cached"]
    assert ours["freed_in_other_arenas"] == pytest.approx(0.75 * freed, rel=0.1)

    # Many of the freed blocks are in threads' caches, and none of those may be found.
    for (address, size, is_live), (is_found, footprint, _) in zip(blocks, ours["probes"]):
        assert is_found == is_live, (address, size)
        padding = PAGE if size >= 4 * PAGE else 0
        assert not is_live or footprint in (size, size + padding), (address, size)
    assert sum(pinned for _, _, pinned in ours["probes"]) == pytest.approx(ours["pinned"], rel=0.01)


def test_purged_pages_are_not_counted():
    process, own, _ = start_heap("flush", settings=",dirty_decay_ms:0")
    ours = walk(process)
    assert own["dirty"] == ours["releasable"] == 0
    assert 0.9 * own["active"] < ours["owned"] - ours["metadata"] <= own["active"]


@pytest.mark.parametrize("settings", ["", ",retain:false"])
def test_blocks_as_wide_as_a_leaf_of_the_tree_count_for_what_was_touched(settings):
    process, _, blocks = start_heap("huge", settings=settings)
    kept = [block for block in blocks if block[2]]
    ours = walk(process, kept)
    assert ours["unwalked"] == 0
    assert all(is_found for is_found, _, _ in ours["probes"])

    huge = [probe[1] for block, probe in zip(kept, ours["probes"]) if block[1] == 1 << 30]
    assert huge == pytest.approx([1 << 20] * 4, abs=PAGE)


def test_blocks_that_stay_are_found_in_a_heap_that_changes():
    process, _, blocks = start_heap("busy")
    kept = [block for block in blocks if block[2]]
    for _ in range(5):
        ours = walk(process, kept)
        assert sum(is_found for is_found, _, _ in ours["probes"]) > 0.9 * len(kept)
        assert ours["unwalked"] < 0.1 * ours["owned"]


def test_the_huge_page_allocator_is_not_walked():
    process, _, _ = start_heap(settings=",hpa:true")
    assert walk(process) is None


def test_a_process_without_jemalloc_is_not_walked():
    process = start(tool("sh"), "-c", "echo ready; read line")
    read_until(process.stdout, "ready")
    assert walk(process) is None


def test_what_redis_has_freed_agrees_with_its_statistics():
    # The server is this program under another name.
    program = Path("redis-server").resolve()
    program.symlink_to(tool("redis-check-rdb"))
    socket = socket_path().with_name("redis")
    redis = start(program, "--port", 0, "--unixsocket", socket, "--save", "",
                  "--enable-debug-command", "yes", env={"MALLOC_CONF": SETTINGS})
    read_until(redis.stdout, "eady to accept connections")

    def ask(*words):
        return run(tool("redis-cli"), "-s", socket, *words).stdout

    ask("debug", "populate", 100_000, "key", 300)
    ask("eval", "for i = 0, 99999 do if i % 10 > 0 then redis.call('del', 'key:' .. i) end end", 0)
    assert int(ask("dbsize")) == 10_000

    totals = re.search(r"Allocated: (\d+), active: (\d+), metadata: (\d+).* resident: (\d+)",
                       ask("memory", "malloc-stats"))
    allocated, active, metadata, resident = map(int, totals.groups())
    ours = walk(redis)
    assert ours["pinned"] == pytest.approx(active - allocated, rel=0.1)
    freed = resident - metadata - allocated
    assert ours["pinned"] + ours["unpinned"] == pytest.approx(freed, rel=0.1)
