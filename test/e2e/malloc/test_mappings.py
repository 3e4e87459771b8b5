import pytest

from harness import TRANSPORTS, compile_program, record

UNIT = 65536


@pytest.mark.parametrize("transport", TRANSPORTS)
@pytest.mark.parametrize("allocator", ["", "libjemalloc.so.2", "libtcmalloc_minimal.so.4"])
def test_mappings_are_followed_through_partial_unmaps_and_moves(transport, allocator):
    profile = record(
        compile_program("mappings.c"),
        interval="512k",
        options=["--mmap", "--transport", transport],
        env={"LD_PRELOAD": allocator},
    )

    def units(site, metric):
        return profile.total(f"mmap@{site}", metric) / UNIT

    assert profile.stdout == "refused 3\n"
    live = {
        "trimmed": 7, "split": 6, "covered": 7, "covering": 2, "before_move": 0, "moved": 100,
        "refused": 3, "not_ours": 0, "churn": 3,
    }
    assert {site: units(site, "inuse_space") for site in live} == live
    assert units("split", "alloc_space") == 10
    assert profile.total("mmap@split", "inuse_objects") == 3
    assert units("churn", "alloc_space") == 3 * (2000 * 3 + 1)
    assert units("main", "inuse_space") == sum(live.values()) - live["churn"]


def test_mappings_are_left_out_unless_asked_for():
    assert record(compile_program("mappings.c")).heaps == {"libc.malloc"}
