"""A limit on a peak judges all the blocks that it is about, at the time when they peaked."""

from pathlib import Path

import pytest

from harness import compile_program, heaptap


def record(*arguments):
    program = compile_program("own_peaks.c", libheaptap=True)
    return heaptap("record", "-i", 1, "--heap", "pool*", "-o", "r.heaptap", program, *arguments)


def statuses(options, *limits):
    return [heaptap("check", "r.heaptap", *options, "--max-peak", limit, status=None).returncode
            for limit in limits]


@pytest.mark.parametrize("options, peak", [
    (["--tag", "a1"], 30000), (["--tag", "b"], 100000), (["--thread", "worker"], 10000),
    (["--thread", "own_peaks"], 100000), (["--thread", "worker", "--tag", "c"], 10000)])
def test_a_tag_or_a_thread_is_judged_by_its_own_peak(options, peak):
    record("in_turn")
    assert statuses(options, peak - 1, peak) == [1, 0]


def test_a_filter_whose_peak_is_unknown_gets_a_verdict_only_beyond_its_bounds():
    record("in_turn")
    assert statuses(["--tag", "a*"], 29999, 30000, 49999, 50000) == [1, 2, 2, 0]
    refusal = heaptap("check", "r.heaptap", "--tag", "a*", "--max-peak", 40000, status=2)
    assert "only bounds are known" in refusal.stdout + refusal.stderr


def test_a_report_and_a_verdict_show_the_peak_of_a_tag_and_where_it_came_from():
    record("in_turn")
    assert "their own peak was 29.3 KiB" in heaptap("report", "r.heaptap", "--tag", "a1").stdout
    assert "hold" in heaptap("check", "r.heaptap", "--tag", "a1", "--max-peak", 1, status=1).stdout


@pytest.mark.parametrize("arguments", [[1000], [255, "same ids"]])
def test_a_name_is_one_heap_however_often_it_is_registered(arguments):
    assert "highest of" not in record("pools", *arguments).stderr
    assert statuses([], 100 * arguments[0] - 1, 100 * arguments[0]) == [1, 0]


@pytest.mark.parametrize("arguments", [["too_many_names"], ["pools", 300, "same ids"]])
def test_what_is_lost_for_want_of_an_id_is_a_warning_and_no_verdict(arguments):
    assert "warning" in record(*arguments).stderr
    assert statuses([], "1M") == [2]


def test_a_merged_file_keeps_the_peaks_of_tags():
    record("in_turn")
    Path("r.heaptap").rename("first.heaptap")
    record("pools", 3)
    Path("r.heaptap").rename("second.heaptap")
    heaptap("merge", "second.heaptap", "first.heaptap", "-o", "r.heaptap")
    assert statuses(["--tag", "a1"], 29999, 30000) == [1, 0]
