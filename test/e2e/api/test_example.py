"""The toy server of docs/examples, whose figures docs/instrumenting.md quotes."""

from collections import Counter

import pytest

from harness import BUILD, record, run

TOY_SERVER = BUILD / "docs/examples/toy_server"

# Of 2,000 checkouts, one in four is declined and leaks four records of 512 bytes.
LEAKED_BLOCKS = 2000 // 4 * 4
LEAKED_BYTES = LEAKED_BLOCKS * 512

pytestmark = pytest.mark.skipif(not TOY_SERVER.exists(), reason="built with -Dexamples=false")


def totals_by_stack(profile):
    totals = Counter()
    for sample in profile.samples:
        for metric, value in sample.values.items():
            totals[sample.labels["heap"], tuple(sample.frames), metric] += value
    return totals


def test_the_leak_is_all_that_stays_live_in_the_named_heaps():
    profile = record(TOY_SERVER)
    assert profile.stdout == run(TOY_SERVER).stdout
    assert profile.total("shop.pool@handle_checkout", "inuse_objects") == LEAKED_BLOCKS
    assert profile.total("shop.pool@handle_checkout", "inuse_space") == LEAKED_BYTES
    assert profile.total("shop.pool@", "inuse_space") == LEAKED_BYTES
    assert profile.total("shop.arena@", "inuse_space") == 0


def test_sampling_finds_the_leak():
    profile = record(TOY_SERVER, interval=4096, options=["--seed", 1])
    # About 235 samples, so five standard deviations are 31%.
    leaked = profile.total("shop.pool@handle_checkout", "inuse_space")
    assert leaked == pytest.approx(LEAKED_BYTES, rel=0.31)
    assert profile.total("shop.arena@", "inuse_space") == 0


def test_both_transports_give_the_same_exact_profile():
    ring = record(TOY_SERVER, options=["--transport", "ring"])
    socket = record(TOY_SERVER, options=["--transport", "socket"])
    assert ring.heaps == {"libc.malloc", "shop.arena", "shop.pool"}
    assert totals_by_stack(ring) == totals_by_stack(socket)
