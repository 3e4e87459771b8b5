"""Accounts of real processes give each resident byte the right owner."""

import json
import re
from pathlib import Path

import pytest
from pytest import approx

from daemon import (process_status, read_line, read_until, resident_bytes, start_daemon,
                    start_session)
from harness import HEAPTAP, compile_program, finish, heaptap, start, wait_until

MIB = 1 << 20
PINNED, DENSE = 4000 * 10_000, 40_000 * 200


class Account:
    """The folded stacks of --metric resident."""

    def __init__(self, source, *options):
        heaptap("report", source, "--metric", "resident", "-o", "account.folded", *options)
        lines = Path("account.folded").read_text().splitlines()
        self.rows = [(line.rpartition(" ")[0].split(";"), int(line.split()[-1])) for line in lines]

    def of(self, *frames):
        """The bytes of the stacks that have a frame ending in each of these."""
        return sum(size for stack, size in self.rows
                   if all(any(name.endswith(frame) for name in stack) for frame in frames))


def occupant():
    return compile_program("occupant.c", libheaptap=True), "steps"


def step(process, name):
    print(name, file=process.stdin, flush=True)
    return int(read_line(process.stdout).split()[0])


def recorded(*steps, env=None, options=("-i", "4K")):
    """Returns the last account, and the last RSS and free bytes that the program saw."""
    answers = heaptap("record", "--seed", 1, *options, "-o", "run.heaptap", "--", *occupant(),
                      stdin=" ".join(steps), env=env).stdout
    rss, free = map(int, answers.splitlines()[-1].split())
    return Account("run.heaptap@end"), rss, free


@pytest.mark.parametrize("heap", ["fill", "arenas"])
def test_each_part_has_its_bytes_and_they_add_up_to_the_rss(heap):
    account, rss, free = recorded(heap, "others")
    assert account.of() == approx(rss, rel=0.03)
    assert account.of("[no known owner]") < rss / 200
    assert account.of("[freed but resident]") == approx(free, rel=0.03)
    assert account.of("[pinned by]", "pinning_block") == approx(PINNED, rel=0.1)
    assert account.of("[pinned by]", "dense_block") < PINNED / 50
    assert account.of("[live blocks]", "dense_block") == approx(DENSE, rel=0.1)

    # A huge page may be resident for a byte.
    assert 4 * MIB <= account.of("[live blocks]", "sparse_table") <= 8 * MIB
    assert 8 * MIB <= account.of("[anonymous mappings]", "own_mapping") <= 10 * MIB
    assert 4 * MIB <= account.of("[thread stacks]", "deep worker") <= 16 * MIB
    assert 5 * MIB <= account.of("[globals]", "/occupant") <= 10 * MIB
    assert account.of("[shared memory]", "shared_mapping") == 2 * MIB
    assert account.of("/data.bin", "file_mapping") == 3 * MIB
    assert account.of("[code and files]", "/libc.so.6") > MIB / 2
    assert account.of("[heaptap itself]") > 0


def test_a_finished_run_shows_its_highest_account_and_end_the_last():
    start_daemon()
    process = start(HEAPTAP, "exec", *occupant())
    step(process, "nothing")
    session = start_session("-p", process.pid, interval="4K")
    sizes = []
    for name in ("fill", "trim"):
        sizes.append(step(process, name))
        session.dump()
    finish(process)
    heaptap("stop", session.id, "-o", "run.heaptap")
    assert [Account("run.heaptap").of(), Account("run.heaptap@end").of()] == approx(sizes, rel=0.05)


def test_a_command_that_ends_with_underscore_exit_gets_its_last_account():
    account, rss, _ = recorded("fill", "trim", "_exit")
    assert account.of() == approx(rss, rel=0.05)


def test_a_burst_of_snapshots_does_not_queue_an_account_for_each():
    recorded("fill", "snapshots")
    document = json.loads(heaptap("report", "run.heaptap", "--format", "json").stdout)
    snapshots, accounts = ([each for each in document[kind] if each.get("name") == "burst"]
                           for kind in ("snapshots", "accounts"))
    assert 1 <= len(accounts) < len(snapshots) / 2


def test_a_process_whose_main_thread_has_exited_still_gets_accounts():
    top = start(HEAPTAP, "top", "--metric", "resident", "--", *occupant())
    print("leave", file=top.stdin, flush=True)
    assert "libc.so.6" in read_until(top.stdout, "files       owner")


def test_a_process_whose_main_thread_has_exited_keeps_its_rss():
    process = start(HEAPTAP, "exec", *occupant())
    rss = step(process, "fill")
    print("leave", file=process.stdin, flush=True)
    wait_until(lambda: process_status(process.pid)["State"].startswith("Z"))
    listed, = json.loads(heaptap("ps", "--json").stdout)
    assert listed["rss_bytes"] == approx(rss, rel=0.05)


def test_only_what_was_measured_is_called_exact():
    recorded("fill")
    text = heaptap("report", "run.heaptap@end", "--metric", "resident").stdout
    assert re.search(r"exact +freed but resident$", text, re.MULTILINE)
    assert re.search(r"% +live blocks$", text, re.MULTILINE)
    assert re.search(r"% +allocator overhead$", text, re.MULTILINE)


@pytest.mark.parametrize("allocator", ["jemalloc.so.2", "tcmalloc_minimal.so.4", "mimalloc.so.2"])
def test_other_allocators_add_up_and_blame_the_survivors(allocator):
    account, rss, _ = recorded("slabs", env={"LD_PRELOAD": f"lib{allocator}"})
    assert account.of() == approx(rss, rel=0.03)
    assert account.of("[no known owner]") < rss / 20
    assert account.of("[live blocks]", "dense_block") == approx(DENSE, rel=0.1)
    assert account.of("[freed but resident]") == approx(190_000 * 210, rel=0.2)
    guilty = account.of("pinned by]", "surviving_buffer")
    assert guilty > 10 * account.of("pinned by]", "dense_block")
    assert guilty > 16 * MIB  # with no walk, only pages with a sample count: about half


def test_a_custom_heap_is_shown_within_the_memory_that_it_is_carved_from():
    account, rss, _ = recorded("carve")
    assert account.of() == approx(rss, rel=0.05)
    assert account.of("[anonymous mappings]", "[heap pool]", "pool_block") == 12 * MIB
    assert account.of("[anonymous mappings]", "pool_region") == 4 * MIB
    assert account.of("numbered_block") == 0


@pytest.mark.parametrize("options", [(), ("--mmap",)], ids=["default", "mmap"])
def test_mappings_are_followed_as_they_are_moved_and_cut(options):
    account, _, _ = recorded("reshape", options=options)
    assert account.of("own_mapping") == 0
    assert account.of("pool_region") == 14 * MIB
    assert 8 * MIB <= account.of("[anonymous mappings]") - 14 * MIB <= 10 * MIB
    assert account.of("[no known owner]") == approx(2 * MIB, abs=MIB / 4)

    heaptap("report", "run.heaptap", "-o", "run.json")
    assert ('"mmap"' in Path("run.json").read_text()) == bool(options)


def test_in_a_late_session_earlier_blocks_are_one_part():
    start_daemon()
    process = start(HEAPTAP, "exec", *occupant())
    step(process, "fill")
    session = start_session("-p", process.pid)
    step(process, "others")
    heaptap("dump", session.id, "-o", "late.heaptap")

    account = Account("late.heaptap@end")
    assert account.of() == approx(resident_bytes(process.pid), rel=0.03)
    assert account.of("[earlier blocks]") == approx(DENSE * 1.1, rel=0.05)
    assert account.of("from before the session", "[freed but resident]") == approx(PINNED, rel=0.05)
    assert account.of("[no known owner]") == 0
    assert account.of("own_mapping") >= 8 * MIB and account.of("dense_block") == 0
