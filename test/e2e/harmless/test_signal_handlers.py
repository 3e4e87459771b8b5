"""A signal handler may interrupt a sample anywhere, and never come back or come back twice."""

import platform

import pytest

from harness import TRANSPORTS, compile_program, record
from unharmed import live, lost_samples

BLOCKS, STEPS, SIZE = 1000, 900, 4096

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="it uses the trap flag")


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    output = tmp_path_factory.mktemp("signals") / "abandoned"
    return compile_program("abandoned.c", "-Wl,-z,now", libheaptap=True, output=output)


def assert_exact_afterwards(profile):
    assert live(profile, "pool@afterwards", "mmap@report_afterwards") == [2 * BLOCKS, 2 * SIZE]
    assert profile.total("pool@afterwards", "alloc_space") == 4 * BLOCKS
    assert "dropped" not in profile.stderr


@pytest.mark.parametrize("transport", TRANSPORTS)
@pytest.mark.parametrize("kind", ["plain", "ordered", "threaded", "mmap"])
def test_sampling_goes_on_after_a_jump_out_of_any_instruction(program, kind, transport):
    profile = record(program, "jumps", kind, options=["--mmap", "--transport", transport])
    assert_exact_afterwards(profile)
    assert kind == "mmap" or 0 < lost_samples(profile) <= STEPS


@pytest.mark.parametrize("transport", TRANSPORTS)
@pytest.mark.parametrize("kind", ["plain", "threaded"])
def test_a_child_forked_at_any_instruction_returns_into_the_sample(program, kind, transport):
    profile = record(program, "forks", kind, options=["--mmap", "--transport", transport])
    assert_exact_afterwards(profile)
    assert profile.total("pool@in_child", "alloc_space") == STEPS
