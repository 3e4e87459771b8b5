"""The walk of glibc's heaps from outside, against what the process says of itself.

HEAPTAP_SYSROOTS=FOLDER:FOLDER repeats the tests with other builds of glibc.
"""

import json
import mmap
import os
from pathlib import Path
from types import SimpleNamespace

import pytest

from harness import BUILD, compile_program, run, start
from old_glibc import SYSROOT, flags_for

TOOL = BUILD / "test/e2e/glibc_walk_tool"
SYSROOTS = [str(SYSROOT)] if SYSROOT.exists() else []
SYSROOTS += filter(None, os.environ.get("HEAPTAP_SYSROOTS", "").split(":"))
PAGE, MIB = mmap.PAGESIZE, 1 << 20
BLOCK, UNWALKED, ARENA = range(3)
NO_TCACHE = {"GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}
TWO_ARENAS = {"MALLOC_ARENA_MAX": 2}

SHAPES = {
    "main arena": ("mixed", {}),
    "threads' arenas": ("mixed @mixed @mixed @many_heaps", {}),
    "shared arenas": ("mixed" + " @mixed" * 5, TWO_ARENAS),
    "mmapped chunks": ("mapped mixed", {}),
    "perturbed chunks": ("mapped mixed", {"MALLOC_PERTURB_": 41}),
    "blocked break": ("mixed block_break mixed pins mapped", {}),
    "no break at all": ("block_break mixed pins", {}),
}


@pytest.fixture(scope="module", params=["shared", "static", *SYSROOTS])
def program(request, tmp_path_factory):
    flags = {"shared": [], "static": ["-static", "-s"]}.get(request.param)
    return compile_program("glibc_heaps.c", *(flags_for(request.param) if flags is None else flags),
                           output=str(tmp_path_factory.mktemp("glibc") / "glibc_heaps"))


def shape(program, steps, env=None):
    process = start(program, *steps.split(), env=env)
    state = SimpleNamespace(**json.loads(process.stdout.readline()), process=process)
    state.blocks = dict(state.blocks)
    return state


def walk(process, probes=None, visit=False):
    lines = "".join(f"{address} {size}\n" for address, size in sorted((probes or {}).items()))
    figures = json.loads(run(TOOL, process.pid, *["visit"] * visit, stdin=lines).stdout)
    if figures is None:
        return None
    result = SimpleNamespace(**figures)
    result.freed = result.pinned + result.unpinned + result.cached
    result.blocks = {address: size for what, address, size in result.visits if what == BLOCK}
    result.probes = {address: SimpleNamespace(footprint=footprint, pinned=pinned)
                     for address, is_found, footprint, pinned in result.probes if is_found}
    assert result.used + result.freed + result.metadata + result.unwalked == sum(
        resident for _, _, resident in result.ranges)
    return result


def trim(process):
    process.stdin.write("\n")
    process.stdin.flush()
    return int(process.stdout.readline())


@pytest.mark.parametrize("name", [name for name in SHAPES if "mapped" not in SHAPES[name][0]])
def test_totals_equal_mallinfo(program, name):
    steps, env = SHAPES[name]
    state = shape(program, steps, {**env, **NO_TCACHE})
    result = walk(state.process)

    assert result.unwalked == 0
    assert 0 <= state.used - result.used - result.metadata < 16  # The break may start unaligned.
    assert result.cached == state.fast
    assert 0 <= state.system - sum(end - start for start, end, _ in result.ranges) < 16


@pytest.mark.parametrize("name", SHAPES)
def test_every_live_block_is_visited_and_no_freed_one(program, name):
    steps, env = SHAPES[name]
    state = shape(program, steps, env)
    result = walk(state.process, visit=True)

    assert result.blocks.items() >= state.blocks.items()
    assert [what for what, _, _ in result.visits if what != BLOCK] == [ARENA]
    assert list(result.blocks) == sorted(result.blocks)

    # The C library has a few of its own: a tcache and a table of TLS for each thread.
    empty = walk(shape(program, "").process, visit=True)
    own = len(empty.blocks if empty else []) + 1 + 2 * steps.count("@")
    assert len(result.blocks) - len(state.blocks) <= own

    # With no visitor it takes short cuts, which change none of this.
    plain = walk(state.process)
    assert (plain.used, plain.cached) == (result.used, result.cached)


def test_tcaches_are_found_anywhere_in_a_large_heap(program):
    state = shape(program, "many_heaps @mixed @mixed @mixed", {"MALLOC_ARENA_MAX": 1})
    result = walk(state.process)

    assert result.cached - state.fast > 300_000
    assert 0 <= result.used - sum(size + 8 for size in state.blocks.values()) < 12_000


def test_mmapped_chunks_add_up_to_mallinfo_and_count_only_what_was_touched(program):
    state = shape(program, "mapped untouched")
    result = walk(state.process, state.blocks)
    mapped = [(start, end) for start, end, _ in result.ranges
              if any(start <= address < end for address in state.blocks)]

    # After 2.42, realloc() puts mallinfo's figure out by 16 bytes.
    assert sum(end - start for start, end in mapped) == pytest.approx(state.mapped, abs=PAGE - 1)
    assert result.probes.keys() == state.blocks.keys()
    assert result.probes[max(state.blocks, key=state.blocks.get)].footprint == MIB + PAGE


@pytest.mark.parametrize("steps", ["pins", "@pins"])
def test_a_block_pins_half_of_the_free_chunk_on_either_side(program, steps):
    state = shape(program, steps)
    result = walk(state.process, state.blocks)
    pinned = [result.probes[address].pinned for address in sorted(state.blocks)]

    assert pinned[1:] == [50_016] * 198 + [25_008]
    assert {probe.footprint for probe in result.probes.values()} == {2016}
    assert result.pinned == pytest.approx(200 * 50_016, abs=PAGE)
    assert result.arenas == 1 + steps.count("@")
    assert abs(result.freed_in_other_arenas - result.freed * steps.count("@")) <= 4 * PAGE


def test_the_pins_of_all_blocks_add_up(program):
    state = shape(program, "mixed @mixed foreign mixed")
    result = walk(state.process, walk(state.process, visit=True).blocks)

    assert sum(probe.pinned for probe in result.probes.values()) == result.pinned > MIB
    assert sum(probe.footprint for probe in result.probes.values()) == result.used


def test_no_block_is_blamed_for_what_a_cached_chunk_keeps_from_the_top(program):
    state = shape(program, "cached_pin")
    result = walk(state.process, state.blocks)

    assert result.pinned < PAGE
    assert result.unpinned >= 100 * 50_016


def test_a_probe_that_is_not_a_live_block_is_not_found(program):
    state = shape(program, "pins")
    first, second, third = sorted(state.blocks)[:3]
    probes = {first: 2000, first + 2016: 50_000, second: 2009, third + 16: 1}

    assert walk(state.process, probes).probes.keys() == {first}


@pytest.mark.parametrize("steps", ["mixed pins", "@mixed @pins", "pins foreign", "long_fastbin"])
def test_releasable_is_what_malloc_trim_gives_back(program, steps):
    state = shape(program, steps)
    before = walk(state.process)
    released = trim(state.process)
    after = walk(state.process)

    assert before.releasable == pytest.approx(released, abs=2 * PAGE)
    assert before.freed - after.freed == pytest.approx(released, abs=before.freed / 100)
    assert after.releasable == after.unwalked == 0


def test_a_fastbin_too_long_to_follow_is_still_told_from_live_lists(program):
    state = shape(program, "long_fastbin", NO_TCACHE)
    result = walk(state.process)

    assert result.used == pytest.approx(state.used, rel=0.03)
    assert walk(state.process, visit=True).used == pytest.approx(state.used, abs=15)


@pytest.mark.parametrize("steps", ["mixed foreign mixed pins", "foreign mixed", "mixed foreign"])
def test_memory_that_another_took_with_sbrk_is_left_out(program, steps):
    state = shape(program, steps)
    result = walk(state.process, state.blocks)
    first, last = state.foreign

    assert all(end <= first or last <= start for start, end, _ in result.ranges)
    assert result.probes.keys() == state.blocks.keys()
    assert result.unwalked == 0


def test_the_walk_goes_on_after_a_page_that_is_not_resident_and_leaves_it_so(program):
    state = shape(program, "pins lose_page")
    result = walk(state.process, visit=True)

    assert result.blocks.items() >= state.blocks.items()
    assert 0 < result.unwalked <= 3 * 208
    (gap,) = [address for what, address, _ in result.visits if what == UNWALKED]
    with open(f"/proc/{state.process.pid}/pagemap", "rb", buffering=0) as pagemap:
        pagemap.seek((gap // PAGE + 1) * 8)
        assert not int.from_bytes(pagemap.read(8), "little") >> 63


def test_a_heap_that_keeps_changing_is_walked_nearly_whole(program):
    state = shape(program, "@churn")

    for _ in range(5):
        result = walk(state.process)
        assert result.used == pytest.approx(50_000 * (600 + 16 + 8), rel=0.05)


@pytest.mark.parametrize("mode", [1, 2])
def test_huge_page_tunables_lose_no_block_that_counts_in_the_rss(program, mode):
    state = shape(program, "mixed @mixed @pins", {"GLIBC_TUNABLES": f"glibc.malloc.hugetlb={mode}"})
    if "HugetlbPages:\t       0 kB" not in Path(f"/proc/{state.process.pid}/status").read_text():
        pytest.skip("this system has reserved huge pages, which are not in the RSS")

    assert walk(state.process, state.blocks).probes.keys() == state.blocks.keys()


def test_a_process_with_no_glibc_is_refused():
    Path("bare.c").write_text("void _start(void) { for (;;) {} }")

    assert walk(start(compile_program(Path("bare.c"), "-static", "-nostdlib"))) is None
