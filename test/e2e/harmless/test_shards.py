"""Threads that report through different shards still make one exact profile."""

import json
import signal

import pytest

from daemon import listing, process_status, read_line, start_daemon, start_session
from harness import HEAPTAP, compile_program, finish, heaptap, start, wait_until
from unharmed import live, record_unharmed

WORKERS, BLOCKS, TURNS = 6, 20, 3000


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return compile_program("threads_shards.c", output=tmp_path_factory.mktemp("shards") / "shards")


def report(*options):
    return heaptap("report", "r.heaptap", *options).stdout


def bytes_at(site, metric, *options):
    folded = report("--metric", metric, "--format", "folded", *options)
    return sum(int(line.split()[-1]) for line in folded.splitlines() if f";{site} " in line)


def test_the_peak_of_threads_that_take_turns_is_that_of_one_turn(program):
    output = heaptap("record", "-i", 1, "-o", "r.heaptap", program, "relay").stdout
    assert output == "2\ndone\n"
    assert [bytes_at("baton", metric) for metric in ("peak", "live", "allocated")] == [
        BLOCKS * 10000, 0, TURNS * BLOCKS * 10000,
    ]


def test_a_child_inherits_the_blocks_of_every_shard(program):
    summary = heaptap("record", "-i", 1, "--no-leaks", "-o", "r.heaptap", program, "forks").stderr
    assert "warning" not in summary
    _, *children = json.loads(report("--format", "json"))["processes"]
    assert len(children) == 10
    assert bytes_at("held", "allocated") == WORKERS * BLOCKS * 1000
    for child in children[0], children[-1]:
        assert bytes_at("held", "peak", "--pid", child["pid"]) >= WORKERS * (BLOCKS - 1) * 1000
        assert bytes_at("in_child", "live", "--pid", child["pid"]) == WORKERS * 30


def test_a_child_that_limits_its_addresses_keeps_its_shards(program):
    assert live(record_unharmed(program, "limited_child"), "in_child") == [30]


def test_a_block_may_move_to_another_shard(program):
    profile = record_unharmed(program, "moves")
    assert live(profile, "held", "moved", "passing") == [
        WORKERS * (BLOCKS - 1) * 1000, WORKERS << 20, 0,
    ]


class Obeying:
    def __init__(self, program):
        self.process = start(HEAPTAP, "exec", program, "obeys")

    def order(self, letter):
        self.process.stdin.write(letter)
        self.process.stdin.flush()
        assert read_line(self.process.stdout) == letter


def test_sessions_come_and_go_while_threads_are_in_their_shards(program):
    start_daemon()
    target = Obeying(program)
    target.order("b")
    for _ in range(5):
        session = start_session("-p", target.process.pid)
        wait_until(lambda: listing("sessions")[-1]["samples"] > 10_000)
        profile = session.stop()
        assert "dropped" not in profile.stderr
    target.order("e")
    assert finish(target.process).stdout == "done\n"


def test_threads_fill_the_pool_without_waiting_and_nothing_is_wrongly_live(program):
    daemon = start_daemon()
    target = Obeying(program)
    target.order("f")
    session = start_session("-p", target.process.pid)
    target.order("b")
    target.order("e")

    daemon.send_signal(signal.SIGSTOP)
    wait_until(lambda: process_status(daemon.pid)["State"] == "T")
    target.order("f")
    daemon.send_signal(signal.SIGCONT)

    def all_frees_have_arrived():
        target.order("s")
        return live(session.dump(), "passing") == [0]

    wait_until(all_frees_have_arrived)
    profile = session.stop()
    assert "every allocation counted" not in profile.stderr
    assert live(profile, "held") == [WORKERS * BLOCKS * 1000]
