"""The command line of `heaptap record -- COMMAND`."""

import os
import signal
from pathlib import Path

import pytest

import pprof
from harness import HEAPTAP, compile_program, finish, heaptap, record, run, start

OWN_FAILURE, CANNOT_RUN, NOT_FOUND = 125, 126, 127
NOBODY = 65534


def complaint(*arguments, status=OWN_FAILURE):
    """The one line that `record` prints as it refuses."""
    result = heaptap("record", *arguments, status=status)
    assert result.stdout == ""
    (line,) = result.stderr.splitlines()
    assert line.startswith("heaptap: ")
    return line


# Exit status, streams and signals


@pytest.mark.parametrize("status", [0, 1, 42, 255])
def test_it_exits_as_the_command_did(status):
    result = heaptap("record", "--", "sh", "-c", f"exit {status}", status=None)
    assert result.returncode == status


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSEGV, signal.SIGTERM])
def test_a_command_killed_by_a_signal_gives_128_plus_its_number_and_a_profile(number):
    profile = record("sh", "-c", f"ulimit -c 0; kill -{number.value} $$", status=128 + number)
    assert profile.total("libc.malloc@", "alloc_space") > 0


def test_the_commands_streams_are_left_alone():
    result = heaptap("record", "--", "sh", "-c", "cat; echo oops >&2", stdin="one\ntwo\n")
    assert result.stdout == "one\ntwo\n"
    assert result.stderr.startswith("oops\n")


def test_the_command_inherits_no_descriptor_or_signal_setting_of_ours():
    for probe in (["ls", "/proc/self/fd"], ["grep", "^Sig[BIC]", "/proc/self/status"]):
        assert heaptap("record", "--", *probe).stdout == run(*probe).stdout


def test_options_after_the_command_are_the_commands():
    assert heaptap("record", "echo", "-i", "--help").stdout == "-i --help\n"


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1"])
def test_a_signal_is_passed_on_and_recording_continues(name):
    number = signal.Signals[name].value
    program = compile_program("await_signal.c")
    recorder = start(HEAPTAP, "record", "-i", 1, "-o", "out.pb.gz", "--", program, number)
    assert recorder.stdout.readline() == "ready\n"

    recorder.send_signal(number)
    assert finish(recorder).returncode == 7
    assert pprof.total(pprof.read(Path("out.pb.gz")), "after_signal", "inuse_space") == 5000


# Refusals


@pytest.mark.parametrize("options, culprit", [
    (["--frobnicate"], "--frobnicate"),
    (["-i", "lots"], "lots"),
    (["-i", "0"], "--interval"),
    (["--heap", "game.*=lots"], "lots"),
    (["--transport", "pigeon"], "pigeon"),
    (["--depth", "-3"], "-3"),
    (["-o", "out.docx"], "out.docx"),
    (["-o", "absent/out.heaptap"], "absent/out.heaptap"),
    (["-o", "fine.svg", "-o", "absent/out.svg"], "absent/out.svg"),
])
def test_a_bad_option_is_named_before_the_command_starts(options, culprit):
    assert culprit in complaint(*options, "--", "touch", "started")
    assert os.listdir() == []


def test_an_output_that_is_a_folder_is_refused_before_the_command_starts():
    Path("out.svg").mkdir()
    assert "out.svg" in complaint("-o", "out.svg", "--", "touch", "started")
    assert os.listdir() == ["out.svg"]


def test_a_missing_command_is_asked_for():
    assert "command" in complaint("-i", "4k").lower()


def test_a_command_that_does_not_exist_gives_127():
    assert "no-such-program" in complaint("--", "no-such-program", status=NOT_FOUND)
    assert os.listdir() == []


def test_a_command_that_cannot_be_run_gives_126():
    Path("notes").write_text("not executable\n")
    assert "./notes" in complaint("--", "./notes", status=CANNOT_RUN)


# Outputs


def test_the_default_output_is_named_after_the_command_and_its_pid():
    pid = heaptap("record", "--", "/bin/sh", "-c", "echo $$").stdout.strip()
    assert os.listdir() == [f"sh.{pid}.heaptap"]


@pytest.mark.parametrize("name", ["old.heaptap", "old.pb.gz", "old.html"])
def test_a_good_old_output_survives_a_failure(name):
    heaptap("record", "-o", name, "--", "true")
    good = Path(name).read_bytes()

    complaint("-o", name, "--", "no-such-program", status=NOT_FOUND)
    complaint("-o", name, "-o", "absent/out.svg", "--", "true")
    assert Path(name).read_bytes() == good
    assert os.listdir() == [name]


def test_depth_keeps_the_innermost_frames():
    program = compile_program("one_block.c")
    for options, frames in (([], 100), (["--depth", 10], 10)):
        (sample,) = record(program, options=options).samples
        assert sample.functions.count("descend") == frames


def test_a_seed_makes_sampling_repeatable():
    program = compile_program("three_heaps.c", libheaptap=True)

    def estimates(seed):
        profile = record(program, interval="4k", options=["--seed", seed])
        return {heap: profile.total(f"{heap}@fill", "alloc_space") for heap in profile.heaps}

    assert estimates(1) == estimates(1) != estimates(2)


# Children


def live_by_site(profile):
    sites = ["in_parent", "after_fork", "after_exec", "in_orphan"]
    return {site: live for site in sites if (live := profile.total(site, "inuse_space"))}


def test_children_are_followed_and_start_with_an_empty_profile():
    profile = record(compile_program("children.c"))
    assert live_by_site(profile) == {"in_parent": 1000, "after_fork": 2000, "after_exec": 3000}


def test_no_children_profiles_the_command_alone():
    profile = record(compile_program("children.c"), options=["--no-children"])
    assert live_by_site(profile) == {"in_parent": 1000}


def test_it_ends_with_the_command_and_lists_survivors():
    profile = record(compile_program("children.c"), "linger")
    orphan = int(profile.stdout)
    assert str(orphan) in profile.stderr
    assert Path(f"/proc/{orphan}/exe").exists()
    assert live_by_site(profile) == {"in_parent": 1000, "after_fork": 2000}


def test_wait_all_waits_for_survivors():
    profile = record(compile_program("children.c"), "orphan", options=["--wait-all"])
    assert live_by_site(profile) == {"in_parent": 1000, "in_orphan": 4000}


# Heaps


@pytest.mark.parametrize("options, heaps", [
    ([], {"game.audio", "game.video", "network", "libc.malloc"}),
    (["--heap", "game.*"], {"game.audio", "game.video"}),
    (["--heap", "network", "--heap", "libc.malloc"], {"network", "libc.malloc"}),
    (["--exclude-heap", "*.*"], {"network"}),
    (["--heap", "game.*", "--exclude-heap", "*.vide?"], {"game.audio"}),
])
def test_globs_pick_heaps(options, heaps):
    assert record(compile_program("three_heaps.c", libheaptap=True), options=options).heaps == heaps


def test_a_heap_can_have_an_interval_of_its_own():
    profile = record(
        compile_program("three_heaps.c", libheaptap=True),
        interval="1G", options=["--heap", "network=1", "--heap", "game.*", "--seed", 1],
    )
    assert profile.heaps == {"network"}
    assert profile.total("fill", "inuse_space") == 300 * 1000


# An empty profile says why


def test_an_empty_profile_blames_static_linking():
    profile = record(compile_program("one_block.c", "-static"))
    assert profile.samples == []
    assert "statically" in profile.stderr


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_an_empty_profile_blames_setuid():
    program = compile_program("one_block.c")
    os.chown(program, NOBODY, NOBODY)
    program.chmod(0o4755)
    if run(program, status=None).returncode == 0:
        pytest.skip("setuid has no effect here")

    profile = record(program, status=1)
    assert profile.samples == []
    assert "setuid" in profile.stderr.replace(str(program), "")


def test_an_empty_profile_blames_a_glob_that_matches_no_heap():
    profile = record(compile_program("one_block.c"), options=["--heap", "absent.*"])
    assert profile.samples == []
    assert "--heap" in profile.stderr


def test_an_empty_profile_blames_too_wide_an_interval():
    profile = record(compile_program("one_block.c"), interval="1G", options=["--seed", 1])
    assert profile.samples == []
    assert "-i " in profile.stderr
