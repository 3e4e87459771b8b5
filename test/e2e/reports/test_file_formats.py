"""Recordings and pprof files, through `heaptap report` and a real pprof."""

import glob
import re
from pathlib import Path

import pytest

import pprof
from harness import HEAPTAP, ROOT, heaptap, run, tool

# test/unit/sample_profile.c has the figures in this recording.
RECORDING = ROOT / "test/data/version1.heaptap"
GO_PROFILE = ROOT / "test/data/go_heap.pb.gz"


def flat_bytes(path, sample_type):
    """Each function's own bytes, by `pprof -top`, which must have no complaint."""
    prebuilt = glob.glob("/usr/lib/go-*/pkg/tool/*/pprof")
    command = prebuilt[:1] or [tool("go"), "tool", "pprof"]
    result = run(*command, "-top", "-unit=B", "-nodefraction=0", f"-{sample_type}", path)
    assert result.stderr == ""
    rows = re.findall(r"^ *(\d+)B +\S+% +\S+% +\S+ +\S+% +(.+)$", result.stdout, re.MULTILINE)
    return {name: int(size) for size, name in rows}


def test_pprof_reads_our_file_without_a_warning():
    heaptap("report", RECORDING, "-o", "out.pb.gz")
    assert flat_bytes("out.pb.gz", "inuse_space") == {"libfoo.so+0x1234": 400, r"caf\xe9": 32}
    assert flat_bytes("out.pb.gz", "alloc_space")["grow (inline)"] in (9000, 9001)


def test_samples_have_labels_and_frames_leaf_first():
    heaptap("report", RECORDING, "-o", "out.pb.gz")
    (sample,) = (s for s in pprof.read(Path("out.pb.gz")) if s.passes_through("grow"))
    assert sample.labels == {"heap": "libc.malloc", "pid": "4211", "thread": "shop"}
    assert sample.frames == [
        ("grow", "pool.h", 20),
        ("Pool::take()", "pool.cc", 30),
        ("main", "shop.cc", 10),
    ]


@pytest.mark.parametrize("sample_type", ["inuse_space", "alloc_space"])
def test_a_go_profile_keeps_its_figures_through_a_recording(sample_type):
    heaptap("report", GO_PROFILE, "-o", "go.heaptap")
    heaptap("report", "go.heaptap", "-o", "out.pb.gz")
    expected = flat_bytes(GO_PROFILE, sample_type)
    assert "main.fill" in expected
    assert flat_bytes("out.pb.gz", sample_type) == expected


def test_a_cut_recording_on_a_pipe_is_reported_with_a_warning():
    result = run("sh", "-c", 'head -c -5 "$1" | "$2" report --all-frames -',
                 "sh", RECORDING, HEAPTAP)
    assert "cut short" in result.stdout
    assert "libfoo.so+0x1234" in result.stdout
