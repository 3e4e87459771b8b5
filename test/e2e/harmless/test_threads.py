"""Threads, small stacks and signal handlers are unharmed, and their figures exact."""

import platform
from collections import Counter

import pytest

from harness import TRANSPORTS, compile_program, record
from unharmed import live, lost_samples, record_unharmed

WORKERS, ROUNDS = 4, 2500

on_both_transports = pytest.mark.parametrize("transport", TRANSPORTS)


@pytest.fixture(scope="module")
def threads(tmp_path_factory):
    return compile_program("threads_life.c", output=tmp_path_factory.mktemp("threads") / "life")


@pytest.fixture(scope="module")
def stacks(tmp_path_factory):
    # Lazy binding alone would overflow these stacks.
    output = tmp_path_factory.mktemp("threads") / "stacks"
    return compile_program("threads_stacks.c", "-Wl,-z,now", libheaptap=True, output=output)


@on_both_transports
def test_thousands_of_short_threads_all_count_and_leave_nothing_behind(threads, transport):
    profile = record_unharmed(threads, "short_lived", transport=transport)
    assert live(profile, "kept") == [2000 * 1000]


def test_a_threads_first_allocation_is_sampled_like_any_other(threads):
    profile = record_unharmed(threads, "short_lived", interval=2048, options=["--seed", 1])
    # Each of 2,000 blocks has a chance of 0.39, so 15% is over five standard deviations.
    assert profile.total("kept", "inuse_space") == pytest.approx(2000 * 1000, rel=0.15)


@on_both_transports
def test_every_round_of_thread_exit_destructors_counts(threads, transport):
    profile = record_unharmed(threads, "destructors", transport=transport)
    assert live(profile, "passing", "at_thread_exit") == [0, WORKERS * 4 * 30]
    assert profile.total("passing", "alloc_objects") == WORKERS * 4


@on_both_transports
def test_a_sample_is_no_cancellation_point(threads, transport):
    profile = record_unharmed(threads, "cancellation", transport=transport)
    assert live(profile, "passing", "kept") == [0, 2 * 1000]
    assert profile.total("passing", "alloc_objects") == ROUNDS + 1


@on_both_transports
def test_blocks_are_freed_and_resized_across_threads_as_addresses_are_reused(threads, transport):
    # With one arena and no thread caches, a freed address goes to the next thread that asks.
    env = {"GLIBC_TUNABLES": "glibc.malloc.arena_max=1:glibc.malloc.tcache_count=0"}
    profile = record_unharmed(threads, "trading", transport=transport, env=env)
    assert live(profile, "passing", "resized", "kept") == [0, 0, WORKERS * ROUNDS // 100 * 1000]
    assert profile.total("passing", "alloc_objects") == WORKERS * ROUNDS
    assert profile.total("resized", "alloc_objects") == WORKERS * ROUNDS


def test_sampled_blocks_that_cross_threads_leave_exactly_nothing_live(threads):
    assert live(record_unharmed(threads, "trading", interval=1024), "passing", "resized") == [0, 0]


@on_both_transports
def test_blocks_carry_the_name_of_their_thread(threads, transport):
    blocks = Counter()
    for sample in record_unharmed(threads, "names", transport=transport).samples:
        if sample.passes_through("kept"):
            blocks[sample.labels["thread"]] += sample.values["inuse_objects"]
    assert blocks == {"audio": 100, "fifteen letters": 200, '<b>"%s"': 300, "größe": 400}


@on_both_transports
def test_profiling_goes_on_after_the_main_thread_ends(threads, transport):
    profile = record_unharmed(threads, "main_leaves_first", transport=transport)
    assert live(profile, "kept") == [1000]


@on_both_transports
def test_a_process_may_exit_while_its_threads_are_in_samples(threads, transport):
    profile = record_unharmed(threads, "exit_while_busy", transport=transport)
    assert live(profile, "kept") == [1000]
    assert profile.total("passing", "inuse_objects") <= WORKERS


@on_both_transports
@pytest.mark.parametrize("scenario, outer_frame, blocks", [
    ("minimal_stack", "nearly_fill_stack", 1),
    ("alternate_stack", "alternate_stack", 3),
    ("migrating_fibers", "fiber_main", 20),
    ("adjoining_fibers", "fiber_main", 15),
])
def test_a_sample_fits_a_small_stack_and_finds_its_callers(
    stacks, scenario, outer_frame, blocks, transport
):
    profile = record_unharmed(stacks, scenario, transport=transport)
    kept = [sample for sample in profile.samples if sample.passes_through("kept")]
    assert live(profile, "kept") == [blocks * 1000]
    assert all(sample.passes_through(outer_frame) for sample in kept)


@on_both_transports
def test_each_report_from_a_signal_handler_is_recorded_or_counted_as_lost(stacks, transport):
    profile = record_unharmed(stacks, "interrupted_reports", transport=transport)
    recorded = profile.total("pool@report_in_handler", "inuse_objects")
    assert recorded + lost_samples(profile) == 200
    assert live(profile, "pool@") == [recorded]


@pytest.fixture(scope="module")
def stepped(tmp_path_factory):
    if platform.machine() != "x86_64":
        pytest.skip("it uses x86-64's trap flag")
    output = tmp_path_factory.mktemp("threads") / "stepped"
    return compile_program("stepped.c", libheaptap=True, output=output)


def test_sampling_goes_on_after_a_signal_handler_allocates_within_realloc(stepped):
    profile = record_unharmed(stepped, "reallocations", interval=4096)
    assert live(profile, "allocate_afterwards") == [1 << 20]


def test_sampling_goes_on_after_a_signal_handler_reports_within_a_report(stepped):
    profile = record_unharmed(stepped, "reports", interval=4096)
    assert live(profile, "pool@report_afterwards") == [1 << 20]


def test_no_one_byte_report_within_a_report_escapes_an_exact_profile(stepped):
    profile = record(stepped, "one_byte_reports")
    reported = int(profile.stdout.split()[0])
    assert profile.total("pool@", "alloc_objects") + lost_samples(profile) == reported


def test_threads_of_another_namespace_take_turns_with_the_locks():
    program = compile_program("threads_namespace.c", libheaptap=True)
    profile = record_unharmed(program, "foreign_threads")
    assert live(profile, "pool@report") == [WORKERS * 100 * 10]
