"""Enable and disable callbacks. Asking the puppet for their counts makes no call to libheaptap."""

import pytest

from daemon import Puppet, start_daemon, start_session, stop_daemon
from harness import TRANSPORTS, finish, wait_until


@pytest.fixture
def daemon():
    return start_daemon()


@pytest.fixture
def puppet():
    puppet = Puppet()
    puppet.register("watched", callbacks=True)
    return puppet


def await_callbacks(puppet, enables, disables):
    wait_until(lambda: sum(puppet.callbacks("watched")) >= enables + disables)
    assert puppet.callbacks("watched") == (enables, disables)


def test_each_runs_once_a_session_in_a_process_that_makes_no_calls(daemon, puppet):
    assert puppet.callbacks("watched") == (0, 0)
    for number in range(1, 6):
        session = start_session("-p", puppet.pid)
        await_callbacks(puppet, number, number - 1)
        session.dump()
        assert puppet.callbacks("watched") == (number, number - 1)
        session.stop()
        await_callbacks(puppet, number, number)


def test_the_enable_callback_learns_the_interval_of_its_heap(daemon, puppet):
    start_session("-p", puppet.pid, "--heap", "main", "--heap", "watched=8k")
    await_callbacks(puppet, 1, 0)
    assert puppet.ask("callbacks", "watched") == "1 0 8192"


def test_reports_inside_the_enable_callback_count(daemon, puppet):
    session = start_session("-p", puppet.pid)
    await_callbacks(puppet, 1, 0)
    assert session.stop().total("watched@on_enable", "inuse_space") == Puppet.CALLBACK_BYTES


def test_a_heap_that_is_left_out_hears_nothing(daemon, puppet):
    puppet.register("excluded", callbacks=True)
    session = start_session("-p", puppet.pid, "--exclude-heap", "excluded")
    await_callbacks(puppet, 1, 0)
    session.stop()
    await_callbacks(puppet, 1, 1)
    assert puppet.callbacks("excluded") == (0, 0)


def test_a_heap_registered_in_mid_session_is_enabled_before_the_call_returns(daemon):
    puppet = Puppet()
    session = start_session("-p", puppet.pid)
    puppet.register("watched", callbacks=True)
    assert puppet.callbacks("watched") == (1, 0)
    session.stop()
    await_callbacks(puppet, 1, 1)


def test_they_run_in_a_forked_child(daemon, puppet):
    puppet.fork()
    session = start_session("-p", puppet.pid)
    await_callbacks(puppet, 1, 0)
    session.stop()
    await_callbacks(puppet, 1, 1)
    puppet.exit_child()
    assert puppet.callbacks("watched") == (0, 0)


def test_a_child_that_its_parents_session_leaves_out_is_disabled(daemon, puppet):
    start_session("-p", puppet.pid, "--no-children")
    await_callbacks(puppet, 1, 0)
    puppet.fork()
    await_callbacks(puppet, 1, 1)
    puppet.exit_child()
    assert puppet.callbacks("watched") == (1, 0)


def test_a_child_that_joins_is_enabled_afresh_since_its_profile_starts_empty(daemon, puppet):
    session = start_session("-n", "puppet")
    await_callbacks(puppet, 1, 0)
    puppet.fork()
    await_callbacks(puppet, 2, 1)
    assert session.stop().total("on_enable", "inuse_space") == 2 * Puppet.CALLBACK_BYTES
    await_callbacks(puppet, 2, 2)


def test_a_daemon_that_is_stopped_disables_the_heap(daemon, puppet):
    start_session("-p", puppet.pid)
    await_callbacks(puppet, 1, 0)
    stop_daemon(daemon)
    await_callbacks(puppet, 1, 1)


def test_a_daemon_that_dies_disables_the_heap(daemon):
    # The silence takes seconds to notice, so both transports share one wait.
    puppets = [Puppet() for _ in TRANSPORTS]
    for puppet, transport in zip(puppets, TRANSPORTS):
        puppet.register("watched", callbacks=True)
        start_session("-p", puppet.pid, "--transport", transport)
        await_callbacks(puppet, 1, 0)
    daemon.kill()
    for puppet in puppets:
        await_callbacks(puppet, 1, 1)


def test_the_next_daemon_ends_the_session_of_a_dead_one_before_it_starts_its_own(daemon, puppet):
    start_session("-p", puppet.pid)
    await_callbacks(puppet, 1, 0)
    daemon.kill()
    finish(daemon)
    start_daemon()
    start_session("-p", puppet.pid)
    await_callbacks(puppet, 2, 1)


@pytest.mark.parametrize("is_in_session", [True, False])
def test_a_program_still_ends_when_main_calls_pthread_exit(daemon, puppet, is_in_session):
    if is_in_session:
        start_session("-p", puppet.pid)
        await_callbacks(puppet, 1, 0)
    assert finish(puppet.process, "leave\n").returncode == 0
