"""More processes, or more files, than heaptap may have descriptors."""

import re
import resource
from pathlib import Path

import pytest

from daemon import HEAPTAPD, profile_from, read_line, read_until, start_session
from harness import HEAPTAP, compile_program, finish, run, start


def limited(descriptors):
    return ["sh", "-c", f'ulimit -n {descriptors}; exec "$@"', "sh"]


@pytest.mark.parametrize("descriptors, options", [
    (1024, ["--no-leaks"]), (128, ["--transport", "socket"]),
], ids=["ring", "socket"])
def test_record_takes_in_twice_as_many_processes_as_it_has_descriptors(descriptors, options):
    recorder = start(*limited(descriptors), HEAPTAP, "record", "-i", 1, *options,
                     "-o", "r.heaptap", "--", compile_program("crowd.c"), 2 * descriptors)
    assert read_line(recorder.stdout) == "ready"
    result = finish(recorder)
    assert result.returncode == 0
    assert "warning" not in result.stderr
    profile = profile_from("report", "r.heaptap")
    assert profile.total("member_block", "inuse_objects") == 2 * descriptors


def test_the_daemon_takes_in_twice_as_many_processes_as_it_has_descriptors():
    daemon = start(*limited(256), HEAPTAPD)
    read_until(daemon.stderr, "listening on")
    session = start_session("-n", "crowd")
    crowd = start(HEAPTAP, "exec", compile_program("crowd.c"), 512)
    assert read_line(crowd.stdout) == "ready"
    assert session.stop().total("member_block", "inuse_objects") == 512


def test_more_programs_than_descriptors_cost_only_names_which_can_be_added_later():
    image = compile_program("crowd.c").read_bytes()
    for number in range(100):
        Path(f"copy{number}").write_bytes(image)
        Path(f"copy{number}").chmod(0o700)
    result = run(*limited(64), HEAPTAP, "record", "-i", 1, "-o", "r.heaptap", "--",
                 "sh", "-c", "for copy in ./copy*; do $copy 1; done")
    assert "no descriptor left for their files" in result.stderr
    assert "could not be taken in" not in result.stderr
    run(HEAPTAP, "symbolize", "r.heaptap")
    assert profile_from("report", "r.heaptap").total("member_block", "inuse_objects") == 100


def test_a_process_that_cannot_be_taken_in_is_named_with_the_cause():
    recorder = start(HEAPTAP, "record", "-o", "r.heaptap", "--", "sh", "-c",
                     "echo started; read line; sh -c 'echo $$'; read line")
    assert read_line(recorder.stdout) == "started"
    limits = resource.prlimit(recorder.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(recorder.pid, resource.RLIMIT_FSIZE, (4096, limits[1]))
    print(file=recorder.stdin, flush=True)
    child = read_line(recorder.stdout)
    resource.prlimit(recorder.pid, resource.RLIMIT_FSIZE, limits)
    assert re.search(rf"sh \(pid {child}\) could not be taken in: .*ulimit -f",
                     finish(recorder, "\n").stderr)
