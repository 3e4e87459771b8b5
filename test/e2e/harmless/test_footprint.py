"""What profiling leaves in a process: memory, descriptors and waits."""

import json
import os
import re
import signal
from pathlib import Path

from daemon import Puppet, resident_bytes
from harness import BUILD, HEAPTAP, compile_program, heaptap, record, run, wait_until

KIB, MIB = 1 << 10, 1 << 20


def ring_bytes(pid):
    mappings = Path(f"/proc/{pid}/smaps").read_text()
    sizes = re.findall(r"heaptap-ring.*?\nRss: +(\d+)", mappings, re.S)
    return sum(map(int, sizes)) * KIB


def test_a_ring_that_was_filled_is_given_back_and_loses_nothing_later():
    puppet = Puppet(HEAPTAP, "record", "-i", 1, "-o", "out.heaptap", "--")
    for _ in range(3):
        puppet.churn("site_a", 200_000, 1)
        wait_until(lambda: 0 < ring_bytes(puppet.pid) <= 400 * KIB)
    puppet.exit()
    folded = heaptap("report", "out.heaptap", "--metric", "allocated", "--format", "folded",
                     "-o", "-")
    assert sum(int(line.split()[-1]) for line in folded.stdout.splitlines()
               if line.startswith("main;") and "site_a" in line) == 600_000


def test_reports_say_how_much_of_the_rss_is_the_profilers():
    """The puppet's blocks are only ids, so all that they add to its RSS is the live set."""
    puppet = Puppet(HEAPTAP, "record", "-i", 1, "--transport", "socket", "-o", "out.heaptap", "--")

    def measure_after(count):
        puppet.allocate("site_a", count)
        whole = resident_bytes(puppet.pid)

        def find_snapshot():
            result = heaptap("report", "out.heaptap", "--format", "json", "-o", "-", status=None)
            snapshots = json.loads(result.stdout)["snapshots"] if result.returncode == 0 else []
            return [rss for each in snapshots for rss in each["rss"] if rss["bytes"] == whole]

        return whole, wait_until(find_snapshot)[-1]["own_bytes"]

    before, after = measure_after(1), measure_after(100_000)
    assert after[0] - before[0] > MIB
    assert abs((after[1] - before[1]) - (after[0] - before[0])) < 256 * KIB
    assert "of it heaptap's" in puppet.exit().stderr


def test_a_program_sees_at_once_that_its_recorder_was_killed():
    puppet = Puppet(HEAPTAP, "record", "-i", 1, "-o", "out.heaptap", "--")
    assert puppet.churn("site_a", 1) == 1
    os.kill(puppet.process.pid, signal.SIGKILL)
    puppet.process.wait()

    # By the heartbeat alone, it would go on sampling for ten seconds more.
    assert puppet.churn("site_a", 1_000_000) < 200_000
    assert puppet.churn("site_a", 1) == 0


def test_loading_the_library_in_a_threaded_program_leaves_no_descriptor():
    program = compile_program("late_load.c")
    assert run(program, "late_load", BUILD / "client/libheaptap.so").stdout == "done\n"


def test_many_busy_workers_do_not_fill_a_ring_each():
    profile = record(compile_program("busy_workers.c"), "busy_workers")
    *rings, _ = profile.stdout.split()
    assert len(rings) == 32 and sum(map(int, rings)) * KIB < 32 * 8 * MIB / 3
    assert profile.total("churn", "alloc_objects") == 32 * 200_000
