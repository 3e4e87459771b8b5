"""The life of a session: who starts first, what it sees, and how it ends."""

from daemon import Puppet, start_daemon, start_session
from harness import HEAPTAP


def test_malloc_is_profiled_in_a_program_started_by_exec():
    start_daemon()
    puppet = Puppet(HEAPTAP, "exec")
    session = start_session("-p", puppet.pid)
    puppet.allocate("site_a", 3, 100, heap="libc.malloc")
    puppet.allocate("site_b", 2, 50)
    profile = session.stop()
    assert profile.total("libc.malloc@site_a", "inuse_space") == 300
    assert profile.total("main@site_b", "inuse_space") == 100
