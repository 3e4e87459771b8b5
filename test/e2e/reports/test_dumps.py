"""Dumps that the real jemalloc and gperftools write, beside what jeprof and pprof make of them."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest

import pprof
from fleet import real_pprof
from harness import compile_program, heaptap, run, tool

KEPT = {"keep_large": 4 << 20, "keep_small": 128 * 10000, "keep_in_handler": 1 << 20}


def build(*flags):
    return compile_program("dumped.cc", *flags, output="app").resolve()


def jemalloc_dump(program, *arguments, options="lg_prof_sample:0", preload="libjemalloc.so.2"):
    tool("jeprof")
    before = set(Path().glob("jeprof.*.heap"))
    run(program, *arguments,
        env={"LD_PRELOAD": preload, "MALLOC_CONF": f"prof:true,prof_final:true,{options}"})
    (dump,) = set(Path().glob("jeprof.*.heap")) - before
    return dump


def gperftools_dump(program):
    run(program, env={"LD_PRELOAD": "libtcmalloc.so.4", "HEAPPROFILE": "tc"})
    return Path("tc.0001.heap")


def totals(path):
    (heap,) = json.loads(heaptap("report", path, "--format", "json", "-o", "-").stdout)["heaps"]
    return heap


def innermost(path):
    """The live bytes of the stacks that end in each function."""
    sums = {}
    for line in heaptap("report", path, "--format", "folded", "-o", "-").stdout.splitlines():
        stack, size = line.rsplit(" ", 1)
        sums[stack.split(";")[-1]] = sums.get(stack.split(";")[-1], 0) + int(size)
    return sums


def pprof_total(path, sample_type):
    options = ["-top", "-symbolize=none", "-unit=B", f"-sample_index={sample_type}"]
    text = run(*real_pprof(), *options, path)
    return int(re.search(r"of (\d+)B? total", text.stdout)[1])


def report(path):
    return " ".join(heaptap("report", path).stdout.split())


@pytest.mark.parametrize("metric, unit, option", [("live", "bytes", "--inuse_space"),
                                                  ("allocated", "blocks", "--alloc_objects")])
def test_a_sampled_jemalloc_dump_has_the_totals_that_jeprof_gives(metric, unit, option):
    program = build()
    dump = jemalloc_dump(program, options="lg_prof_sample:15,prof_accum:true")

    # jeprof takes seconds to name the libraries' calls, on which no total depends.
    Path("bare.heap").write_text(dump.read_text().split("MAPPED_LIBRARIES")[0])
    text = run("jeprof", "--text", "--show_bytes", option, program, "bare.heap").stdout
    expected = int(re.search(r"Total: (\d+)", text)[1])
    assert totals(dump)[metric][unit] == pytest.approx(expected, rel=0.01)


def test_a_gperftools_dump_has_the_totals_that_pprof_gives():
    dump = gperftools_dump(build())
    heap = totals(dump)
    assert heap["live"]["bytes"] == pprof_total(dump, "inuse_space")
    assert heap["allocated"]["bytes"] == pprof_total(dump, "alloc_space")
    assert heap["allocated"]["bytes"] - heap["live"]["bytes"] >= 4096 * 1000


def test_tcmallocs_sample_has_the_total_that_pprof_gives_and_nothing_allocated():
    sample = run(build("-DSAMPLE", "-ltcmalloc"), env={"TCMALLOC_SAMPLE_PARAMETER": 32768}).stdout
    Path("sample.heap").write_text(sample)
    heap = totals("sample.heap")
    assert heap["live"]["bytes"] == pytest.approx(pprof_total("sample.heap", "space"), rel=0.01)
    assert "allocated" not in heap and "peak" not in heap
    assert innermost("sample.heap")["keep_large"] == 4 << 20

    text = report("sample.heap")
    assert "sampled every 32.0 KiB" in text and "exact" not in text


@pytest.mark.parametrize("make_dump, flags", [
    (jemalloc_dump, "-pie"),
    (jemalloc_dump, "-no-pie -Wl,--build-id=none"),
    (gperftools_dump, "-no-pie -fuse-ld=lld"),
])
def test_stacks_are_named_and_end_at_the_allocators_caller(make_dump, flags):
    dump = make_dump(build(*flags.split()))
    assert KEPT.items() <= innermost(dump).items()
    text = report(dump)
    assert "dumped.cc:20" in text and "no names" not in text


def test_the_frames_of_a_jemalloc_that_is_linked_in_are_left_out():
    dump = jemalloc_dump(build("-l:libjemalloc_pic.a"), preload="")
    assert KEPT.items() <= innermost(dump).items()
    assert "allocated" not in totals(dump)


def test_a_missing_binary_gives_no_names_until_it_is_put_beside_the_dump():
    program = build()
    Path("copied").mkdir()
    dump = shutil.move(jemalloc_dump(program), "copied")
    program.rename("elsewhere")
    assert f"{program} is not here; put the build that ran in the dump's folder" in report(dump)
    assert "build it with -g" not in report(dump)
    assert sorted(size for name, size in innermost(dump).items() if name.startswith("app+0x")) == (
        sorted(KEPT.values()))

    shutil.copy("elsewhere", "copied/app")
    assert KEPT.items() <= innermost(dump).items()


def test_another_build_gives_no_names_whatever_its_age():
    dump = jemalloc_dump(build())
    os.utime(build("-DSHIFT"), (0, 0))
    assert "app is another build" in report(dump)
    assert "keep_" not in report(dump)


def test_a_later_build_with_the_same_code_gives_no_names():
    dump = jemalloc_dump(build())
    later = dump.stat().st_mtime + 1
    os.utime(build("-Dkeep_large=keep_other"), (later, later))
    assert "app is newer than the dump" in report(dump)
    assert "keep_" not in report(dump)


def test_a_stripped_programs_dump_is_named_later_from_its_debug_file():
    program = build()
    Path("debug").mkdir()
    shutil.copy(program, "debug/app")
    run("strip", program)
    heaptap("symbolize", jemalloc_dump(program), "--debug-dir", "debug", "-o", "named.heaptap")
    assert KEPT.items() <= innermost("named.heaptap").items()


def test_dumps_of_two_runs_are_compared_merged_and_drawn():
    program = build()
    first, second = jemalloc_dump(program, 1000), jemalloc_dump(program, 9192)
    assert re.search(r"\+1\.00 MiB.*keep_small", heaptap("diff", first, second).stdout)

    heaptap("merge", first, second, "-o", "both.pb.gz")
    samples = pprof.read(Path("both.pb.gz"))
    assert pprof.total(samples, "keep_small", "inuse_space") == 128 * (1000 + 9192)
    assert {s.labels["pid"] for s in samples} == {d.name.split(".")[1] for d in (first, second)}
    assert "one process" not in report("both.pb.gz")

    heaptap("flamegraph", first, "-o", "first.svg")
    assert "keep_large" in Path("first.svg").read_text()


def test_merging_two_dumps_of_one_process_has_a_warning():
    run(build(), env={"LD_PRELOAD": "libtcmalloc.so.4", "HEAPPROFILE": "tc",
                      "HEAP_PROFILE_INUSE_INTERVAL": 4 << 20})
    heaptap("merge", "tc.0001.heap", "tc.0002.heap", "-o", "both.heaptap")
    assert "tc.0001.heap and tc.0002.heap seem to be dumps of one process" in report("both.heaptap")
