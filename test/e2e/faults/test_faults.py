"""Whatever goes wrong, the program goes on, and the profile is right or says what it lacks."""

import itertools
import os
import re
import resource
import shutil
import signal
from pathlib import Path

import pytest

import pprof
from harness import (
    HEAPTAP, ROOT, TRANSPORTS, compile_program, finish, heaptap, run, start, tool, wait_until,
)
from shims import heaptap_with_shim

OWN_FAILURE = 125
PROGRAM_STATUS = 7
BLOCK_SIZE = 100
KEPT = 1000 * BLOCK_SIZE
RING_FILLING = 200_000  # pairs of 72 bytes or more, for a ring of 8 MiB
MOCK_BLOCK = 4242
RECORDING = Path("out.heaptap")

both_transports = pytest.mark.parametrize("transport", TRANSPORTS)


@pytest.fixture(scope="module")
def stages(tmp_path_factory):
    return compile_program("stages.c", output=tmp_path_factory.mktemp("stages") / "stages")


@pytest.fixture(scope="module")
def mock_client(tmp_path_factory):
    output = tmp_path_factory.mktemp("mock") / "mock_client"
    return compile_program("mock_client.c", f"-I{ROOT}", output=output)


class Run:
    """stages.c under `heaptap record`, waiting after its first stage."""

    def __init__(self, stages, transport="ring", pairs=1000, output=RECORDING):
        self.pairs = pairs
        self.recorder = start(
            HEAPTAP, "record", "-i", 1, "--seed", 1, "--transport", transport, "-o", output,
            "--", stages, pairs,
        )
        self.pid = self.await_stage("first")
        environment = Path(f"/proc/{self.pid}/environ").read_bytes()
        self.socket = Path(re.search(rb"HEAPTAP_RECORD=([^\0]+)", environment)[1].decode())

    def await_stage(self, name):
        stage, pid = self.recorder.stdout.readline().split()
        assert stage == name
        return int(pid)

    def proceed(self):
        self.recorder.stdin.write("\n")
        self.recorder.stdin.flush()

    def stop_recorder(self):
        self.recorder.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.recorder.pid, os.WSTOPPED)

    def limit_files(self, size):
        resource.prlimit(self.recorder.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    def sleeps(self):
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(re.search(r"\nvoluntary_ctxt_switches:\s+(\d+)", status)[1])

    def finish(self, status=PROGRAM_STATUS):
        result = finish(self.recorder)
        assert result.stdout.endswith("done\n") and result.returncode == status, result.stderr
        return result.stderr

    def assert_exact(self):
        samples = read_samples()
        for site, live in {"first": KEPT, "second": 0, "third": KEPT}.items():
            assert pprof.total(samples, site, "inuse_space") == live
        assert pprof.total(samples, "second", "alloc_objects") == self.pairs


def read_samples(path=RECORDING):
    heaptap("report", path, "-o", "converted.pb.gz")
    return pprof.read(Path("converted.pb.gz"))


def total(site, metric="inuse_space", path=RECORDING):
    return pprof.total(read_samples(path), site, metric)


def report():
    return heaptap("report", RECORDING).stdout


def progress():
    path = Path("progress")
    return int.from_bytes(path.read_bytes(), "little") if path.exists() else 0


# ---- The recorder ------------------------------------------------------------------------------

@both_transports
def test_the_program_waits_for_a_recorder_that_is_stopped_briefly(stages, transport):
    session = Run(stages, transport, RING_FILLING if transport == "ring" else 5000)
    session.stop_recorder()
    sleeps = session.sleeps()
    session.proceed()
    wait_until(lambda: session.sleeps() > sleeps + 50)
    assert progress() < session.pairs

    session.recorder.send_signal(signal.SIGCONT)
    assert "warning" not in session.finish()
    session.assert_exact()


@both_transports
def test_the_program_outlasts_a_stopped_recorder_and_the_loss_is_counted(stages, transport):
    session = Run(stages, transport, RING_FILLING)
    session.stop_recorder()
    session.proceed()
    session.await_stage("second")
    session.recorder.send_signal(signal.SIGCONT)
    assert "lost" in session.finish()

    amount, unit = re.search(r"standing for ([\d.]+) (KiB|MiB)", report()).groups()
    lost = float(amount) * {"KiB": 2**10, "MiB": 2**20}[unit]
    assert total("first") == KEPT
    assert total("libc.malloc@", "alloc_space") + lost == pytest.approx(
        RING_FILLING * BLOCK_SIZE + 2 * KEPT, rel=0.05
    )


@both_transports
def test_a_killed_recorder_leaves_a_recording_and_the_program_goes_on(stages, transport):
    session = Run(stages, transport, RING_FILLING)
    wait_until(lambda: RECORDING.exists() and total("first") == KEPT)
    session.proceed()
    wait_until(progress)
    session.recorder.kill()
    session.finish(128 + signal.SIGKILL)
    shutil.rmtree(session.socket.parent, ignore_errors=True)

    assert total("first") == KEPT
    assert total("second", "inuse_objects") <= 1
    assert "so far" in report()


# ---- The disk ----------------------------------------------------------------------------------

@pytest.mark.parametrize("name", ["old.heaptap", "old.pb.gz", "old.html"])
def test_a_good_old_file_survives_a_full_disk(stages, name):
    heaptap("record", "-o", name, "--", "true")
    good = Path(name).read_bytes()

    session = Run(stages, output=name)
    session.limit_files(100)
    assert f"{name}: File too large" in session.finish(OWN_FAILURE)
    assert Path(name).read_bytes() == good
    assert set(os.listdir()) <= {name, f"{name}.partial", "progress"}


def test_what_was_written_before_the_disk_filled_still_opens(stages):
    session = Run(stages)
    wait_until(lambda: RECORDING.exists() and total("first") == KEPT)
    session.limit_files(100)
    session.finish(OWN_FAILURE)
    assert total("first") == KEPT
    assert "so far" in report()


def test_a_disk_that_fills_within_a_write_leaves_no_part_of_it(stages):
    session = Run(stages)
    wait_until(lambda: RECORDING.exists() and total("first") == KEPT)
    session.limit_files(RECORDING.stat().st_size + 10)

    # A fresh copy leaves out outdated figures, so it may fit where more chunks do not.
    status = finish(session.recorder).returncode
    assert status in (OWN_FAILURE, PROGRAM_STATUS)
    assert total("first") == KEPT
    assert ("so far" in report()) == (status == OWN_FAILURE)
    assert "cut short" not in report()


def test_a_limit_on_files_that_the_ring_exceeds_loses_nothing(stages):
    result = run(
        tool("prlimit"), "--fsize=1000000", HEAPTAP, "record", "-i", 1, "-o", RECORDING,
        "--", stages, 1000, status=PROGRAM_STATUS,
    )
    assert total("first") == KEPT
    assert "warning" not in result.stderr


# ---- A client that dies or stops ---------------------------------------------------------------

@both_transports
def test_a_program_killed_in_mid_stream_loses_nothing_that_it_reported(stages, transport):
    session = Run(stages, transport, pairs=2**60)
    session.proceed()
    wait_until(lambda: progress() > 10_000)
    os.kill(session.pid, signal.SIGKILL)
    warnings = re.findall("warning: .*", finish(session.recorder).stderr)
    assert all("killed by a signal" in each for each in warnings), "but for the search for leaks"

    assert total("second", "alloc_objects") - progress() in (0, 1)
    assert total("second", "inuse_objects") in (0, 1)


@both_transports
def test_half_a_record_from_a_killed_client_is_left_out(stages, mock_client, transport):
    session = Run(stages, transport)
    run(mock_client, session.socket, "killed_halfway", status=128 + signal.SIGKILL)
    assert "warning" not in session.finish()
    session.assert_exact()
    assert total("mock@") == MOCK_BLOCK


@both_transports
def test_a_client_stopped_halfway_holds_no_one_up_and_can_go_on(stages, mock_client, transport):
    session = Run(stages, transport)
    mock = start(mock_client, session.socket, "stopped_halfway")
    os.waitid(os.P_PID, mock.pid, os.WSTOPPED)
    session.proceed()
    wait_until(lambda: RECORDING.exists() and total("second", "alloc_objects") == session.pairs)

    mock.send_signal(signal.SIGCONT)
    assert finish(mock).returncode == 0
    assert "warning" not in session.finish()
    session.assert_exact()
    assert total("mock@") == 2 * MOCK_BLOCK


# ---- A client that sends nonsense --------------------------------------------------------------

BAD_RECORDS = {
    "garbage": "a record of an",
    "zeros": "a record of an unknown type",
    "double_free": "a block that is not live",
    "distant_slot": "a slot that is not free",
    "unknown_frame": "an unknown frame",
    "long_record": "a record of an impossible size",
    "deep_stack": "a sample that makes no sense",
    "long_heap_name": "a heap that makes no sense",
    "long_symbol": "a frame that makes no sense",
    "scribbled_status": "overwrote its ring",
}
BAD_HEADS = {
    "head_ahead": "overwrote its ring",
    "head_behind": "overwrote its ring",
    "head_within_record": "part of a record",
}


@pytest.mark.parametrize("transport, fault", [
    *itertools.product(TRANSPORTS, BAD_RECORDS), *itertools.product(["ring"], BAD_HEADS),
])
def test_a_bad_client_is_dropped_and_another_stays_exact(stages, mock_client, transport, fault):
    session = Run(stages, transport)
    session.proceed()
    run(mock_client, session.socket, fault)
    session.finish()

    session.assert_exact()
    assert total("mock@") == MOCK_BLOCK
    cause = {**BAD_RECORDS, **BAD_HEADS}[fault]
    assert re.search(f"warning: mock_client .* stopped early.*{cause}", " ".join(report().split()))


@pytest.mark.parametrize("option, most, beyond, limit", [
    ("--depth", 4096, 4097, "4096"),
    ("--heap", "x" * 63, "x" * 64, "63"),
    ("--interval", "1G", 2**30 + 1, "1 GiB"),
])
def test_an_option_past_its_limit_is_refused_with_that_limit(option, most, beyond, limit):
    heaptap("record", option, most, "--", "true")
    result = heaptap("record", option, beyond, "--", "echo", "ran", status=OWN_FAILURE)
    assert limit in result.stderr and not result.stdout


# ---- A client that cannot get memory -----------------------------------------------------------

HUNGRY_BLOCKS = {
    ("many_blocks", "alloc_objects"): 20_000,
    ("many_blocks", "inuse_objects"): 10_000,
    ("many_frames", "inuse_objects"): 512,
    ("in_thread", "inuse_objects"): 100,
    ("in_child", "inuse_objects"): 100,
}
OUT_OF_MEMORY_NOTICES = [
    "warning: hungry .*: the process could not join: it had no descriptor or no memory to spare",
    "warning: hungry .*: profiling stopped early: the process could not get memory for it",
    r"warning: lost [\d,]+ samples?, standing for",
    "note: stacks are cut short",
]


@pytest.mark.parametrize("failures", [1, 2**30], ids=["once", "for-good"])
def test_each_of_the_clients_requests_for_memory_can_fail(failures):
    program = compile_program("hungry.c")
    starved = heaptap_with_shim("starved")
    faults = []

    for request in itertools.count(1):
        result = run(
            starved, "record", "-i", 1, "-o", "out.pb.gz", "--", program, status=None,
            env={"STARVE_FIRST": request, "STARVE_LAST": request + failures - 1},
        )
        samples = pprof.read(Path("out.pb.gz"))
        is_exact = all(pprof.total(samples, *key) == count for key, count in HUNGRY_BLOCKS.items())
        is_explained = any(re.search(notice, result.stderr) for notice in OUT_OF_MEMORY_NOTICES)
        if result.returncode != PROGRAM_STATUS or not (is_exact or is_explained):
            faults.append(f"request {request}, status {result.returncode}:\n{result.stderr}")
        if not Path("starved").exists():
            break
        Path("starved").rmdir()

    assert not faults, "\n".join(faults)
    assert request > 5 and is_exact and not is_explained
