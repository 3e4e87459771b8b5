"""Folded stacks, other tools' pprof files, damaged dumps, and files that are only recognised."""

import gzip
import json
import math
import re
from pathlib import Path

import pytest

import pprof
from harness import ROOT, compile_program, heaptap, run, tool

FOLDED = "main;load;parse 4096\nmain;Pool::take(int, char) 100\nmain;load;parse 4\n"
JEMALLOC = "heap_v2/1024\n  t*: 2: 2048 [0: 0]\n@ 0x1001 0x2001\n  t*: 2: 2048 [0: 0]\n"
COUNTED = "heap profile: 3: 96 [5: 160] @ heapprofile\n3: 96 [5: 160] @ 0x1001\n"
MAP = "\nMAPPED_LIBRARIES:\n1000-3000 r-xp 00001000 fe:00 12 /absent/my app\n"


def write(content, name="in"):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def convert(path, kind, *options):
    return heaptap("report", path, "--format", kind, "-o", "-", *options).stdout


def figures(path, *options):
    heaps = json.loads(convert(path, "json", *options))["heaps"]
    return {heap["name"]: {metric: heap[metric] for metric in ("peak", "live", "allocated")
                           if metric in heap} for heap in heaps}


SAVINGS = {
    "plain": str.encode,
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "marked": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "blanks": lambda text: ("\n" + text.replace("\n", " \t\n\n")).encode(),
    "unended": lambda text: text.rstrip().encode(),
    "gzipped": lambda text: gzip.compress(text.encode()),
}


@pytest.mark.parametrize("save", SAVINGS.values(), ids=SAVINGS)
def test_text_is_read_however_it_was_saved(save):
    assert sorted(convert(write(save(FOLDED)), "folded").splitlines()) == [
        "heap;main;Pool::take(int, char) 100", "heap;main;load;parse 4100"]
    assert convert(write(save(JEMALLOC + MAP)), "folded") == (
        f"jemalloc;my app+0x2000;my app+0x1000 {2048 / (1 - math.exp(-1)):.0f}\n")


def test_tcmallocs_growth_stacks_are_what_it_allocated():
    write(COUNTED.replace("heapprofile", "growth").replace("3: 96", "5: 160") + MAP)
    assert figures("in") == {"tcmalloc.growth": {"allocated": {"bytes": 160, "blocks": 5}}}


def test_lines_are_counted_across_the_blocks_of_a_large_file():
    text = "a;bb 1\r\n" + "a;b 1\r\n" * 300_000
    assert figures(write(text)) == {"heap": {"live": {"bytes": 300_001}}}
    assert "in:300002: " in heaptap("report", write(text + "oops\r\n"), status=2).stderr


@pytest.mark.parametrize("metric", ["peak", "live", "allocated"])
def test_folded_stacks_are_of_the_metric_that_is_given_and_have_no_blocks(metric):
    assert figures(write(FOLDED), "--metric", metric) == {"heap": {metric: {"bytes": 4200}}}
    text = convert("in", "text", "--metric", metric)
    assert "0 blocks" not in text and "exact" not in text and "taken as live" not in text


def test_the_lack_of_blocks_survives_conversion():
    heaptap("report", write(FOLDED), "-o", "out.heaptap")
    heaptap("report", "out.heaptap", "-o", "out.pb.gz")
    assert {tuple(sample.values) for sample in pprof.read(Path("out.pb.gz"))} == {("inuse_space",)}
    assert figures("out.pb.gz") == {"heap": {"live": {"bytes": 4200}}}
    assert "taken as live bytes" in " ".join(convert("out.pb.gz", "text").split())
    assert "only bytes" in heaptap("report", "out.pb.gz", "--blocks", status=2).stderr


def test_our_folded_stacks_come_back_with_their_heaps_and_losses():
    ours = convert(ROOT / "test/data/version1.heaptap", "folded", "--metric", "live")
    again = convert(write(ours), "folded")
    assert re.sub(r" \[.*\];", ";", again) == re.sub(r" \[.*\];", ";", ours)

    text = " ".join(convert("in", "text").split())
    assert "warning: python3 (pid 4212): 2 samples were dropped" in text
    assert "warning: arena: lost 7 frees" in text


def test_what_one_heap_allocated_is_not_taken_for_live():
    write("libc.malloc;main;load 10\npool [allocated];main;take 700\n")
    assert figures("in") == {"libc.malloc": {"live": {"bytes": 10}}}
    assert "the heap pool is left out" in convert("in", "text")
    assert figures("in", "--metric", "allocated") == {"pool": {"allocated": {"bytes": 700}}}


def field(number, value):
    """A protobuf field of an integer or of bytes."""
    def varint(n):
        return bytes([n & 127 | 128]) + varint(n >> 7) if n > 127 else bytes([n])
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def pprof_file(*types):
    """One sample, with the values 10, 200, 3000 and so on, and a period of one byte."""
    strings = ["", "count", "bytes", *(name.split("/")[0] for name in types)]
    return write(b"".join([
        *(field(1, field(1, 3 + i) + field(2, strings.index(name.split("/")[1])))
          for i, name in enumerate(types)),
        field(2, b"".join(field(2, i * 10**i) for i in range(1, len(types) + 1))),
        *(field(6, string.encode()) for string in strings),
        field(11, field(2, 2)), field(12, 1),
    ]))


BOTH = {"allocated": {"blocks": 10, "bytes": 200}, "live": {"blocks": 3000, "bytes": 40000}}


@pytest.mark.parametrize("types, expected", [
    (["Total malloc count/count", "Total malloc size/bytes", "Unreleased malloc count/count",
      "Unreleased malloc size/bytes"], BOTH),
    (["Total count/count", "Total size/bytes", "Unreleased count/count", "Unreleased size/bytes"],
     BOTH),
    (["alloc-samples/count", "alloc-size/bytes", "inuse-objects/count", "inuse-space/bytes"], BOTH),
    (["exception/count", "alloc_samples/count", "alloc_size/bytes"],
     {"allocated": {"blocks": 200, "bytes": 3000}}),
    (["alloc_in_new_tlab_objects/count", "alloc_in_new_tlab_bytes/bytes",
      "alloc_outside_tlab_bytes/bytes", "alloc_sample_bytes/bytes"],
     {"allocated": {"bytes": 3200}}),
    (["inuse-objects/count", "allocations/bytes"], {"allocated": {"bytes": 200}}),
])
def test_other_profilers_sample_types_are_known(types, expected):
    assert figures(pprof_file(*types)) == {"heap": expected}
    assert "sampling interval unknown" in convert("in", "text")


@pytest.mark.parametrize("content, warning", [
    (JEMALLOC, "may be cut short"),
    (COUNTED.replace("3: 96", "4: 128", 1) + MAP, "some are missing"),
])
def test_a_dump_that_lacks_stacks_has_a_warning(content, warning):
    text = " ".join(convert(write(content), "text").split())
    assert "warning: the dump" in text and warning in text


@pytest.mark.parametrize("content, complaint", [
    (FOLDED + "main;load 1,024\n", "in:4: a folded stack ends with a space and its bytes"),
    (FOLDED + "main;load -5\n", "this one ends with '-5'"),
    ("main;load 10 20\nmain 5 0\n", "give the two profiles to 'heaptap diff'"),
    (FOLDED + "main;\0 1\n", "in:4: this line has a NUL byte"),
    ("f;" * 65537 + " 1\n", "in:1: this stack is over the limit"),
    ("f" * (17 << 20), "in:1: this line is over the limit"),
    (gzip.compress(FOLDED.encode())[:-9], "cut short"),
    (JEMALLOC + "@ 0x1001\n", "in:5: the last stack has no line 't*:'"),
    (JEMALLOC + "@ 0x1001 main\n", "in:5: expected an address such as 0x401136, and found 'main'"),
    (COUNTED + "3: 96 [5", "in:3: expected figures"),
    ((COUNTED + MAP) * 2, "holds several dumps"),
    ("heap profile: 1: 2 [3: 4] @ heap/1048576\n", "in:1: this is a Go profile in text"),
    ("heap profile: 1: 2 [3: 4] @ other\n", "does not know how this kind of dump was sampled"),
    ("%warn\n%warn This heap profile has no data\n", "TCMALLOC_SAMPLE_PARAMETER"),
    ("desc: (none)\ncmd: ./app\ntime_unit: i\n", "is a massif file"),
    (gzip.compress(b"v 10400 3\nX ./app\n"), "is a heaptrack file; convert it"),
], ids=lambda value: value[:30] if isinstance(value, str) else "gzipped")
def test_a_file_that_cannot_be_read_is_refused_with_its_cause(content, complaint):
    assert complaint in heaptap("report", write(content), status=2).stderr


def test_the_advice_for_a_heaptrack_file_leads_to_its_figures():
    run(tool("heaptrack"), "-o", "tracked", compile_program("dumped.cc").resolve())
    (tracked,) = Path().glob("tracked.*")
    advice = heaptap("report", tracked, status=2).stderr.split("'")
    (command,) = (part for part in advice if part.startswith("heaptrack_print"))
    run(*command.replace("FILE", str(tracked)).split())
    stacks = convert("peak.folded", "folded", "--metric", "peak")
    assert f"keep_large (dumped.cc) {4 << 20}\n" in stacks
