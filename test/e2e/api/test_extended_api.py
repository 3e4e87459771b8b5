"""The rules of <heaptap/heaptap.h> for any heap. The program checks the answers that it gets."""

from collections import Counter
from pathlib import Path

import pytest

import pprof
import snapshots
from daemon import profile_from
from harness import BUILD, HEAPTAP, ROOT, compile_program, heaptap, record, run
from shims import heaptap_with_shim


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    output = tmp_path_factory.mktemp("extended") / "extended_rules"
    return compile_program("extended_rules.c", libheaptap=True, output=output)


def by_tag(profile, site, metric="inuse_space"):
    totals = Counter()
    for sample in profile.samples:
        totals[sample.labels.get("tag", "")] += pprof.total([sample], site, metric)
    return +totals


def live_by_site(profile):
    return [profile.total(f"test@{n}_site", "inuse_space") for n in ("first", "second", "third")]


@pytest.mark.parametrize("scenario, output", {
    "names": "", "racing_names": "", "weights": "0\n", "tags": "", "retag": "", "frames": "",
    "provider": "0\n", "suspend": "", "ranges": "", "moves": "", "sweep": "0\n", "capacity": "",
    "snapshots": "0\n", "bad_heaps": "", "extreme_sizes": "",
}.items())
def test_with_no_session_nothing_is_sampled_or_called_back(program, scenario, output):
    result = run(program, scenario)
    assert (result.stdout, result.stderr) == (output + "done\n", "")


@pytest.mark.parametrize("scenario", ["names", "racing_names"])
def test_equal_names_give_equal_numbers_in_a_session(program, scenario):
    assert record(program, scenario).stdout == "done\n"


def test_a_weighted_block_bypasses_the_sampler_and_stands_for_weight_over_size_blocks(program):
    profile = record(program, "weights", interval="1G")
    assert profile.stdout == "1\ndone\n"
    assert profile.total("test@", "inuse_space") == 5000
    assert profile.total("test@", "inuse_objects") == 5000 / 100
    assert profile.total("test@", "alloc_objects") == 5000 / 100 + 300 / 10


def test_a_block_has_the_tag_of_its_report_or_else_of_its_thread(program):
    profile = record(program, "tags")
    assert by_tag(profile, "test@") == {"request": 10 + 3000, "own": 200, "": 1 + 40000}
    assert by_tag(profile, "seen_malloc") == {"request": 111}


def test_a_retagged_block_keeps_its_stack_and_is_allocated_once(program):
    profile = record(program, "retag")
    assert by_tag(profile, "test@first_site") == {"old": 4, "": 8, "young": 16}
    assert by_tag(profile, "test@first_site", "alloc_space") == {"old": 2 + 4, "": 8, "young": 16}


def test_named_frames_are_innermost_and_a_wrapper_can_leave_itself_out(program):
    samples = [each for each in record(program, "frames").samples if each.labels["heap"] == "test"]
    by_size = {sample.values["inuse_space"]: sample for sample in samples}
    named = [("inner", "a.py", 3), ("outer", "b.py", 9)]

    assert by_size[1].frames[:2] == named and by_size[1].functions[2:4] == ["frames", "main"]
    assert by_size[2].frames == named
    assert by_size[3].functions[:2] == by_size[4].functions[:2] == ["frames", "main"]
    assert "main" not in by_size[5].functions
    assert sum(by_size) == 1 + 2 + 3 + 4 + 5 + 6


def test_a_tag_provider_overrides_the_thread_and_not_the_report(program):
    tags = {sample.values["inuse_space"]: sample.labels.get("tag")
            for sample in record(program, "tag_provider").samples
            if sample.labels["heap"] == "test"}
    assert tags == {1: "thread", 2: "task", 3: "report", 4: None, 5: "thread"}


def test_the_stack_depth_is_the_sessions(program):
    assert run(program, "stack_depth").stdout == "0\ndone\n"
    assert record(program, "stack_depth", options=["--depth", 77]).stdout == "77\ndone\n"


@pytest.mark.parametrize("unwinder", ["default", "plain"])
@pytest.mark.parametrize("route", [[], ["in a signal handler"]])
def test_provided_frames_go_in_the_native_frames_that_hold_their_markers(program, unwinder, route):
    command = HEAPTAP if unwinder == "default" else heaptap_with_shim(unwinder)
    result = run(command, "record", "-i", 1, "-o", "out.pb.gz", "--", program, "provider", *route)
    samples = pprof.read(Path("out.pb.gz"))

    assert result.stdout == "2\ndone\n"
    assert pprof.total(samples, "hidden_malloc", "alloc_space") == 0
    for site in ("first_site", "seen_malloc"):
        [stack] = (sample.functions for sample in samples if sample.passes_through(site))
        assert stack[:3] == ["builtin", site, "native_leaf"]
        rest = stack[stack.index("c") if route else 3:stack.index("main")]
        assert rest == ["c", "b", "inner_loop", "glue", "a", "provider"]


def test_a_provided_frame_whose_marker_is_not_on_the_stack_is_outermost(program):
    samples = record(program, "stray_marker").samples
    [stack] = (sample.functions for sample in samples if sample.passes_through("first_site"))
    assert stack[3:8] == ["c", "b", "inner_loop", "glue", "stray_marker"] and stack[-1] == "a"


def check_suspension(profile):
    assert profile.total("hidden_malloc", "alloc_space") == 0
    assert profile.total("seen_malloc", "alloc_space") == 2 * 111
    assert profile.total("seen_malloc", "inuse_space") == 111
    assert profile.total("test@", "alloc_space") == 10 + 1 + 600
    assert live_by_site(profile) == [1, 0, 600]
    assert profile.total("exact@", "alloc_space") == 0


def test_suspension_nests_and_hides_one_threads_allocations_but_not_its_frees(program):
    check_suspension(record(program, "suspend"))


def test_a_static_copy_shares_tags_frames_and_suspension_with_the_shim():
    program = compile_program(
        "extended_rules.c", f"-I{ROOT}/client/include", BUILD / "client/libheaptap.a")
    check_suspension(record(program, "suspend"))
    assert by_tag(record(program, "tags"), "seen_malloc") == {"request": 111}
    assert record(program, "provider").total("libc.malloc@builtin", "inuse_space") == 111


def test_a_range_includes_both_ends_and_keeps_to_its_heap(program):
    profile = record(program, "ranges")
    assert live_by_site(profile) == [0x7F0F, 1 << 20, 0]
    assert profile.total("whole@", "alloc_space") == 16
    assert profile.total("whole@", "inuse_space") == 0


def test_a_moved_block_keeps_its_stack_and_frees_the_block_that_it_lands_on(program):
    profile = record(program, "moves")
    assert live_by_site(profile) == [1, 0, 0]
    assert profile.total("test@", "alloc_space") == 4321


def test_a_sweep_frees_the_dead_and_lets_blocks_swap_ids(program):
    profile = record(program, "sweep")
    assert profile.stdout == "3\ndone\n"
    assert live_by_site(profile) == [1, 0, 0]
    assert profile.total("other@", "inuse_space") == 4000


def test_a_report_says_how_much_of_a_heaps_capacity_is_used(program):
    heaptap("record", "-i", 1, "--heap", "test", "-o", "out.heaptap", "--", program, "capacity")
    assert "1.00 MiB requested · 100 MiB reserved" in heaptap("report", "out.heaptap").stdout


def test_a_named_snapshot_holds_just_what_was_reported_before_it(program):
    result = heaptap("record", "-i", 1, "-o", "out.heaptap", "--", program, "snapshots")
    assert result.stdout == "1\ndone\n"
    assert snapshots.named("out.heaptap").keys() >= {"loaded", "snapshot", "x" * 63}
    for name, live in {"loaded": 100, "snapshot": 20, "end": 23}.items():
        assert profile_from("report", f"out.heaptap@{name}").total("test@", "inuse_space") == live


def test_ids_that_are_no_heap_are_refused_and_record_nothing(program):
    assert record(program, "bad_heaps").heaps <= {"libc.malloc"}


def test_empty_and_enormous_blocks_leave_the_profile_whole(program):
    profile = record(program, "extreme_sizes")
    assert profile.total("test@first_site", "inuse_objects") == 1
    assert profile.total("test@", "inuse_space") == 0
    assert profile.total("later@", "inuse_space") == 77
