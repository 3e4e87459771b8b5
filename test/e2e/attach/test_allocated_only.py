"""A heap with no function that frees has allocated figures, and no output claims any other."""

import json
import platform
import re
from pathlib import Path

import pytest

import pprof
from browser import Browser
from harness import compile_program, heaptap

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="hooks are for x86-64")

# custom_pool.c takes 200 and 300 bytes from its slab. Its pool has frees, and is there to compare.
HEAPS = ["--allocator", "slab=slab_take(_,size)", "--heap", "slab", "--heap", "pool", "-i", 1,
         "--allocator", "pool=pool_take(_,size),pool_give(_,block)", "--no-children"]
NOTE = "has allocated figures only"


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return compile_program("custom_pool.c", output=tmp_path_factory.mktemp("pool") / "pool")


@pytest.fixture
def summary(program):
    return heaptap("record", *HEAPS, "-o", "run.heaptap", "--", program).stderr


def report(*options, recording="run.heaptap"):
    return heaptap("report", recording, *options).stdout


def part_on_slab(text):
    return re.search(r"^slab .*?(?=^pool |^heaptap|\Z)", text, re.MULTILINE | re.DOTALL)[0]


def test_the_summary_and_the_report_show_what_it_allocated_and_nothing_else(summary):
    for text in summary, report(), report("--metric", "live"), report("--tree"):
        slab = part_on_slab(text)
        assert re.search(r"allocated +500 B exact +2 blocks", slab) and NOTE in slab
        if text in (summary, report()):
            answer = text.partition("\nAllocated ")[2].partition("\n\n")[0]
            assert "in_two_heaps" in answer and answer.count("[slab]") == text.count("[slab]")
        else:
            assert "by allocated bytes" in slab and "in_two_heaps" in slab
        assert not re.search("live|peak|leak|churn|footprint", slab, re.IGNORECASE)
        assert "still live" in text


def test_asking_it_alone_for_live_figures_is_refused(summary):
    result = heaptap("report", "run.heaptap", "--heap", "slab", "--metric", "live", status=2)
    assert "try --metric allocated" in result.stderr


def test_exports_give_it_no_live_figures(summary, program):
    heaptap("record", *HEAPS, "-o", "first.heaptap", "--", program)
    heaptap("merge", "first.heaptap", "run.heaptap", "-o", "both.heaptap")
    heaps = json.loads(report("--format", "json", recording="both.heaptap"))["heaps"]
    [slab] = [heap for heap in heaps if heap["name"] == "slab"]
    assert slab["allocated"] == {"bytes": 1000, "blocks": 4}
    assert not re.search(r'"(live|peak)\w*":', json.dumps(slab))

    assert re.search(r"^slab \[allocated\];.* 500$", report("--format", "folded"), re.MULTILINE)
    assert "\nslab" not in "\n" + report("--format", "folded", "--metric", "live")
    assert "slab: 500 B allocated" in report("--format", "svg")

    report("--heap", "slab", "-o", "slab.pb.gz", "-o", "slab.pftrace")
    samples = pprof.read(Path("slab.pb.gz"))
    assert {tuple(sample.values) for sample in samples} == {("alloc_objects", "alloc_space")}
    assert b"slab [frees unknown]" in Path("slab.pftrace").read_bytes()


def test_check_gives_no_verdict_on_its_leaks_or_its_peak(summary):
    for limit in "--max-leaked", "--max-peak":
        result = heaptap("check", "run.heaptap", limit, "1G", status=2)
        assert "its frees are not known" in result.stdout + result.stderr
        heaptap("check", "run.heaptap", limit, "1G", "--heap", "pool")
    heaptap("check", "run.heaptap", "--heap", "slab", "--max-allocated", 500)
    heaptap("check", "run.heaptap", "--heap", "slab", "--max-allocated", 499, status=1)


def test_a_diff_compares_what_it_allocated(summary, program):
    heaptap("record", *HEAPS[2:], "-o", "without.heaptap", "--", program)
    slab = part_on_slab(heaptap("diff", "without.heaptap", "run.heaptap").stdout)
    assert "compared by what it allocated" in slab and "+500 B" in slab


def test_top_lists_what_it_allocated(program):
    lines = heaptap("top", *HEAPS, "--", program).stdout
    assert re.search(r"allocated +500 B +rate .* 2  heap slab \(allocated exact\)", lines)
    assert re.search(r"allocated +300 B +rate .* site ", lines)
    assert not re.search("live.*heap slab", lines)


def test_the_page_shows_it_by_what_it_allocated(summary, tmp_path):
    report("-o", "run.html")
    browser = Browser(tmp_path / "browser")
    try:
        browser.open("run.html")
        assert browser.texts("#metric button")[:3] == ["Peak", "Live", "Allocated"]
        browser.choose("#heap", "slab")
        for _ in browser.texts("#metric button"):  # all the way round
            browser.press("m")
        assert (browser.text("#amount"), browser.text("#when")) == ("500 B", "allocated")
        assert {"Peak", "Live", "Allocated"} & {*browser.texts("#metric button")} == {"Allocated"}
        assert "slab this heap's frees are not known" in browser.text("#allocated")
        assert not browser.texts(".lifetimes") and browser.problems == []
    finally:
        browser.close()
