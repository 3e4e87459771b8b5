"""The rules of <heaptap/heaptap.h> for exact heaps. The program checks the answers that it gets."""

import re
from collections import Counter

import pytest

from daemon import profile_from
from harness import BUILD, ROOT, compile_program, heaptap, record, run, tool

FINDINGS = [
    "test: duplicate allocation of 0x100 (8 bytes) at driver.c:2; "
    "0x100 (16 bytes) is live, and was allocated at driver.c:1",
    "test: overlapping allocation of 0x11f (1 byte) at driver.c:5; "
    "0x110 (16 bytes) is live, and was allocated at driver.c:3",
    "test: double free of 0x11f at driver.c:7; it was first freed at driver.c:6",
    "test: free of unknown block 0x999 at driver.c:8",
    "other: wrong-heap free of 0x100 at driver.c:9; it was allocated in test at driver.c:1",
    "test: the guard?is damaged at driver.c:10",
    "test: leak of 0x100 (16 bytes) allocated at driver.c:1",
]


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    output = tmp_path_factory.mktemp("exact") / "exact_rules"
    return compile_program("exact_rules.c", libheaptap=True, output=output)


def with_and_without_a_session(*command):
    assert run(*command).stdout == "done\n"
    profile = record(*command)
    assert profile.stdout == "done\n"
    return profile


def test_totals_and_peaks_follow_frees_replacements_retags_and_moves(program):
    profile = with_and_without_a_session(program, "totals")
    assert profile.total("test@", "inuse_space") == 3


def test_visitors_see_one_moment_and_clearing_keeps_to_its_heap(program):
    profile = with_and_without_a_session(program, "visits")
    assert profile.total("test@", "inuse_space") == 7
    assert profile.total("other@", "inuse_space") == 5000


def test_a_refused_block_does_not_list_its_tag(program):
    assert with_and_without_a_session(program, "refused_tag").total("test@", "alloc_space") == 1


def test_blocks_keep_their_named_frames_and_as_many_native_ones_as_asked(program):
    profile = with_and_without_a_session(program, "stacks")
    assert profile.total("test@main", "alloc_objects") == 3


def test_the_limit_calls_back_each_time_that_it_is_reached_from_below(program):
    with_and_without_a_session(program, "limit")


def test_the_block_that_reaches_the_limit_is_in_the_profile_before_the_callback(program):
    heaptap("record", "-i", 1, "-o", "out.heaptap", "--", program, "eviction")
    assert profile_from("report", "out.heaptap@full").total("test@", "inuse_space") == 10 + 500
    assert profile_from("report", "out.heaptap").total("test@", "inuse_space") == 0


def test_a_block_that_is_replaced_by_an_unsampled_one_is_freed_in_the_profile(program):
    profile = record(program, "hidden_replacement")
    assert profile.total("test@", "alloc_space") == 210
    assert profile.total("test@", "inuse_space") == 0


def test_a_seed_decides_which_calls_fail(program):
    count = int(run(program, "failures").stdout.split()[0])
    assert count == pytest.approx(40000 / 4, abs=4 * (40000 * 1 / 4 * 3 / 4) ** 0.5)


def test_findings_go_to_standard_error_with_both_sites(program):
    expected = [f"heaptap: {line}" for line in [*FINDINGS, "test: 1 block leaked"]]
    assert run(program, "findings").stderr.splitlines() == expected


def test_findings_are_in_the_recording_even_if_their_blocks_were_not_sampled(program):
    heaptap("record", "-i", "1G", "-o", "out.heaptap", "--", program, "findings")
    report = heaptap("report", "out.heaptap").stdout
    for finding in FINDINGS:
        assert "finding: " + finding.replace("?", r"\x0a") in report
    assert "earlier call in probe (driver.c:6) ← findings" in report


def test_checks_can_start_late_and_name_native_sites_for_addr2line(program):
    unknown, overlap = run(program, "late_checks").stderr.splitlines()
    offsets = re.findall(r" at exact_rules\+(0x\w+)", unknown + overlap)
    functions = run(tool("addr2line"), "-fi", "-e", program, *offsets).stdout.splitlines()[::2]
    assert [name for name in functions if "AHeapProfile" not in name] == ["careless", "second_site"]
    assert overlap.endswith("(100 bytes) is live, and was allocated at an unknown place")


def test_bad_arguments_are_refused(program):
    with_and_without_a_session(program, "bad_arguments")


def test_a_block_is_refused_just_when_the_live_bytes_would_overflow(program):
    with_and_without_a_session(program, "overflow")


def test_without_memory_blocks_are_refused_and_can_still_be_freed(program):
    assert run(program, "no_memory").stdout == "done\n"


def test_a_block_takes_at_most_64_bytes(program):
    assert 16 <= int(run(program, "memory").stdout.split()[0]) <= 64


def test_a_child_keeps_the_blocks_though_another_thread_was_reporting(program):
    profile = with_and_without_a_session(program, "forks")
    assert profile.total("test@", "inuse_space") == 100 + 10 * 7


def test_a_handler_that_interrupts_a_call_is_refused_but_the_session_sees_its_block(program):
    assert run(program, "signals").stdout.endswith("done\n")
    profile = record(program, "signals")
    assert profile.total("test@", "inuse_objects") == int(profile.stdout.split()[0])


def test_threads_agree_with_a_plain_model_and_so_does_their_profile():
    program = compile_program("exact_model.c", libheaptap=True)
    expected = run(program, "compare_with_model", 0).stdout
    profile = record(program, "compare_with_model", 4, options=["--heap", "model"])
    assert profile.stdout == expected

    live = Counter()
    for sample in profile.samples:
        live[sample.labels["tag"]] += sample.values["inuse_space"]
    assert live == {tag: int(size) for tag, size in map(str.split, expected.splitlines()[:-1])}


@pytest.mark.parametrize("scenario", ["totals", "stacks", "limit", "forks"])
def test_a_static_copy_works_alone_and_through_the_shim(static_program, scenario):
    assert "test" in with_and_without_a_session(static_program, scenario).heaps


@pytest.fixture(scope="module")
def static_program(tmp_path_factory):
    output = tmp_path_factory.mktemp("exact") / "static"
    archive = BUILD / "client/libheaptap.a"
    return compile_program("exact_rules.c", f"-I{ROOT}/client/include", archive, output=output)
