"""A glob means the same to every command."""

from pathlib import Path

import pytest

import pprof
from harness import compile_program, heaptap, record

HEAPS = ["pool1", "pool2", "pool3", "pool12", "pool[12]", "pool[12].small"]


@pytest.mark.parametrize("glob, expected", [
    ("pool[12]", {"pool1", "pool2", "pool[12]"}),
    ("pool\\[12]", {"pool[12]"}),
    ("pool[!1-2]", {"pool3"}),
    ("pool[12].*", {"pool[12].small"}),
    ("pool?", {"pool1", "pool2", "pool3"}),
])
def test_record_and_report_pick_the_same_heaps(glob, expected):
    command = [compile_program("named_by_arguments.c", libheaptap=True), *HEAPS]
    assert record(*command, options=["--heap", glob]).heaps == expected

    others = record(*command, options=["--heap", "pool*", "--exclude-heap", glob]).heaps
    assert others == set(HEAPS) - expected

    heaptap("record", "-i", 1, "-o", "all.heaptap", "--", *command)
    heaptap("report", "all.heaptap", "--heap", glob, "-o", "some.pb.gz")
    assert {sample.labels["heap"] for sample in pprof.read(Path("some.pb.gz"))} == expected
