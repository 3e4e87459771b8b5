"""What cannot be attached to gets one line with the cause and the way out, and is untouched."""

import ctypes
import re
import tempfile
from pathlib import Path

import pytest

from confinement import (
    ALICE, BOB, SYSTEM_SERVICE, Server, Stage, as_user, assert_profiled_and_restored, needs_root,
    needs_x86, require, require_reading_filters, work_in_public,
)
from daemon import process_status
from harness import ROOT, compile_program, run, start, tool, wait_until

pytestmark = needs_x86


@pytest.fixture(scope="module")
def stage():
    with tempfile.TemporaryDirectory(prefix="heaptap-", dir="/tmp") as folder:
        yield Stage(Path(folder))


@pytest.fixture(autouse=True)
def public_folder(isolation, monkeypatch):
    monkeypatch.chdir(work_in_public())


def refusal(heaptap, pid, *options):
    result = run(*heaptap, "record", "-p", pid, "-o", "out.pb.gz", *options, status=None)
    assert result.returncode != 0 and not result.stdout
    assert not Path("out.pb.gz").exists()
    line = re.fullmatch(rf"heaptap: cannot attach to {pid} \(.+?\): (.+)\n", result.stderr)
    assert line, result.stderr
    return line[1]


def assert_refused(server, heaptap, pattern, *options):
    ranges = server.code_ranges(whole_pages=True)
    code, descriptors = server.read(ranges), server.descriptors()

    assert re.search(pattern, refusal(heaptap, server.pid, *options))
    server.ask("keep")
    assert server.code_ranges(whole_pages=True) == ranges
    assert server.read(ranges) == code
    assert server.descriptors() == descriptors


@needs_root
def test_another_users_process(stage):
    server = Server(*as_user(BOB), stage.server)
    assert_refused(server, stage.heaptap(ALICE), rf"another user \(uid {BOB}\); .* sudo")


@needs_root
def test_ones_own_process_that_is_not_dumpable(stage):
    server = Server(*as_user(ALICE), stage.server)
    server.ask("undumpable")
    assert_refused(server, stage.heaptap(ALICE), "not dumpable.*; .* sudo")


@needs_root
def test_root_without_the_capability_to_trace(stage):
    server = Server(*as_user(BOB), stage.server)
    heaptap = [tool("setpriv"), "--bounding-set=-sys_ptrace", *stage.heaptap()]
    assert_refused(server, heaptap, "another user.*; .*--cap-add SYS_PTRACE")


@pytest.mark.parametrize("compiler, flags, pattern", [
    ("cc", "-static", "linked statically.*; link it dynamically"),
    ("cc", "-static-pie", "linked statically.*; link it dynamically"),
    ("musl-gcc", "", "musl.*; profile a build for glibc"),
    ("cc", "-fsanitize=address", "a sanitizer.*; profile it without"),
    ("cc", "-fsanitize=address -static-libasan", "a sanitizer.*; profile it without"),
])
def test_a_program_that_cannot_load_the_shim(stage, compiler, flags, pattern):
    program = compile_program("confined.c", *flags.split(), compiler=compiler)
    assert_refused(Server("setarch", "-R", program), stage.heaptap(), pattern)


def test_a_32_bit_program(stage):
    Path("pause.s").write_text(".globl _start\n_start: mov $29, %eax; int $0x80; jmp _start\n")
    run(tool("cc"), "-m32", "-nostdlib", "-static", "pause.s", "-o", "pause")
    try:
        process = start("./pause")
    except OSError:
        pytest.skip("this kernel runs no 32-bit programs")
    wait_until(lambda: process_status(process.pid)["State"] == "S")
    assert "32-bit" in refusal(stage.heaptap(), process.pid)
    assert process.poll() is None


def test_a_free_that_starts_with_code_that_cannot_be_moved(stage):
    library = compile_program("unmovable_free.c", "-shared", "-fPIC")
    server = Server("env", f"LD_PRELOAD={library}", stage.server)
    assert_refused(server, stage.heaptap(), "free.*cannot be moved.*; ")


def test_a_process_whose_main_thread_has_exited(stage):
    server = Server(stage.server)
    server.ask("leave")
    wait_until(lambda: process_status(server.pid)["State"] == "Z")
    assert "its main thread has exited" in refusal(stage.heaptap(), server.pid)
    server.ask("keep")


@needs_root
def test_a_process_with_no_proc(stage):
    server = Server(stage.server)
    server.ask("chroot", stage.folder)
    assert_refused(server, stage.heaptap(), "no /proc under its root.*; mount")


@needs_root
def test_a_process_with_the_proc_of_another_pid_namespace(stage):
    launcher = [tool("unshare"), "--pid", "--fork", "--mount-proc"]
    require("a pid namespace", *launcher, "true")
    inside = Server(*launcher, stage.server)
    server = Server(tool("nsenter"), f"--mount=/proc/{inside.pid}/ns/mnt", stage.server)
    assert_refused(server, stage.heaptap(), "pid namespace which it is not in.*; mount")


def test_a_process_that_is_short_of_descriptors_until_the_advice_is_taken(stage):
    server = Server(stage.server)
    server.ask("spare", 9)
    assert_refused(server, stage.heaptap(), "can open 9 more descriptors")
    run(*re.search("'(prlimit .*)'", refusal(stage.heaptap(), server.pid))[1].split())
    assert_profiled_and_restored(server, stage.heaptap())


def test_ten_descriptors_are_enough(stage):
    server = Server(stage.server)
    server.ask("spare", 10)
    assert_profiled_and_restored(server, stage.heaptap())


@pytest.mark.parametrize("options", [[], ["--force"]])
def test_strict_mode(stage, options):
    server = Server(stage.server)
    server.ask("strict")
    assert_refused(server, stage.heaptap(), "strict mode.*; start it under", *options)


@needs_root
@pytest.mark.parametrize("options", [[], ["--force"]])
def test_a_filter_that_forbids_a_needed_call(stage, options):
    require_reading_filters()
    server = Server(*stage.confine("forbid=connect,gettid", "forbid=reboot"), stage.server)
    assert_refused(server, stage.heaptap(), "forbids connect, gettid, which.*; allow", *options)


@needs_root
def test_a_filter_that_leaves_no_way_to_write_to_code(stage):
    require_reading_filters()
    server = Server(*stage.confine("mdwe-filter", "forbid=pwrite64"), stage.server)
    assert_refused(server, stage.heaptap(), "forbids mprotect, pwrite64, which")


@needs_root
def test_a_filter_that_cannot_be_read_until_it_is_forced(stage):
    server = Server(*as_user(ALICE), *stage.confine("forbid=reboot"), stage.server)
    assert_refused(server, stage.heaptap(ALICE), "cannot be read: .*CAP_SYS_ADMIN.*--force")
    assert_profiled_and_restored(server, stage.heaptap(ALICE), "--force")


@needs_root
@pytest.mark.parametrize("steps", [
    ["forbid=reboot"],
    ["allow=" + ",".join(SYSTEM_SERVICE)],
    ["mdwe-filter", "allow=" + ",".join(SYSTEM_SERVICE)],
    ["mdwe-prctl", "allow=" + ",".join(SYSTEM_SERVICE)],
], ids=["harmless", "system-service", "mdwe-filter", "mdwe-prctl"])
def test_a_hardened_service_is_not_refused(stage, steps):
    require_reading_filters()
    require(steps[0][:20], *stage.confine(*steps), "true")
    server = Server(*as_user(BOB), *stage.confine(*steps), stage.server)
    for _ in range(2):
        assert_profiled_and_restored(server, stage.heaptap())
    server.exit()


@needs_root
def test_a_process_that_is_not_dumpable_and_may_not_make_its_code_writable(stage):
    require_reading_filters()
    server = Server(*stage.confine("mdwe-filter"), stage.server)
    server.ask("user", BOB)
    assert_refused(server, stage.heaptap(), "MemoryDenyWriteExecute.* not dumpable.*; start it")


@needs_root
def test_the_same_policy_from_prctl_shows_only_after_loading_and_leaves_no_hook(stage):
    require("PR_SET_MDWE", *stage.confine("mdwe-prctl"), "true")
    server = Server(*stage.confine("mdwe-prctl"), stage.server)
    server.ask("user", BOB)
    ranges = server.code_ranges(whole_pages=False)
    code = server.read(ranges)

    result = run(*stage.heaptap(), "record", "-p", server.pid, "--duration", "2s", status=None)
    assert re.search("cannot attach to .*MemoryDenyWriteExecute.*; start it", result.stderr)
    server.ask("keep")
    assert server.read(ranges) == code


def forms_in(file):
    """Each form's name, and the rest of its line."""
    return re.findall(r"\{CALL\((\w+)\)(.*)", (ROOT / file).read_text())


CLIENT_FORMS = forms_in("common/call_forms.c")
NEEDED_CALLS = {name for name, _ in forms_in("daemon/attach/attach_calls.c")} | {
    name for name, rest in CLIENT_FORMS if re.search("JOIN|UNWIND|SIGNALS|CLOCK|LOAD|HOOK", rest)}
SERVERS_CALLS = {"epoll_wait", "read", "write", "exit_group"}


def call_numbers(names):
    return map(ctypes.CDLL("libseccomp.so.2").seccomp_syscall_resolve_name, map(str.encode, names))


@needs_root
def test_a_filter_may_forbid_every_call_that_is_not_needed(stage):
    require_reading_filters()
    server = Server(stage.server)
    server.ask("forbid", *call_numbers(
        {name for name, _ in CLIENT_FORMS} - NEEDED_CALLS - SERVERS_CALLS))
    for _ in range(2):
        assert_profiled_and_restored(server, stage.heaptap(), forks=False, may_warn=True)
    server.exit()


def test_attaching_makes_no_call_that_filters_are_not_asked_about(stage):
    server = Server(tool("strace"), "-qq", "-o", "trace", stage.server)
    assert_profiled_and_restored(server, stage.heaptap(), forks=False)
    server.exit()

    trace = Path("trace").read_text().partition("epoll_wait(")[2]
    assert "/proc/self/fd/./" in trace
    seen = set(re.findall(r"^(\w+)\(", trace, re.MULTILINE))
    assert seen <= NEEDED_CALLS | SERVERS_CALLS | {name for name, _ in CLIENT_FORMS}


@needs_root
def test_attaching_makes_each_call_with_the_arguments_that_filters_are_asked_about(stage):
    require_reading_filters()
    starting = "execve,access,arch_prctl,set_tid_address,epoll_create1,epoll_ctl,prctl,clone,wait4"
    step = f"listed={starting},{','.join(SERVERS_CALLS)}"
    server = Server(*stage.confine(step), stage.server)
    assert_profiled_and_restored(server, stage.heaptap())
    server.exit()
