"""heaptapd itself: its socket, its end, its memory, unruly peers, and what it refuses."""

import contextlib
import random
import signal
import socket
import struct
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from daemon import (
    HEAPTAPD, Puppet, listing, profile_from, socket_path, start_daemon, start_session, start_static,
    stop_daemon,
)
from harness import HEAPTAP, TIME_LIMIT_S, finish, heaptap, run, wait_until

OTHER_VERSION = 99


def control_message(version):
    """A request to list sessions, or an empty reply: in both, field 1 is the version."""
    return b"HTCT" + struct.pack("=I", 2) + bytes([1 << 3, version])


def hello(version):
    return b"HTAP" + struct.pack("=III", version, 0, 0)


def connect():
    peer = socket.socket(socket.AF_UNIX)
    peer.connect(str(socket_path()))
    peer.settimeout(TIME_LIMIT_S)
    return peer


def receive_all(peer):
    with peer.makefile("rb") as stream:
        return stream.read()


@contextlib.contextmanager
def mock_daemon(answer):
    """Listens on the test's socket, and gives one peer this answer."""
    def serve():
        with listener.accept()[0] as peer:
            peer.recv(4096)
            peer.sendall(answer)

    with socket.socket(socket.AF_UNIX) as listener, ThreadPoolExecutor() as pool:
        listener.bind(str(socket_path()))
        listener.listen()
        listener.settimeout(TIME_LIMIT_S)
        served = pool.submit(serve)
        yield
        served.result()


def refusal(*arguments):
    result = heaptap(*arguments, status=2)
    assert result.stdout == ""
    [line] = result.stderr.splitlines()
    return line


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=lambda each: each.name)
def test_a_signal_writes_every_session_out(number):
    daemon = start_daemon()
    for count in (1, 2, 3):
        puppet = Puppet()
        start_session("-p", puppet.pid, "-o", f"{count}.heaptap")
        puppet.allocate("site_a", count, 100)
    daemon.send_signal(number)

    result = finish(daemon)
    assert (result.returncode, result.stdout) == (0, "")
    assert not socket_path().exists()
    for count in (1, 2, 3):
        assert f"wrote {Path.cwd()}/{count}.heaptap" in result.stderr
        profile = profile_from("report", f"{count}.heaptap")
        assert profile.total("site_a", "inuse_space") == count * 100


def test_a_stale_socket_is_replaced():
    daemon = start_daemon()
    daemon.kill()
    finish(daemon)
    assert socket_path().is_socket()
    start_daemon()
    assert start_session("--all").id == "s1"


def test_a_live_socket_is_not_replaced():
    start_daemon()
    session = start_session("--all")
    assert f"already listening on {socket_path()}" in run(HEAPTAPD, status=1).stderr
    Puppet()
    assert session.stop().total("at_start", "inuse_space") == Puppet.START_BYTES


def test_the_socket_of_another_program_is_not_replaced():
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(socket_path()))
        listener.listen()
        assert "already listening" in run(HEAPTAPD, status=1).stderr
        connect().close()


def test_a_file_in_the_way_of_the_socket_is_kept():
    socket_path().write_text("precious")
    assert "is not a socket" in run(HEAPTAPD, status=1).stderr
    assert socket_path().read_text() == "precious"


def test_the_memory_budget_coarsens_a_session_and_then_ends_it_with_the_reason():
    daemon = start_daemon("--max-memory", "32M")
    modest, greedy = Puppet(), Puppet()
    modest_session = start_session("-p", modest.pid)
    session = start_session("-p", greedy.pid, "-o", "greedy.heaptap")
    modest.allocate("site_a", 3, 100)

    def grow_until_ended():
        greedy.scatter("site_a", 500, 1 << 20)  # sampled however coarse the sampling gets
        return session.ended_because()

    reason = wait_until(grow_until_ended)
    assert "memory budget of 32" in reason and "--max-memory" in reason
    summary = session.stop().stderr
    assert "sampling was coarsened" in summary
    assert f"ended early because {reason}" in summary
    assert greedy.allocate("site_a") == 0

    assert modest_session.ended_because() is None
    assert modest_session.stop().total("site_a", "inuse_space") == 300
    assert reason in stop_daemon(daemon).stderr


def assert_a_session_works():
    puppet = Puppet()
    session = start_session("-p", puppet.pid)
    puppet.allocate("site_a", 3, 100)
    assert session.stop().total("site_a", "inuse_space") == 300


def test_silent_peers_stall_nobody():
    start_daemon()
    with contextlib.ExitStack() as peers:
        for _ in range(300):
            peers.enter_context(connect())
        assert_a_session_works()


def test_a_slow_peer_stalls_nobody_and_is_answered_in_the_end():
    start_daemon()
    request = control_message(2)
    with connect() as peer:
        for part in (request[:3], request[3:9]):
            peer.sendall(part)
            assert_a_session_works()
        peer.sendall(request[9:])
        assert receive_all(peer) == control_message(2)


def test_peers_that_send_garbage_or_hang_up_harm_nobody():
    daemon = start_daemon()
    noise = random.Random(1).randbytes
    messages = [b"GET / HTTP/1.0\r\n\r\n", b"HTCT\xff\xff\xff\xff", b"HTAP", hello(1), noise(4096)]
    messages += [b"HTCT" + struct.pack("=I", size) + noise(size) for size in range(100)]
    for message in [*messages, control_message(2)]:
        with connect() as peer:
            peer.sendall(message)
    assert_a_session_works()
    assert stop_daemon(daemon).returncode == 0


def test_a_process_that_sends_garbage_is_dropped_from_its_session_with_a_note():
    start_daemon()
    session = start_session("--all", "--transport", "socket")
    puppet = Puppet()
    with connect() as peer:
        peer.sendall(hello(1))
        assert peer.recv(4096).startswith(b"HTAP")
        peer.sendall(random.Random(1).randbytes(24576))
        wait_until(lambda: listing("sessions")[0]["processes"] == 1)
    puppet.allocate("site_a", 3, 100)
    profile = session.stop()
    assert "the process was dropped" in profile.stderr
    assert profile.total("site_a", "inuse_space") == 300


@pytest.mark.parametrize("command", ["start --all", "dump s1", "stop s1", "sessions"])
def test_with_no_daemon_the_message_says_how_to_start_one(command):
    line = refusal(*command.split())
    assert f"no daemon is listening on {socket_path()}; start 'heaptapd'" in line


def test_an_unknown_pid_is_refused():
    start_daemon()
    pid = int(Path("/proc/sys/kernel/pid_max").read_text())
    line = refusal("start", "-p", pid)
    assert f"cannot profile {pid}: there is no such process" in line
    assert listing("sessions") == []


@pytest.mark.parametrize("command", ["dump", "stop"])
def test_an_unknown_or_collected_session_is_refused(command):
    start_daemon()
    start_session("--all").stop()
    for name in ("s1", "s2"):
        assert f"no session '{name}'; 'heaptap sessions'" in refusal(command, name)


def test_a_process_that_cannot_load_the_library_is_refused():
    start_daemon()
    static = start_static()
    line = refusal("start", "-p", static.pid)
    assert f"cannot attach to {static.pid} (static): it is linked" in line


def test_a_process_that_record_launched_is_refused():
    start_daemon()
    puppet = Puppet(HEAPTAP, "record", "--")
    line = refusal("start", "-p", puppet.pid)
    assert f"'heaptap record' (pid {puppet.process.pid}) is profiling it" in line


def test_a_daemon_of_another_version_is_named_as_such():
    with mock_daemon(control_message(OTHER_VERSION)):
        line = refusal("start", "--all")
    assert "daemon speaks version 99 and this heaptap version 2; restart heaptapd" in line


def test_a_command_of_another_version_is_told_so():
    start_daemon()
    with connect() as peer:
        peer.sendall(control_message(OTHER_VERSION))
        assert b"version 2 and this heaptap version 99; restart heaptapd" in receive_all(peer)


def test_a_library_of_another_version_is_refused():
    start_daemon()
    puppet = Puppet()
    [presence] = Path(f"{socket_path()}.d").glob("process-*")
    with presence.open("r+b") as file:
        file.write(b"HTPR" + struct.pack("=I", OTHER_VERSION))
    line = refusal("start", "-p", puppet.pid)
    assert "its libheaptap speaks version 99" in line and "restart it" in line


def test_a_library_of_another_version_that_calls_in_is_noted_in_the_profile():
    start_daemon()
    session = start_session("--all")
    with connect() as peer:
        peer.sendall(hello(OTHER_VERSION)[:8])
        assert receive_all(peer) == b""
    assert "was not profiled: its libheaptap speaks version 99" in session.stop().stderr


def test_a_program_runs_on_unprofiled_when_the_daemon_has_another_version():
    Path(f"{socket_path()}.standing").touch()
    with mock_daemon(hello(OTHER_VERSION) + bytes(4096)):
        puppet = Puppet()
    assert puppet.allocate("site_a") == 0
    result = puppet.exit()
    assert (result.returncode, result.stderr) == (0, "")
