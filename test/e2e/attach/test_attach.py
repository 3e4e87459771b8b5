"""-p on a process that has never heard of heaptap."""

import os
import platform
import signal
from pathlib import Path

import pytest

from attached import changed_code
from daemon import (
    Puppet, listing, profile_from, read_line, read_until, socket_path, start_daemon, start_session,
)
from harness import (
    HEAPTAP, compile_program, finish, heaptap, program_source, run, start, tool, wait_until,
)

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="hooks are for x86-64")
with_and_without_threads = pytest.mark.parametrize("threads", [[], ["threads"]], ids=["one", "two"])


class Plain:
    """A running programs/plain.c."""

    def __init__(self, *arguments, flags=(), launcher=(), libheaptap=False):
        program = compile_program("plain.c", *flags, libheaptap=libheaptap)
        self.process = start(*launcher, program, *arguments)
        self.pid = int(read_line(self.process.stdout))

    def ask(self, *words):
        print(*words, file=self.process.stdin, flush=True)
        return int(read_line(self.process.stdout))


def figures(profile, *sites):
    return [(profile.total(site, "alloc_space"), profile.total(site, "inuse_space"))
            for site in sites]


def static_jemalloc(*renamed):
    """Link flags. The functions that are `renamed` get the prefix je_, and malloc stays glibc's."""
    archive = run(tool("cc"), "-print-file-name=libjemalloc_pic.a").stdout.strip()
    run(tool("objcopy"), *(f"--redefine-sym={name}=je_{name}" for name in renamed), archive, "je.a")
    return ["je.a", "-lstdc++", "-lm"]


@with_and_without_threads
def test_the_first_block_counts_and_the_code_is_restored_each_time(threads):
    plain = Plain(*threads)
    descriptors = os.listdir(f"/proc/{plain.pid}/fd")
    for size in (1000, 2000, 3000):
        session = start_session("-p", plain.pid)
        plain.ask("keep", size)
        assert changed_code(plain.pid) == {"libc.so.6"}
        assert figures(session.stop(), "kept", "dropped") == [(size, size), (size, 0)]

        plain.ask("keep", 1)
        assert changed_code(plain.pid) == set()
    assert os.listdir(f"/proc/{plain.pid}/fd") == descriptors
    wait_until(lambda: not socket_path().exists())


def test_record_says_what_it_does_and_what_stays():
    plain = Plain()
    recorder = start(HEAPTAP, "record", "-i", 1, "-o", "r.heaptap", "-p", plain.pid)
    notice = read_line(recorder.stderr)
    assert notice.startswith(f"heaptap: attaching to {plain.pid} (plain): hooks")
    assert "has not allocated yet" in read_line(recorder.stderr)
    read_until(recorder.stderr, "profiling in session")
    plain.ask("keep", 500)
    recorder.send_signal(signal.SIGINT)

    assert finish(recorder).returncode == 0
    assert profile_from("report", "r.heaptap").total("kept", "inuse_space") == 500


def test_a_session_that_ends_before_the_attach_still_gives_its_profile():
    plain = Plain(libheaptap=True)
    heaptap("record", "-d", "1ms", "-o", "r.heaptap", "-p", plain.pid)
    heaptap("report", "r.heaptap")
    plain.ask("keep", 1)
    assert changed_code(plain.pid) == set()


def test_a_child_that_borrows_its_parents_memory_is_not_attached_to():
    plain = Plain(flags=[program_source("borrower.c")])
    recorder = start(HEAPTAP, "record", "-i", 1, "-o", "r.heaptap", "-p", plain.pid)
    assert f"attaching to {plain.pid} (plain): " in read_line(recorder.stderr)
    read_until(recorder.stderr, "profiling in session")
    plain.ask("keep", 500)
    recorder.send_signal(signal.SIGINT)

    assert finish(recorder).returncode == 0
    assert profile_from("report", "r.heaptap").total("kept", "inuse_space") == 500


def test_top_attaches():
    plain = Plain()
    top = start(HEAPTAP, "top", "-i", 1, "-p", plain.pid)
    read_until(top.stderr, "has not allocated yet")
    plain.ask("keep", 500)
    read_until(top.stdout, "kept")


def test_a_process_that_never_allocates_loads_nothing_and_loses_its_gates():
    plain = Plain()
    result = heaptap("record", "-d", "0.3s", "-p", plain.pid)

    assert f"not in the session at its end: plain (pid {plain.pid})" in result.stderr
    assert changed_code(plain.pid) == set()
    plain.ask("keep", 1)
    assert "heaptap" not in Path(f"/proc/{plain.pid}/maps").read_text()


@with_and_without_threads
def test_the_code_is_restored_when_the_daemon_dies(threads):
    daemon, plain = start_daemon(), Plain(*threads)
    start_session("-p", plain.pid)
    plain.ask("keep", 1)
    daemon.kill()

    wait_until(lambda: plain.ask("keep", 1) and not changed_code(plain.pid))
    session = start_session("-p", plain.pid)
    plain.ask("keep", 700)
    assert figures(session.stop(), "kept") == [(700, 700)]


def test_a_second_session_works_though_the_process_slept_through_the_end_of_the_first():
    start_daemon()
    plain = Plain("threads")
    for size in (100, 200):
        session = start_session("-p", plain.pid)
        plain.ask("keep", size)
        assert figures(session.stop(), "kept", "dropped") == [(size, size), (size, 0)]


def test_a_process_is_in_one_session_at_a_time():
    start_daemon()
    plain = Plain()
    session = start_session("-p", plain.pid)
    plain.ask("keep", 100)

    assert f"already in session {session.id}" in heaptap("start", "-p", plain.pid, status=2).stderr
    plain.ask("keep", 100)
    assert figures(session.stop(), "kept") == [(200, 200)]


def test_a_failed_realloc_keeps_the_block():
    plain = Plain()
    session = start_session("-p", plain.pid)
    plain.ask("keep", 100)
    plain.ask("resize", 1 << 62)
    assert figures(session.dump(), "kept", "resized") == [(100, 100), (0, 0)]
    plain.ask("resize", 1 << 20)
    assert figures(session.stop(), "kept", "resized") == [(100, 0), (1 << 20, 1 << 20)]


def test_sessions_by_name_never_attach_nor_take_a_process_that_was_attached():
    start_daemon()
    plain = Plain()
    standing = start_session("-n", "plain", "-o", "standing.heaptap")
    plain.ask("keep", 1)
    assert "heaptap" not in Path(f"/proc/{plain.pid}/maps").read_text()

    session = start_session("-p", plain.pid)
    plain.ask("keep", 1)
    session.stop()
    child = plain.ask("fork")
    plain.ask("keep", 1)
    assert changed_code(child) == set()
    assert listing("ps") == []
    assert standing.stop().samples == []


def by_pid(profile):
    totals = {}
    for sample in profile.samples:
        if sample.passes_through("kept") and sample.values["alloc_space"]:
            totals[int(sample.labels["pid"])] = sample.values["alloc_space"]
    return totals


@pytest.mark.parametrize("forked", ["before", "while armed", "after"])
def test_descendants_are_attached_to(forked):
    plain = Plain()
    child = forked == "before" and plain.ask("fork")
    session = start_session("-p", plain.pid)
    if forked == "after":
        plain.ask("resize", 1)
    child = child or plain.ask("fork")
    plain.ask("keep", 300)
    plain.ask("exit")
    plain.ask("keep", 40)
    assert by_pid(session.stop()) == {child: 300, plain.pid: 40}


@pytest.mark.parametrize("forked", ["before", "while armed", "after"])
def test_no_children_leaves_a_childs_code_as_it_was(forked):
    plain = Plain()
    child = forked == "before" and plain.ask("fork")
    session = start_session("-p", plain.pid, "--no-children")
    if forked == "after":
        plain.ask("resize", 1)
    child = child or plain.ask("fork")
    plain.ask("keep", 300)
    assert changed_code(child) == set()
    assert by_pid(session.stop()) == {}


def test_a_program_that_is_run_by_exec_is_said_to_be_missing():
    plain = Plain()
    session = start_session("-p", plain.pid)
    plain.ask("keep", 1)
    other = compile_program("plain.c", output="other")
    os.replace(other, "plain")
    plain.ask("exec")
    assert "it called exec, and the new program is not in this profile; attach" in (
        session.stop().stderr)


def test_mappings_are_counted_on_request():
    plain = Plain()
    session = start_session("-p", plain.pid, "--mmap")
    plain.ask("keep", 1 << 20)
    plain.ask("map", 8192)
    samples = [sample for sample in session.stop().samples if sample.labels["heap"] == "mmap"]
    assert [(each.passes_through("mapped"), each.values["inuse_space"]) for each in samples] == [
        (True, 8192)]


def test_a_process_that_links_libheaptap_gains_malloc_and_keeps_one_core():
    start_daemon()
    Path("both.c").write_text("""
        #include <heaptap/heap_profile.h>
        static void __attribute__((constructor)) own(void) {
            AHeapProfile_registerHeap(AHeapInfo_create("own"));
        }""")
    plain = Plain("threads", flags=["both.c"], libheaptap=True)
    for size in (100, 200):
        session = start_session("-p", plain.pid)
        plain.ask("keep", size)
        plain.ask("resize", 1 << 62)
        child = plain.ask("fork")
        plain.ask("keep", 7)
        plain.ask("exit")
        profile = session.stop()
        assert by_pid(profile) == {plain.pid: size, child: 7}
        assert figures(profile, "dropped") == [(size + 7, 0)]
        assert profile.heaps == {"libc.malloc"}

        [entry] = listing("ps")
        assert entry["heaps"] == ["own", "libc.malloc"]
        wait_until(lambda: plain.ask("keep", 1) and not changed_code(plain.pid))


def test_a_linked_process_is_left_alone_if_only_its_own_heaps_are_picked():
    puppet = Puppet()
    session = start_session("-p", puppet.pid, "--exclude-heap", "libc.malloc")
    puppet.allocate("site_a")
    assert "libheaptap-malloc" not in Path(f"/proc/{puppet.pid}/maps").read_text()
    assert figures(session.stop(), "site_a") == [(100, 100)]


def test_a_preloaded_process_needs_no_change_to_its_code():
    plain = Plain(launcher=[HEAPTAP, "exec"])
    session = start_session("-p", plain.pid)
    plain.ask("keep", 100)
    assert changed_code(plain.pid) == set()
    assert figures(session.stop(), "kept") == [(100, 100)]


@with_and_without_threads
@pytest.mark.parametrize("launcher", [[], [HEAPTAP, "exec"]], ids=["plain", "preloaded"])
def test_an_allocator_in_the_executable_is_hooked_only_during_a_session(threads, launcher):
    plain = Plain(*threads, flags=static_jemalloc(), launcher=launcher)
    assert changed_code(plain.pid) == set()
    session = start_session("-p", plain.pid)
    plain.ask("keep", 100)
    assert "plain" in changed_code(plain.pid)

    profile = session.stop()
    assert figures(profile, "kept", "dropped") == [(100, 100), (100, 0)]
    assert "warning" not in profile.stderr
    plain.ask("keep", 1)
    assert changed_code(plain.pid) == set()


FAMILY = ["malloc", "free", "calloc", "realloc", "posix_memalign", "aligned_alloc", "memalign",
          "valloc", "pvalloc", "malloc_usable_size", "mallocx", "sdallocx"]


@pytest.mark.parametrize("when", ["launch", "attach"])
def test_an_allocator_with_a_prefix_gets_a_heap_of_its_own(when):
    flags = [*(f"-D{name}=je_{name}" for name in FAMILY[:4]), *static_jemalloc(*FAMILY)]
    if when == "launch":
        program = compile_program("plain.c", *flags)
        heaptap("record", "-i", 1, "-o", "r.heaptap", program, stdin="keep 100\n")
        profile = profile_from("report", "r.heaptap")
    else:
        plain = Plain("threads", flags=flags)
        session = start_session("-p", plain.pid)
        plain.ask("keep", 100)
        profile = session.stop()

    assert figures(profile, "kept", "dropped") == [(100, 100), (100, 0)]
    assert {each.labels["heap"] for each in profile.samples if each.passes_through("kept")} == {
        "jemalloc"}


# As Redis 8 does. Static functions are in the symbol table in the order of the source.
def test_a_program_that_calls_only_the_last_of_many_prefixed_functions_is_attached_to():
    unused = ["calloc", "realloc", "memalign", "aligned_alloc", "valloc", "pvalloc", "rallocx",
              "xallocx", "posix_memalign", "calloc_with_usize", "realloc_with_usize", "free"]
    Path("last.c").write_text("""
        #include <stdio.h>
        #include "site.h"
        static char block[1];
        #define DEFINE(name) SITE __attribute__((used)) static void *je_##name(long size) { \\
            __asm__ volatile("nopl 0x100(%%rax)" : "+r"(size)); return block; }
        """ + "".join(f"DEFINE({name})" for name in [*unused, "malloc_with_usize"]) + """
        int main(void) {
            for (puts("ready"); fflush(stdout) == 0 && getchar() > 0; puts("done"))
                keep(je_malloc_with_usize(100));
        }""")
    process = start(compile_program(Path("last.c"), "-fno-toplevel-reorder"))
    read_line(process.stdout)
    session = start_session("-p", process.pid)
    print(file=process.stdin, flush=True)
    read_line(process.stdout)
    assert session.stop().total("main", "alloc_space") == 100


def test_a_daemon_in_another_pid_namespace_is_not_trusted_with_our_pids():
    namespace = [tool("unshare"), "--pid", "--fork", "--mount-proc"]
    if run(*namespace, "true", status=None).returncode != 0:
        pytest.skip("a pid namespace is not allowed here")
    read_until(start(*namespace, HEAPTAP.with_name("heaptapd")).stderr, "listening on")
    plain = Plain()

    assert "another pid namespace" in heaptap("start", "-p", plain.pid, status=2).stderr
    assert changed_code(plain.pid) == set()


def test_a_child_that_is_forked_during_the_attach_can_use_the_loader():
    start_daemon()
    program = compile_program("forking_thread.c")
    for _ in range(3):
        process = start(program)
        read_line(process.stdout)
        session = start_session("-p", process.pid, "--no-children")
        wait_until(lambda: session.dump().total("allocate", "alloc_objects"))
        assert finish(process).stdout == "0\n"
        session.stop()


@pytest.mark.parametrize("has_allocated", [False, True])
def test_a_process_survives_the_sandbox_that_it_enters_during_the_session(has_allocated):
    plain = Plain()
    session = start_session("-p", plain.pid)
    if has_allocated:
        plain.ask("keep", 1)
    plain.ask("sandbox")
    plain.ask("fork")
    plain.ask("keep", 20)
    plain.ask("exit")
    plain.ask("keep", 300)

    wait_until(lambda: "sandbox" in session.dump().stderr + heaptap("dump", session.id).stdout)
    assert by_pid(session.stop()) == ({plain.pid: 301} if has_allocated else {})


def test_a_child_that_was_forked_with_gates_joins_after_its_parent_has():
    plain = Plain()
    os.mkfifo("orders")
    session = start_session("-p", plain.pid)
    with open(os.open("orders", os.O_RDWR), "w") as orders:
        child = plain.ask("branch")
        plain.ask("keep", 40)
        print("keep 300", file=orders, flush=True)
        read_line(plain.process.stdout)
        profile = session.stop()
    assert by_pid(profile) == {child: 300, plain.pid: 40}
    assert "warning" not in profile.stderr


def test_a_grandchild_that_never_allocates_loses_its_gates():
    plain = Plain()
    session = start_session("-p", plain.pid)
    plain.ask("fork")
    grandchild = plain.ask("fork")
    session.stop()
    wait_until(lambda: not changed_code(grandchild))


def test_the_code_of_a_process_that_is_asleep_is_restored_too():
    plain = Plain()
    recorder = start(HEAPTAP, "record", "-p", plain.pid)
    read_until(recorder.stderr, "profiling in session")
    plain.ask("keep", 1)
    child = plain.ask("fork")
    recorder.terminate()
    finish(recorder)
    assert changed_code(plain.pid) == changed_code(child) == set()
