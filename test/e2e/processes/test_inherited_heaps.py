"""A forked child holds its parent's blocks, sums count them once, and the dead hold nothing."""

import json
import re
from pathlib import Path

import pytest

from daemon import listing, profile_from, read_line, start_daemon, start_session
from harness import HEAPTAP, TRANSPORTS, compile_program, heaptap, start, wait_until

SIZE = 10000
MIB = 1 << 20


def program():
    return compile_program("heirs.c", libheaptap=True)


def record(scenario, *options):
    """Returns the first line that the program printed."""
    result = heaptap("record", "-i", 1, "--wait-all", "-o", "r.heaptap", *options, "--",
                     program(), scenario)
    assert "warning" not in re.sub(".*(killed by|SIGKILL).*", "", result.stderr)
    return result.stdout.partition("\n")[0]


def through(site, metric, *options, file="r.heaptap"):
    folded = heaptap("report", file, "--metric", metric, "--format", "folded", "-o", "-", *options)
    return sum(int(line.split()[-1]) for line in folded.stdout.splitlines() if f";{site}" in line)


def exported(*options, file="r.heaptap"):
    return json.loads(heaptap("report", file, "--format", "json", "-o", "-", *options).stdout)


def timeline(file):
    """The live bytes of all processes at each snapshot."""
    profile = exported(file=file)
    sums = [0] * len(profile["snapshots"])
    for part in profile["heaps"][0]["parts"]:
        last = 0
        for point in part["timeline"]:
            for later in range(point["snapshot"], len(sums)):
                sums[later] += point["live_bytes"] - last
            last = point["live_bytes"]
    return sums


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_a_daemon_has_what_its_ancestors_loaded_and_is_not_blamed_for_it(transport):
    pid = record("daemonizes_twice", "--transport", transport)
    assert through("load", "peak", "--pid", pid) == 60 * SIZE
    assert through("serve", "peak", "--pid", pid) == MIB
    assert through("load", "allocated") == through("load", "live") == 100 * SIZE
    assert through("load", "live", "--pid", pid) == 0
    heaptap("check", "r.heaptap", "--pid", pid, "--max-leaked", MIB)
    heaptap("check", "r.heaptap", "--pid", pid, "--max-peak", MIB + 60 * SIZE - 1, status=1)


@pytest.mark.parametrize("transport", TRANSPORTS)
@pytest.mark.parametrize("scenario", ["parent_moves_on", "with_no_handlers"])
def test_a_child_that_is_killed_held_the_blocks_of_the_moment_of_its_fork(scenario, transport):
    pid = record(scenario, "--transport", transport)
    assert through("load", "peak", "--pid", pid) == 100 * SIZE
    assert through("load", "live", "--pid", pid) == 50 * SIZE
    assert through("later", "peak", "--pid", pid) == 0


def test_other_threads_may_be_in_the_middle_of_a_record():
    record("beside_busy_threads")
    profile = exported("--focus", "^load$")
    children = [part for part in profile["heaps"][0]["parts"] if not part["allocated"]["bytes"]]
    heirs = [profile["processes"][part["process"]] for part in children if part["sites"]]

    # A child knows nothing of its blocks if its fork came while their table was being enlarged.
    assert len(children) == 40 and len(heirs) >= 34
    for child in heirs:
        assert through("load", "live", "--pid", child["pid"]) == 50 * SIZE


def test_what_only_a_killed_child_still_held_is_live_at_the_end():
    record("parent_frees_and_child_is_killed")
    assert through("load", "live") == 100 * SIZE


def test_heaps_that_are_registered_after_the_fork_stay_apart():
    record("each_adds_a_heap", "--heap", "*.pool")
    peaks = {heap["name"]: heap["peak"]["bytes"] for heap in exported()["heaps"]}
    assert peaks == {"parent.pool": 100, "child.pool": 5000}


def test_children_do_not_raise_the_sampled_peak_of_their_parents_heap():
    peaks = []
    for seed in range(1, 9):
        heaptap("record", "--seed", seed, "-o", "r.heaptap", program(), "forks_from_a_steady_heap")
        peaks.append(exported()["heaps"][0]["peak"]["bytes"])
        assert heaptap("check", "r.heaptap", "--max-peak", "1050k", status=None).returncode != 1
    assert sum(peaks) / len(peaks) == pytest.approx(MIB, rel=0.08)


def test_copies_for_children_stay_within_the_memory_budget():
    result = heaptap("record", "-i", 1, "--max-memory", "100M", "-o", "r.heaptap", program(),
                     "more_workers_than_there_is_room_for")
    assert "inherited are left out" in result.stderr and "ended early" not in result.stderr


def test_accounts_and_searches_stay_within_the_memory_budget():
    result = heaptap("record", "-i", 1, "--max-memory", "32M", "-o", "r.heaptap", program(),
                     "more_workers_than_there_is_room_for")
    assert "Leaked" in result.stderr and "ended early" not in result.stderr


def test_a_child_that_goes_on_to_exec_is_given_no_copy():
    record("goes_on_to_exec")
    parts = exported()["heaps"][0]["parts"]
    copies = [part for part in parts if any("inherited" in site for site in part["sites"])]

    # One that the scheduler holds up for long may be taken to be staying.
    assert len(copies) < 10
    assert through("later", "allocated") == 20 * 77
    assert through("load", "live") == 0


def test_a_sum_counts_a_block_once_for_as_long_as_any_process_holds_it():
    start_daemon()
    session = start_session("-n", "heirs")
    server = start(HEAPTAP, "exec", program(), "three_workers")
    print(file=server.stdin, flush=True)
    workers = sorted({int(read_line(server.stdout)) for _ in range(4)} - {server.pid})

    def live(*options):
        heaptap("dump", session.id, "-o", "r.heaptap")
        return through("load", "live", *options) / SIZE

    def drop(pid, first, end):
        Path(f"orders-{pid}").write_bytes(bytes([first, end]))
        assert int(read_line(server.stdout)) == pid

    def end(pid):
        Path(f"orders-{pid}").write_bytes(bytes(2))
        wait_until(lambda: live() >= 0 and any(
            process["pid"] == pid and process["ending"] != "running"
            for process in exported()["processes"]))

    assert [live(), live("--pid", workers[0]), live("--pid", workers[1], "--pid", workers[2])] \
        == [100, 100, 100]
    wait_until(lambda: live() and "resident (PSS)" in heaptap("report", "r.heaptap").stdout)
    drop(server.pid, 0, 50)
    drop(workers[0], 0, 30)
    drop(workers[1], 0, 20)
    drop(workers[2], 0, 10)
    assert [live(), live("--pid", server.pid), live("--pid", workers[0])] == [90, 50, 70]
    end(workers[2])
    assert [live(), live("--pid", workers[2])] == [80, 90]
    end(server.pid)
    assert [live(), through("load", "allocated") / SIZE] == [80, 100]
    assert 100 * SIZE <= max(timeline("r.heaptap")) < 101 * SIZE
    assert 80 * SIZE <= timeline("r.heaptap")[-1] < 81 * SIZE


def test_a_process_that_has_ended_holds_nothing_unless_its_end_is_asked_for():
    start_daemon()
    server = start(HEAPTAP, "exec", program(), "a_child_for_each_request")
    wait_until(lambda: listing("ps"))
    session = start_session("-p", server.pid)
    for _ in range(10):
        print(file=server.stdin, flush=True)
        child = int(read_line(server.stdout))
    wait_until(lambda: session.dump().total("serve", "inuse_space") == 0)

    heaptap("dump", session.id, "-o", "r.heaptap")
    assert through("serve", "allocated") == 10 * MIB
    assert through("serve", "live", "--pid", child) == MIB
    assert timeline("r.heaptap")[-1] < MIB

    server.stdin.close()
    wait_until(session.ended_because)
    assert profile_from("stop", session.id).total("serve", "inuse_space") == 10 * MIB


def test_the_dead_do_not_pass_for_growth_when_the_last_process_ends():
    start_daemon()
    server = start(HEAPTAP, "exec", program(), "a_child_for_each_request")
    wait_until(lambda: listing("ps"))
    session = start_session("-p", server.pid, "-o", "r.heaptap")
    for request in range(6):
        print(file=server.stdin, flush=True)
        read_line(server.stdout)
        if request == 2:
            wait_until(lambda: session.dump("--name", "early").total("serve", "inuse_space") == 0)
    server.stdin.close()
    wait_until(session.ended_because)

    assert through("serve", "live", file=f"r.heaptap@end-{server.pid}") == 0
    assert "serve" not in heaptap("diff", "r.heaptap@early", "r.heaptap").stdout
