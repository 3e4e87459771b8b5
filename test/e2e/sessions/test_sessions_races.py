"""A session can end, and the next begin, in the middle of a call that the first had judged."""

from daemon import read_line, start_daemon, start_session
from harness import HEAPTAP, compile_program, finish, start


def test_a_mapping_begun_in_a_session_with_mmap_does_not_spoil_the_next_without():
    library = compile_program("slow_mapping.c", "-shared", "-fPIC", "-DLIBRARY", output="slow.so")
    program = compile_program("slow_mapping.c", library)
    start_daemon()
    process = start(HEAPTAP, "exec", "--", program)

    def go_on_until(word):
        print(file=process.stdin, flush=True)
        assert read_line(process.stdout) == word

    assert read_line(process.stdout) == "started"
    first = start_session("-p", process.pid, "--mmap")
    go_on_until("mapping")
    first.stop()
    second = start_session("-p", process.pid)
    go_on_until("allocated")

    profile = second.stop()
    assert profile.total("afterwards", "inuse_space") == 4321
    assert profile.heaps == {"libc.malloc"}
    assert finish(process).returncode == 0
