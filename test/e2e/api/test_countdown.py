"""The inline countdown of <heaptap/heaptap.h>."""

import math
from pathlib import Path

import pytest

from daemon import read_line, start_daemon, start_session
from harness import compile_program, finish, record, run, start

COUNTDOWN_MOST = 65536
SITES = {"small": (1000, 40), "medium": (8, 5000), "large": (1, 100000)}  # count and size

in_both_styles = pytest.mark.parametrize("style", ["plain", "folded"])


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    output = tmp_path_factory.mktemp("countdown") / "countdown"
    return compile_program("countdown.c", libheaptap=True, output=output)


@in_both_styles
@pytest.mark.parametrize("interval", [4096, COUNTDOWN_MOST, 8 * COUNTDOWN_MOST])
def test_estimates_are_unbiased_below_and_above_the_cap(program, style, interval):
    rounds = interval // 16  # about 2,500 samples of the small blocks
    profile = record(program, "rounds", rounds, style, interval=interval, options=["--seed", 1])
    for site, (count, size) in SITES.items():
        chance = -math.expm1(-size / interval)
        deviation = size * math.sqrt(rounds * count * (1 - chance) / chance)
        error = profile.total(f"test@{site}", "alloc_space") - rounds * count * size
        assert abs(error) <= 4 * deviation + 1, site


@in_both_styles
def test_an_interval_of_1_records_every_block(program, style):
    profile = record(program, "rounds", 3, style)
    for site, (count, size) in {**SITES, "empty": (3, 0)}.items():
        assert profile.total(f"test@{site}", "alloc_objects") == 3 * count
        assert profile.total(f"test@{site}", "alloc_space") == 3 * count * size


def test_the_byte_just_past_the_cap_has_the_chance_of_any_other(program):
    profile = record(program, "past_the_cap", interval=COUNTDOWN_MOST, options=["--seed", 1])
    capped, sampled = map(int, profile.stdout.split()[:2])
    expected = capped / COUNTDOWN_MOST
    assert sampled == pytest.approx(expected, abs=3 * math.sqrt(expected))


def test_a_seed_repeats_the_samples(program):
    def estimates(seed):
        profile = record(program, "rounds", 50, "plain", interval=4096, options=["--seed", seed])
        return [profile.total(f"test@{site}", "alloc_space") for site in SITES]

    assert estimates(1) == estimates(1) != estimates(2)


def test_an_idle_countdown_notices_a_session_within_its_cap(program):
    start_daemon()
    process = start(program, "late_session")
    assert read_line(process.stdout) == "idle"
    session = start_session("-p", process.pid)
    assert finish(process, "\n").stdout == f"{COUNTDOWN_MOST}\ndone\n"

    # What the program said while it was idle has reached the session too.
    [sample] = session.stop("-o", "report.txt").samples
    assert (sample.labels["tag"], sample.values["inuse_space"]) == ("early", 1)
    assert "2.00 MiB reserved" in Path("report.txt").read_text()


def test_an_exact_heap_hears_of_every_block(program):
    assert run(program, "exact").stdout == "done\n"
    assert record(program, "exact", interval="1M").stdout == "done\n"
