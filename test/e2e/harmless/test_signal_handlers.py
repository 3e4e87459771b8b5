"""A signal handler may interrupt a sample anywhere, and never come back or come back twice."""

import platform

import pytest

from harness import TRANSPORTS, compile_program, record
from unharmed import live, lost_samples

BLOCKS, SIZE = 1000, 4096

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="it uses the trap flag")


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    output = tmp_path_factory.mktemp("signals") / "abandoned"
    return compile_program("abandoned.c", "-Wl,-z,now", libheaptap=True, output=output)


def assert_exact_afterwards(profile):
    assert live(profile, "pool@afterwards", "mmap@report_afterwards") == [2 * BLOCKS, 2 * SIZE]
    assert profile.total("pool@afterwards", "alloc_space") == 4 * BLOCKS
    assert "dropped" not in profile.stderr


def interruptions(profile):
    return int(profile.stdout.split()[0])


# Stepping takes time with the square of a report's length. The kinds share most of their code, so
# only the first jumps out of every instruction.
@pytest.mark.parametrize("kind, transport, stride", [
    ("plain", "ring", 1), ("ordered", "ring", 5), ("threaded", "ring", 5), ("mmap", "ring", 11),
    ("plain", "socket", 7), ("threaded", "socket", 11), ("mmap", "socket", 17),
])
def test_sampling_goes_on_after_a_jump_out_of_any_instruction(program, kind, transport, stride):
    profile = record(program, "jumps", kind, stride, options=["--mmap", "--transport", transport])
    assert_exact_afterwards(profile)
    assert kind == "mmap" or 0 < lost_samples(profile) <= interruptions(profile)


@pytest.mark.parametrize("transport", TRANSPORTS)
@pytest.mark.parametrize("kind", ["plain", "threaded"])
def test_a_child_forked_at_any_instruction_returns_into_the_sample(program, kind, transport):
    options = ["--mmap", "--no-leaks", "--transport", transport]
    profile = record(program, "forks", kind, options=options)
    assert_exact_afterwards(profile)
    assert profile.total("pool@in_child", "alloc_space") == interruptions(profile) > 0


def test_a_child_forked_in_the_free_of_a_range_returns_into_it(program):
    assert_exact_afterwards(record(program, "forks_in_a_range", options=["--mmap", "--no-leaks"]))
