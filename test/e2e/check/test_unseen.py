"""What heaptap did not see passes no gate, and every report warns of it."""

import json
import os
import re
import shutil
import signal
import struct
import sys
from pathlib import Path

import pytest

from daemon import Puppet, profile_from, read_line, start_daemon, start_session
from harness import HEAPTAP, compile_program, finish, heaptap, record, run, start, tool, wait_until

PASS, FAIL, NO_VERDICT = 0, 1, 2
MIB = 1 << 20
RECORD = ["record", "-i", 1, "-o", "r.heaptap"]
CHILD_STATUS = 7

EXECS = ["execve", "vfork", "execv", "execl", "execle", "fexecve", "execveat", "posix_spawn"]
SEARCHES = ["execvp", "execvpe", "execlp", "posix_spawnp"]
SHELLS = ["system", "popen"]

STATIC = r"static \(pid \d+\) is not in this profile: it is linked statically"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unseen")
    for name, source, *flags in [
        ("runner", "unseen_runner.c"),
        ("memory", "unseen_memory.c"),
        ("dynamic", "unseen_child.c"),
        ("static", "unseen_child.c", "-static"),
        ("gated", "gated.c"),
    ]:
        compile_program(source, *flags, output=folder / name)
    return folder


@pytest.fixture(autouse=True)
def programs_in_this_folder(built):
    for program in built.iterdir():
        shutil.copy(program, ".")


def record_run(*command, status=None, **options):
    return heaptap(*RECORD, "--", *command, status=status, **options)


def check(status, *options, file="r.heaptap"):
    return heaptap("check", file, "--max-peak", "1G", *options, status=status).stdout


def warnings(*options, file="r.heaptap"):
    report = heaptap("report", file, *options).stdout
    return re.findall(r"^ *warning: (.*)", report, re.MULTILINE)


def assert_unseen(pattern, file="r.heaptap"):
    (warning,) = warnings(file=file)
    assert re.search(pattern, warning)
    assert warning in check(NO_VERDICT, file=file)


def assert_all_seen(file="r.heaptap"):
    assert warnings(file=file) == []
    check(PASS, file=file)


def exported(file="r.heaptap"):
    result = heaptap("report", file, "--format", "json", "-o", "-", status=None)
    return json.loads(result.stdout) if result.returncode == 0 else {"snapshots": []}


# Recordings


def wait_for_figures(file):
    wait_until(lambda: "site_a" in heaptap("report", file, status=None).stdout)


def test_a_killed_recorder_leaves_no_verdict_but_what_it_saw_can_fail():
    puppet = Puppet(HEAPTAP, *RECORD, "--")
    puppet.allocate("site_a", count=10, size=1000)
    wait_for_figures("r.heaptap")
    assert "recorder was killed" not in "".join(warnings())
    check(NO_VERDICT)

    puppet.process.kill()
    puppet.process.wait()
    assert_unseen(rf"puppet \(pid {puppet.pid}\) still ran: its recorder was killed|cut short")
    assert "site_a" in check(FAIL, "--max-allocated", 9999)


def test_a_dump_is_judged_and_the_file_of_a_killed_daemon_is_not():
    daemon = start_daemon()
    puppet = Puppet()
    session = start_session("-p", puppet.pid, "-o", "r.heaptap")
    puppet.allocate("site_a", count=10, size=1000)
    heaptap("dump", session.id, "-o", "dump.heaptap")
    daemon.kill()
    daemon.wait()

    assert_all_seen("dump.heaptap")
    assert_unseen("its recorder was killed|cut short")


def test_a_recording_that_is_cut_at_any_chunks_end_cannot_pass():
    record_run("sh", "-c", "./gated 0; sleep 0.1")
    assert_all_seen()

    whole = Path("r.heaptap").read_bytes()
    ends = [16]
    while ends[-1] < len(whole):
        ends.append(ends[-1] + 16 + struct.unpack_from("<I", whole, ends[-1])[0])
    assert ends[-1] == len(whole)
    results = []
    for end in ends[:-1]:
        Path("cut").write_bytes(whole[:end])
        results.append(heaptap("check", "cut", "--max-allocated", "1G", status=NO_VERDICT))
    assert all("cut" in result.stdout + result.stderr.replace("recording cut:", "")
               for result in results)
    assert any("or the file was cut" in result.stdout for result in results)


# Allocators


def test_a_program_whose_own_malloc_cannot_be_hooked_is_named():
    own = compile_program("unseen_allocator.c", "-fno-builtin", "-c", "-DIMMOVABLE", output="own.o")
    record_run(compile_program("gated.c", own, output="own"), 4242)
    assert_unseen(r"own \(pid \d+\): heap libc.malloc: its allocator has no hooks, .* be moved")


def test_such_a_program_is_judged_on_the_heap_that_it_reports():
    own = compile_program("unseen_allocator.c", "-fno-builtin", "-c", "-DIMMOVABLE", output="own.o")
    record_run(compile_program("exported.c", own, libheaptap=True), "pool")
    check(NO_VERDICT)
    check(PASS, "--heap", "pool")


def preload_first(library):
    return ["sh", "-c", f'LD_PRELOAD="{library}:$LD_PRELOAD" exec ./gated 4242']


def assert_leak_is_counted():
    assert_all_seen()
    profile = profile_from("report", "r.heaptap")
    assert profile.total("leaky", "inuse_space") == 4242
    assert profile.total("spike", "alloc_space") == 1000000
    assert profile.total("spike", "inuse_space") == 0


def test_a_programs_own_malloc_is_counted():
    own = compile_program("unseen_allocator.c", "-fno-builtin", "-c", output="own.o")
    record_run(compile_program("gated.c", own, output="own"), 4242)
    assert_leak_is_counted()


def test_an_unknown_allocator_that_is_preloaded_first_is_counted():
    flags = ["-fno-builtin", "-shared", "-fPIC"]
    record_run(*preload_first(compile_program("unseen_allocator.c", *flags, output="first.so")))
    assert_leak_is_counted()


def test_a_preload_that_passes_malloc_on_hides_nothing():
    record_run(*preload_first(compile_program("allocator_watcher.c", "-shared", "-fPIC")))
    assert_leak_is_counted()


def test_an_unknown_allocators_operator_new_is_a_loss_in_a_late_session_by_name():
    library = compile_program("unseen_allocator.c", "-fno-builtin", "-shared", "-fPIC",
                              "-DWITH_NEW", output="unknown.so")
    start_daemon()
    puppet = Puppet(HEAPTAP, "exec", env={"LD_PRELOAD": library})
    session = start_session("-n", "puppet", "-o", "r.heaptap")
    puppet.allocate("site_a")
    session.stop()
    assert_unseen(r"puppet \(pid \d+\): the allocator's own entry points.*name the process with -p")


def test_calls_that_are_bound_straight_to_libc_are_counted():
    compile_program("unseen_binding.c", "-DPLUGIN", "-shared", "-fPIC", output="plugin.so")
    profile = record(compile_program("unseen_binding.c"))
    assert profile.total("handed_over", "alloc_space") == 3000
    assert profile.total("handed_over", "inuse_space") == 0
    assert profile.total("in_plugin", "inuse_space") == 10000
    assert any(sample.values["inuse_space"] == 5000 for sample in profile.samples)


# Children


def run_child(how, name, *more):
    path = name if how in SEARCHES else f"./{name}"
    return record_run("./runner", how, path, *more,
                      env={"PATH": f"/absent:{Path.cwd()}:{os.environ['PATH']}"})


@pytest.mark.parametrize("how", EXECS + SEARCHES + SHELLS)
def test_a_static_child_is_named_however_it_is_started(how):
    assert run_child(how, "static").returncode == CHILD_STATUS
    assert_unseen(STATIC)
    assert "environment" not in warnings()[0]


@pytest.mark.parametrize("how", EXECS + SEARCHES + SHELLS)
def test_a_child_that_joins_or_cannot_be_started_is_no_loss(how):
    assert run_child(how, "dynamic").returncode == CHILD_STATUS
    assert_all_seen()

    result = run_child(how, "absent")
    assert result.returncode == run("./runner", how, "./absent", status=None).returncode
    assert "not in this profile" not in result.stderr
    assert_all_seen()


@pytest.mark.parametrize("how", EXECS + SHELLS)
def test_a_child_that_loses_our_environment_is_named(how):
    assert run_child(how, "dynamic", "bare").returncode == CHILD_STATUS
    assert_unseen(f"^{'sh' if how in SHELLS else 'dynamic'} .*without our LD_PRELOAD")


def test_an_exec_that_fails_after_the_daemon_has_heard_of_it_is_no_loss():
    Path("static").chmod(0o644)
    script = """
import contextlib, os
for _ in range(20000):
    with contextlib.suppress(PermissionError):
        os.execv("./static", ["static"])
"""
    record_run(sys.executable, "-c", script, status=0)
    assert_all_seen()


def test_a_static_program_is_named_as_the_command_and_as_an_interpreter():
    record_run("./static")
    assert re.search(STATIC, check(NO_VERDICT))

    Path("script").write_text(f"#! {Path.cwd()}/static\n")
    Path("script").chmod(0o755)
    record_run("sh", "-c", "./script; true")
    assert_unseen("^script .*linked statically")


def test_a_static_child_whose_file_is_gone_at_once_is_still_a_loss():
    record_run("sh", "-c", "./static; rm static")
    assert_unseen("^static .*(is linked statically|may be static)")


def test_a_shell_that_becomes_a_static_program_has_not_leaked():
    record_run("sh", "-c", "exec ./static")
    assert re.search(STATIC, check(NO_VERDICT, "--max-leaked", 0))


def test_a_static_program_that_has_libheaptap_is_no_loss():
    record_run("sh", "-c", f"{compile_program('exported.c', '-static', libheaptap=True)} pool; :")
    assert_all_seen()


def test_many_short_static_children_make_one_warning_and_hide_no_other():
    shutil.copy("static", "last")
    record_run("sh", "-c", "for i in $(seq 500); do ./static; done; ./last; true")
    assert sorted(text.split()[0] for text in warnings()) == ["last", "static"]


def test_children_in_a_pid_namespace_are_told_apart():
    unshare = [tool("unshare"), "--user", "--map-root-user", "--pid", "--fork"]
    if run(*unshare, "true", status=None).returncode:
        pytest.skip("this system allows no user namespaces")
    record_run(*unshare, "sh", "-c", "./dynamic; ./runner posix_spawn ./dynamic; ./static; true")
    assert_unseen(STATIC)


def test_children_that_were_not_to_be_profiled_are_no_loss():
    heaptap(*RECORD, "--no-children", "--", "sh", "-c", "./static; ./dynamic; true")
    assert_all_seen()


def test_a_missing_child_leaves_no_verdict_unless_it_is_excluded_or_another_fails():
    compile_program("unseen_child.c", "-fsanitize=address", output="sanitized")
    record_run("sh", "-c", "./static; for i in $(seq 25); do ./sanitized; done; ./gated 4242; true")
    assert "the profile lacks" in check(NO_VERDICT)
    assert "lacks sanitized;" in check(NO_VERDICT, "--exclude-process", "static")
    check(NO_VERDICT, "--exclude-process", "sh")
    check(PASS, "--exclude-process", "static", "--exclude-process", "san*")
    check(FAIL, "--max-peak", 999_999)
    check(PASS, "--max-peak", 999_999, "--exclude-process", "s[ta]*", "--exclude-process", "gated")
    check(NO_VERDICT, "--exclude-process", "*")


def test_a_process_that_waits_in_vain_for_room_goes_on_and_the_profile_says_so():
    script = f"echo up; read line; for i in {'x ' * 40}; do ./static; done; echo over; read line"
    recorder = start(HEAPTAP, *RECORD, "--", "sh", "-c", script)
    assert read_line(recorder.stdout) == "up"
    recorder.send_signal(signal.SIGSTOP)
    os.write(recorder.stdin.fileno(), b"\n")
    assert read_line(recorder.stdout) == "over"
    recorder.send_signal(signal.SIGCONT)
    finish(recorder, "\n")
    assert "fell behind the programs" in check(NO_VERDICT, "--exclude-process", "static")


ORDINARY = {
    "shell": "x=$(ls | sort | wc -l); (cd /; env A=1 true); absent 2>&1; sleep 9 & kill $!; wait",
    "bash": "bash -c 'cat <(echo a) | xargs -n1 echo; find . -name gated -exec true {} +'",
    "make": "echo 'int main(void){}' >a.c; make -s -j2 a && ./a && ldd ./a",
    "git": "git init -q . && git add gated && git -c user.name=a -c user.email=a@b commit -qm a",
    "python": f"{sys.executable} -c 'import os, subprocess; os.system(\"true\");"
              "[each.wait() for each in [subprocess.Popen([\"true\"]) for _ in range(100)]]'",
}


@pytest.mark.parametrize("name", ORDINARY)
def test_ordinary_programs_get_no_warning(name):
    if name in ("bash", "make", "git"):
        tool(name)
    record_run("sh", "-c", ORDINARY[name], status=0)
    assert_all_seen()


# Limits


def test_a_process_that_has_run_out_of_tags_is_named():
    program = compile_program("unseen_tags.c", libheaptap=True)
    record_run(program, (1 << 20) - 2)
    assert_all_seen()
    record_run(program, 1 << 20)
    assert_unseen(r"unseen_tags \(pid \d+\): it reached the limit of .* tags")


# Memory outside the heaps


def wait_until_measured(process, least, file="r.heaptap"):
    """For unseen_memory's step `wait`. Returns once a snapshot has that RSS, and lets it go on."""
    pid = int(read_line(process.stdout))
    before = len(exported(file)["snapshots"])
    wait_until(lambda: any(rss["bytes"] >= least * MIB for each in
                           exported(file)["snapshots"][before + 1:] for rss in each["rss"]))
    os.write(process.stdin.fileno(), b"\n")
    return pid


def record_memory(steps, least, *options):
    recorder = start(HEAPTAP, *RECORD, *options, "--", "./memory", *steps.split(), "wait")
    pid = wait_until_measured(recorder, least)
    finish(recorder)
    return pid


def test_memory_that_no_heap_holds_is_a_loss_in_every_format():
    pid = record_memory("malloc 10 map 70", 80)
    assert_unseen(rf"memory \(pid {pid}\) took (79|80).* MiB of anonymous memory, and only 10")
    check(FAIL, "--max-peak", "9M")
    check(PASS, "--heap", "libc.malloc")
    assert warnings("--heap", "libc.malloc") == []

    for name in "r.html", "r.svg", "r.json", "r.folded":
        heaptap("report", "r.heaptap", "-o", name)
        assert "of anonymous memory" in Path(name).read_text()
    heaptap("report", "r.heaptap", "-o", "r.pftrace")
    assert b"[incomplete]" in Path("r.pftrace").read_bytes()
    heaptap("report", "r.heaptap", "-o", "r.pb.gz")
    assert "of anonymous memory" in warnings(file="r.pb.gz")[0]


@pytest.mark.parametrize(
    "steps, least, options",
    [("map 60", 60, []), ("malloc 25 map 70", 95, []), ("map 70", 70, ["--mmap"])],
)
def test_memory_that_is_small_or_mostly_seen_is_no_loss(steps, least, options):
    record_memory(steps, least, *options)
    assert_all_seen()


def test_a_child_is_not_blamed_for_what_it_inherited():
    recorder = start(HEAPTAP, *RECORD, "--", "./memory", *"map 70 wait fork wait".split())
    parent = wait_until_measured(recorder, 70)
    child = wait_until_measured(recorder, 70)
    finish(recorder)
    assert_unseen(rf"\(pid {parent}\) took")
    check(PASS, "--pid", child)


def test_a_late_session_judges_only_the_memory_that_was_taken_during_it():
    start_daemon()
    process = start(HEAPTAP, "exec", "./memory", *"map 70 wait map 1 wait map 70 wait".split())
    read_line(process.stdout)
    session = start_session("-p", process.pid, "-o", "r.heaptap")
    wait_until(lambda: any(each["rss"] for each in exported()["snapshots"]))
    os.write(process.stdin.fileno(), b"\n")

    read_line(process.stdout)
    heaptap("dump", session.id, "-o", "early.heaptap")
    assert_all_seen("early.heaptap")

    os.write(process.stdin.fileno(), b"\n")
    read_line(process.stdout)
    heaptap("dump", session.id, "-o", "late.heaptap")
    assert_unseen(r"took (69|7\d).* MiB of anonymous", "late.heaptap")
