from pathlib import Path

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


def test_an_unmap_counts_when_it_is_a_tail_call_from_a_destructor():
    Path("a.c").write_text("""
        #include <pthread.h>
        #include <sys/mman.h>
        static pthread_key_t key;
        static void release(void *scratch) { munmap(scratch, 65536); }
        static void *work(void *unused) {
            pthread_setspecific(key, mmap(0, 65536, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
            return unused;
        }
        int main(void) {
            pthread_t thread;
            pthread_key_create(&key, release);
            return pthread_create(&thread, 0, work, 0) || pthread_join(thread, 0);
        }""")
    profile = record(compile_program(Path("a.c")), options=["--mmap"])
    assert profile.total("mmap@work", "alloc_space") == UNIT
    assert profile.total("mmap@work", "inuse_space") == 0
