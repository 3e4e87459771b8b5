"""What reports say of a cache that was full before the session began."""

import re

from daemon import read_until
from harness import compile_program, heaptap, start


def report_on_cache(*arguments):
    cache = start(compile_program("full_cache.c", libheaptap=True), *arguments)
    read_until(cache.stdout, "ready")
    heaptap("record", "-p", cache.pid, "-d", "3s", "-i", 1, "-o", "a.heaptap")
    report = heaptap("report", "a.heaptap").stdout
    section = re.search(r"Leak suspects.*?\n\n", report, re.S)[0]
    assert max(map(len, section.splitlines())) <= 100
    return " ".join(section.split())


def test_a_heap_that_may_leak_into_its_reserve_is_undecided_and_nobody_is_accused():
    text = report_on_cache()
    assert "iB/s" not in text
    assert "cannot tell growth from turnover; the process's memory is flat" in text
    assert "Either a leak or turnover: replace_entry (from main) gained" in text
    assert "the live figure rises until those are all replaced" in text
    page = heaptap("report", "--format", "html", "-o", "-").stdout
    assert "replace_entry (from main) gained" in page


def test_a_rising_capacity_bears_out_the_leak_beside_the_cache():
    assert re.findall(r"iB/s (\w+)", report_on_cache("leak")) == ["forget_entry"]
