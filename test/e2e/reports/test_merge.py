"""`heaptap merge` on real recordings. test/unit/merge_test.c has hosts, pids and timelines."""

import json
import shutil
from pathlib import Path

import pytest

from harness import ROOT, compile_program, heaptap

SAMPLE = ROOT / "test/data/version1.heaptap"
GO_PROFILE = ROOT / "test/data/go_heap.pb.gz"


def merged(*files):
    heaptap("merge", *files, "-o", "all.heaptap")
    return json.loads(heaptap("report", "all.heaptap", "--format", "json").stdout)


def test_live_bytes_add_up_and_peaks_do_not():
    program = compile_program("gated.c")
    for size in 100, 2_000_000:
        heaptap("record", "-i", 1, "-o", f"{size}.heaptap", "--", program, size)

    merged("100.heaptap", "2000000.heaptap")
    report = heaptap("report", "all.heaptap", "--focus", "leaky|spike", "--format", "json").stdout
    (heap,) = json.loads(report)["heaps"]
    assert (heap["live"]["bytes"], heap["allocated"]["bytes"]) == (2_000_100, 4_000_100)
    assert [part["peak"]["bytes"] for part in heap["parts"]] == [2_000_000, 1_000_000]
    assert heap["peak"]["bytes"] == 2_000_000


def test_findings_and_losses_carry_over():
    program = compile_program("exported.c", libheaptap=True)
    heaptap("record", "-o", "bad.heaptap", "--", program, "pool", "misuse")
    heaps = {heap["name"]: heap for heap in merged(SAMPLE, "bad.heaptap")["heaps"]}
    assert heaps["arena"]["lost_frees"] == 7
    assert "exported.c" in heaptap("check", "all.heaptap", status=1).stdout


def test_a_pprof_file_leaves_only_the_figures_that_all_have():
    document = merged(SAMPLE, GO_PROFILE)
    heaps = {heap["name"]: heap for heap in document["heaps"]}
    assert heaps["libc.malloc"]["live"] == {"bytes": 400, "blocks": 4}
    assert heaps["heap"]["live"]["bytes"] >= 100 * 4096 and "peak" not in heaps["libc.malloc"]
    assert any("every merged file" in notice["text"] for notice in document["notices"])


@pytest.mark.parametrize(
    "arguments, words",
    [
        ("-o all.heaptap", "name the files"),
        ("a b", "name the output"),
        ("a absent -o all.heaptap", "cannot open absent"),
        ("a b -o all.heaptap", "a and b hold the same session"),
        ("go ./go -o all.heaptap", "count twice"),
        ("a go -o go --format pprof", "go is the input"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(arguments, words):
    for name, source in ("a", SAMPLE), ("b", SAMPLE), ("go", GO_PROFILE):
        shutil.copy(source, name)
    (line,) = heaptap("merge", *arguments.split(), status=2).stderr.splitlines()
    assert words in line
    assert not Path("all.heaptap").exists()
