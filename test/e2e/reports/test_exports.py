"""The JSON and Perfetto exports, and what must hold in every format and every command."""

import json
import re
from collections import Counter
from pathlib import Path

import pytest

import perfetto
import pprof
from harness import ROOT, compile_program, heaptap

# test/unit/sample_profile.c has the figures in this recording.
SAMPLE = ROOT / "test/data/version1.heaptap"
GO_PROFILE = ROOT / "test/data/go_heap.pb.gz"
HOSTILE = "</script>\"';:\n\x1b[2J\udcff"
VISIBLE = "</script>\"';:\\x0a\\x1b[2J\\xff"


def exported(*arguments):
    return json.loads(heaptap("report", "--format", "json", *arguments).stdout)


def traced(*arguments):
    heaptap("report", "-o", "out.pftrace", *arguments)
    return perfetto.read("out.pftrace")


def stack_of(document, site):
    """Its frames, innermost first."""
    frames, index = [], site["stack"]
    while index is not None:
        frames.append(document["frames"][document["stacks"][index]["frame"]])
        index = document["stacks"][index].get("caller")
    return frames


def record_exported(name):
    program = compile_program("exported.c", libheaptap=True)
    heaptap(
        "record", "-i", 1, "--exclude-heap", "libc.malloc", "-o", "run.heaptap", "--", program, name
    )


def shown_bytes(text):
    number, unit = text.split()
    return pytest.approx(float(number) * 1024 ** ["B", "KiB", "MiB", "GiB"].index(unit), rel=0.005)


@pytest.mark.parametrize("interval", [1, 4096])
def test_every_format_gives_the_same_totals(interval):
    script = "kept = [str(n) * 99 for n in range(9999)]; import os; del kept[::2]; os._exit(0)"
    heaptap(
        "record", "-i", interval, "--seed", 1, "--every", "10ms", "-o", "run.heaptap",
        "--", "/usr/bin/python3", "-S", "-c", script, env={"PYTHONMALLOC": "malloc"},
    )
    for metric in "peak", "live", "allocated":
        kinds = "json", "pftrace", "pb.gz", "folded", "txt", "svg", "heaptap"
        heaptap("report", "run.heaptap", "--metric", metric, *(f"-oout.{kind}" for kind in kinds))

        (heap,) = json.loads(Path("out.json").read_text())["heaps"]
        total = heap[metric]["bytes"]
        assert total > 1_000_000
        (part,) = heap["parts"]
        assert sum(site[metric]["bytes"] for site in part["sites"]) == pytest.approx(total)
        assert exported("out.heaptap")["heaps"][0][metric] == heap[metric]

        (sequence,) = perfetto.read("out.pftrace").heaps
        figures = sequence.totals
        figures["live"] = figures["allocated"] - figures["freed"]
        # Each stack's whole bytes must also keep live within allocated, which costs a few.
        assert figures[metric] == pytest.approx(total, abs=16)

        column = "alloc_space" if metric == "allocated" else "inuse_space"
        for whole in (
            sum(sample.values[column] for sample in pprof.read(Path("out.pb.gz"))),
            sum(int(line.split()[-1]) for line in Path("out.folded").read_text().splitlines()),
        ):
            assert whole == pytest.approx(total, abs=1)

        size = r"([\d.]+ [KMG]iB)"
        assert total == shown_bytes(re.search(rf"{metric} +{size}", Path("out.txt").read_text())[1])
        assert total == shown_bytes(re.search(rf"malloc\s+{size}", Path("out.svg").read_text())[1])


def test_json_has_the_sites_stacks_and_timeline():
    document = exported(SAMPLE)
    assert (document["format"], document["version"]) == ("heaptap-profile", 1)
    assert (document["host"], document["start_time"], document["time"]) == ("till", 1700000000, 2)
    assert document["processes"][0]["signal"] == 9
    assert document["snapshots"][0] == {"time": 1, "rss": [{"process": 0, "bytes": 8192}]}

    malloc, arena = document["heaps"]
    (part,) = malloc["parts"]
    assert [step["live_bytes"] for step in part["timeline"]] == [3400, 0]
    assert part["live"]["bytes"] == 400
    assert malloc["peak"]["low"] < malloc["peak"]["bytes"] == 6400 < malloc["peak"]["high"]
    assert stack_of(document, part["sites"][0]) == [
        {"function": "grow", "module": "/bin/shop", "file": "pool.h", "line": 20, "inlined": True},
        {"function": "Pool::take()", "module": "/bin/shop", "file": "pool.cc", "line": 30},
        {"function": "main", "module": "/bin/shop", "file": "shop.cc", "line": 10},
    ]
    assert (arena["lost_samples"], arena["notices"][0]["kind"]) == (2, "warning")


def test_json_of_a_snapshot_has_no_peak_and_nothing_later():
    document = exported(f"{SAMPLE}@1s", "--heap", "libc.*")
    (heap,) = document["heaps"]
    assert "peak" not in heap and heap["live"]["bytes"] == 3400
    assert len(document["snapshots"]) == 1


def test_a_trace_has_a_dump_for_each_snapshot_and_symbols_with_inlined_calls():
    trace = traced(SAMPLE)
    assert trace.processes == {4211: "shop", 4212: "python3"}
    malloc, arena = trace.heaps
    assert arena.name == "arena [incomplete]"
    assert [
        (round(time / 1e9), totals["allocated"] - totals["freed"]) for time, totals in malloc.dumps
    ] == [(1, 3400), (2, 400)]
    assert trace.symbols["/bin/shop", bytes.fromhex("c0ffee"), 0x1200] == [
        ("grow", "pool.h", 20),
        ("Pool::take()", "pool.cc", 30),
    ]
    assert {tuple(name for _, name in stack) for stack in malloc.stacks} == {
        ("main", "Pool::take()"),
        ("main", "libfoo.so+0x1234"),
    }


def test_retagging_makes_no_total_in_a_trace_fall():
    record_exported("pool")
    (heap,) = traced().heaps
    assert heap.dumps[0][1] == Counter(allocated=1000, allocations=1)
    assert heap.totals == Counter(allocated=1500, freed=500, allocations=2, frees=1)
    assert traced("--tag", "pool").heaps[0].totals == Counter(allocated=1000, allocations=1)


def test_programs_that_shared_a_pid_stay_apart_in_a_trace():
    program = compile_program("gated.c")
    heaptap("record", "-i", 1, "-o", "run.heaptap", "--", "sh", "-c", f"exec '{program}' 0")
    pid = exported()["processes"][0]["pid"]
    processes = traced().processes
    assert processes.pop(pid) == "gated"
    assert list(processes.values()) == [f"sh (pid {pid})"]


def test_hostile_names_stay_text():
    record_exported(HOSTILE)
    replaced = HOSTILE[:-1] + "\ufffd"

    heaptap("report", "-o", "out.json")
    assert not re.search("[<\x1b]", Path("out.json").read_text())
    document = json.loads(Path("out.json").read_text())
    (heap,) = document["heaps"]
    (site,) = (site for site in heap["parts"][0]["sites"] if "tag" in site)
    assert heap["name"] == site["tag"] == replaced
    assert stack_of(document, site) == [{"function": replaced, "file": replaced, "line": 7}]
    assert replaced in [snapshot.get("name") for snapshot in document["snapshots"]]

    trace = traced()
    assert trace.heaps[0].name == re.sub("[\"':]", "_", VISIBLE)
    assert list(trace.symbols.values()) == [[(VISIBLE, VISIBLE, 7)]]

    text = heaptap("check", "run.heaptap", "--max-leaked", 0, status=1).stdout
    assert VISIBLE in text and "\x1b" not in text
    verdict = heaptap("check", "run.heaptap", "--max-leaked", 0, "--json", status=1).stdout
    assert json.loads(verdict)["checks"][0]["heap"] == replaced
    heaptap("check", "run.heaptap", "--write-baseline", "base.json")
    heaptap("check", "run.heaptap", "--baseline", "base.json", "--max-peak", "+0%")


READERS = [
    "report {}",
    "report {} --format json",
    "report {} -o out.pftrace",
    "flamegraph {} -o out.html",
    "diff {0} {0}",
    "merge {} -o -",
    "check {} --max-allocated 1G",
]


@pytest.mark.parametrize("command", READERS)
def test_a_go_profile_opens_in_every_command(command):
    assert heaptap(*command.format(GO_PROFILE).split()).stderr == ""


def test_a_go_profile_keeps_its_figures_in_the_exports():
    (heap,) = exported(GO_PROFILE, "--focus", "main.fill")["heaps"]
    assert "peak" not in heap
    assert (heap["live"]["bytes"], heap["allocated"]["bytes"]) == (100 * 4096, 300 * 4096)
    assert traced(GO_PROFILE, "--focus", "main.fill").heaps[0].totals == Counter(
        allocated=300 * 4096, freed=200 * 4096, allocations=300, frees=200
    )


@pytest.mark.parametrize("command", READERS)
def test_a_newer_recording_is_refused_by_name(command):
    data = SAMPLE.read_bytes()
    Path("newer").write_bytes(data[:8] + (99).to_bytes(4, "little") + data[12:])
    (line,) = heaptap(*command.format("newer").split(), status=2).stderr.splitlines()
    assert "newer" in line and "format version 99" in line


@pytest.mark.parametrize("ending, words", [(b"", "cut short"), (b"wrong", "damaged")])
def test_a_broken_recording_gives_what_can_be_read_and_a_warning(ending, words):
    Path("broken").write_bytes(SAMPLE.read_bytes()[:-5] + ending)
    document = exported("broken")
    assert document["heaps"][0]["live"]["bytes"] == 3400
    assert any(n["kind"] == "warning" and words in n["text"] for n in document["notices"])
    assert traced("broken").heaps[0].name == "libc.malloc [incomplete]"
    assert f"warning: broken: the recording is {words}" in heaptap("merge", "broken", "-o-").stdout
    assert words in heaptap("check", "broken", "--max-peak", "1G", status=2).stdout
