"""A session on a pid follows that process's descendants."""

import os
import shutil
import signal
from collections import Counter
from pathlib import Path

import pytest

import pprof
from daemon import (
    Session, listing, process_status, profile_from, read_line, read_until, socket_path,
    start_daemon, start_session,
)
from harness import (
    BUILD, HEAPTAP, TRANSPORTS, compile_program, finish, heaptap, run, start, tool, wait_until,
)

LEFT_OUT = "could not be taken in"
OTHER_USER = 61001

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="acting as another user needs root")


class Member:
    """One process of programs/family.c, which lists its orders. It ends when its pipe is closed."""

    opened = []

    def __init__(self, orders, answers):
        self.orders, self.answers = orders, answers
        self.pid = int(read_line(answers))

    def send(self, *words):
        print(*words, file=self.orders, flush=True)

    def ask(self, *words):
        self.send(*words)
        return int(read_line(self.answers))

    def allocate(self):
        self.ask("allocate")

    def start(self, way):
        name = f"pipe-{len(self.opened)}"
        for path in (name, f"{name}.out"):
            os.mkfifo(path)
            os.chmod(path, 0o666)
        ends = open(os.open(name, os.O_RDWR), "w"), open(os.open(f"{name}.out", os.O_RDWR))
        self.opened += ends
        self.send(way, name)
        return Member(*ends)

    def exit(self):
        self.send("exit")
        self.wait()

    def wait(self):
        wait_until(lambda: process_status(self.pid).get("State", "Z") == "Z")


@pytest.fixture(autouse=True)
def family_program(isolation):
    compile_program("family.c")
    yield
    while Member.opened:
        Member.opened.pop().close()


def start_family(*launcher, command=HEAPTAP, is_leader=False):
    """Unless it leads its POSIX session, nothing in /proc ties an orphan to it."""
    shell = [] if is_leader else ["sh", "-c", '"$@"; read line', "sh"]
    process = start(*launcher, *shell, command, "exec", "./family")
    return Member(process.stdin, process.stdout)


def allocated_by_pid(profile):
    totals = Counter()
    for sample in profile.samples:
        if size := pprof.total([sample], "in_family", "alloc_space"):
            totals[int(sample.labels["pid"])] += size
    return totals


def each_once(*members):
    return {member.pid: 100 for member in members}


def allocate_in(*members):
    for member in members:
        member.allocate()


@pytest.mark.parametrize("has_daemon", [True, False])
def test_record_takes_present_and_future_descendants_and_ends_with_the_last(has_daemon):
    if has_daemon:
        start_daemon()
    parent = start_family()
    master, sibling = parent.start("worker"), parent.start("worker")
    worker = master.start("worker")
    helper = worker.start("worker")

    recorder = start(HEAPTAP, "record", "-i", 1, "-o", "out.heaptap", "-p", master.pid)
    assert "with 2 descendants and any to come" in read_until(recorder.stderr, "profiling in")
    late, nephew = helper.start("worker"), sibling.start("worker")
    allocate_in(parent, sibling, nephew, master, worker, helper)
    for member in (master, worker, helper):
        member.exit()
    late.allocate()
    late.exit()

    result = finish(recorder)
    assert result.returncode == 0 and LEFT_OUT not in result.stderr
    profile = profile_from("report", "out.heaptap")
    assert allocated_by_pid(profile) == each_once(master, worker, helper, late)


def test_no_children_takes_the_pid_alone_and_ends_with_it():
    start_daemon()
    master = start_family()
    early = master.start("worker")
    session = start_session("-p", master.pid, "--no-children")
    allocate_in(master, early, master.start("worker"))
    master.exit()

    wait_until(session.ended_because)
    assert allocated_by_pid(session.stop()) == each_once(master)


@pytest.mark.parametrize("options, count", [([], 2), (["--no-children"], 1)])
def test_top_follows_descendants_unless_told_not_to(options, count):
    start_daemon()
    master = start_family()
    worker = master.start("worker")
    start(HEAPTAP, "top", "-p", master.pid, *options)
    wait_until(lambda: listing("sessions"))
    allocate_in(master, worker)
    assert [session["processes"] for session in listing("sessions")] == [count]


@pytest.mark.parametrize("arguments, refusal", [
    (["start", "--all"], "--no-children is for -p"),
    (["top", "s1"], "has its settings from 'heaptap start'"),
])
def test_no_children_is_refused_where_it_would_do_nothing(arguments, refusal):
    result = heaptap(arguments[0], "--no-children", *arguments[1:], status=None)
    assert result.returncode != 0 and refusal in result.stderr


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_brief_children_are_profiled_from_their_first_allocation(transport):
    start_daemon()
    master = start_family()
    session = start_session("-p", master.pid, "--transport", transport, "-o", "out.heaptap")
    master.ask("brief", 50)

    profile = session.stop()
    assert list(allocated_by_pid(profile).values()) == [100] * 50
    assert "end-" not in heaptap("report", "out.heaptap@none", status=2).stderr
    assert "warning" not in profile.stderr


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_a_process_that_daemonizes_again_and_again_is_followed(transport):
    start_daemon()
    line = [start_family()]
    session = start_session("-p", line[0].pid, "--transport", transport)
    for _ in range(10):
        line[-1].allocate()
        line.append(line[-1].start("daemon"))
    line[-1].allocate()
    assert session.ended_because() is None
    line[-1].exit()

    assert wait_until(session.ended_because) == "its processes ended"
    assert allocated_by_pid(session.stop()) == each_once(*line)


def test_orphans_go_to_the_session_of_their_own_family():
    start_daemon()
    masters = [start_family() for _ in range(3)]
    sessions = [start_session("-p", master.pid) for master in masters[:2]]
    orphans = [[master.start("orphan") for _ in range(5)] for master in masters]
    allocate_in(*sum(orphans, []))
    for session, own in zip(sessions, orphans):
        assert allocated_by_pid(session.stop()) == each_once(*own)


def test_an_earlier_orphan_is_found_through_the_leader_of_its_posix_session():
    start_daemon()
    master = start_family(is_leader=True)
    orphan = master.start("orphan")
    session = start_session("-p", master.pid)
    orphan.allocate()
    assert allocated_by_pid(session.stop()) == each_once(orphan)


def test_a_child_is_followed_through_exec_and_past_a_program_without_the_library():
    start_daemon()
    master = start_family()
    session = start_session("-p", master.pid)
    Path("orders").write_text("allocate\n")
    inner = "LD_PRELOAD=$SHIM ./family <orders; exit"
    master.send("spawn", f"SHIM=$LD_PRELOAD LD_PRELOAD= exec sh -c '{inner}'")

    # The master answers once, and the grandchild twice.
    [(grandchild, _)] = Counter(int(read_line(master.answers)) for _ in range(3)).most_common(1)
    assert allocated_by_pid(session.stop()) == {grandchild: 100}


def test_a_new_descendant_without_the_library_is_named_and_is_waited_for():
    start_daemon()
    process = start("./family")
    master = Member(process.stdin, process.stdout)
    session = start_session("-p", master.pid)
    stranger = master.ask("spawn", "exec sleep 1000")
    master.allocate()
    master.exit()

    note = f"sleep (pid {stranger}) {LEFT_OUT}: it has not loaded libheaptap"
    wait_until(lambda: note in heaptap("dump", session.id).stdout)
    assert session.ended_because() is None
    os.kill(stranger, signal.SIGKILL)
    wait_until(session.ended_because)
    assert allocated_by_pid(session.stop()) == each_once(master)


def test_even_a_brief_session_names_a_descendant_that_cannot_be_attached_to():
    start_daemon()
    master = start_family()
    compile_program("plain.c", "-static", output="static")
    os.mkfifo("silence")
    stranger = master.ask("spawn", "exec ./static <>silence >/dev/null")
    wait_until(lambda: process_status(stranger)["Name"] == "static")
    report = start_session("-p", master.pid).stop().stderr
    assert f"cannot attach to {stranger} (static): it is linked statically" in report
    assert LEFT_OUT not in report


def test_a_descendant_in_another_session_is_named_and_joins_when_that_ends():
    start_daemon()
    master = start_family()
    worker = master.start("worker")
    holder = start_session("-p", worker.pid)
    session = start_session("-p", master.pid)
    helper = worker.start("worker")
    allocate_in(master, worker, helper)
    assert allocated_by_pid(holder.stop()) == each_once(worker, helper)

    worker.allocate()
    profile = session.stop()
    assert f"family (pid {worker.pid}) {LEFT_OUT}: it was in user" in profile.stderr
    assert allocated_by_pid(profile) == each_once(master, worker)


def test_a_child_goes_with_its_parent_and_not_to_a_session_on_all():
    start_daemon()
    master = start_family()
    session = start_session("-p", master.pid)
    everything = start_session("--all")
    worker = master.start("worker")
    worker.allocate()
    assert allocated_by_pid(everything.stop()) == {}
    assert allocated_by_pid(session.stop()) == each_once(worker)


def test_a_record_that_its_own_target_started_ends_with_that_target():
    master = start_family()
    master.ask("spawn", f"{HEAPTAP} record -i 1 -o out.heaptap -p {master.pid} 2>log; touch done")
    wait_until(lambda: Path("log").exists() and "profiling in" in Path("log").read_text())
    master.allocate()
    master.exit()

    wait_until(Path("done").exists)
    assert allocated_by_pid(profile_from("report", "out.heaptap")) == each_once(master)


@as_root
def test_root_profiles_workers_that_have_changed_their_user():
    socket_path().parent.chmod(0o755)
    start_daemon()
    master = start_family()
    early = master.start("worker")
    early.ask("become", OTHER_USER)
    session = start_session("-p", master.pid)
    late = master.start("worker")
    late.ask("become", OTHER_USER)
    allocate_in(early, late)

    profile = session.stop()
    assert allocated_by_pid(profile) == each_once(early, late)
    assert LEFT_OUT not in profile.stderr


@as_root
def test_a_user_is_told_of_a_descendant_that_is_not_theirs_and_does_not_get_it(monkeypatch):
    folder = socket_path().parent
    folder.chmod(0o777)
    shutil.copy("family", folder)
    for path in (HEAPTAP, BUILD / "client/libheaptap-malloc.so"):
        shutil.copy(path, folder)
    monkeypatch.chdir(folder)
    start_daemon()
    user = [tool("setpriv"), f"--reuid={OTHER_USER}", f"--regid={OTHER_USER}", "--clear-groups"]
    process = start(
        *user, "--inh-caps=+setuid,+setgid", "--ambient-caps=+setuid,+setgid",
        "env", f"LD_PRELOAD={folder}/libheaptap-malloc.so", "./family",
    )
    master = Member(process.stdin, process.stdout)
    worker = master.start("worker")
    worker.ask("become", OTHER_USER + 1)

    session = run(*user, "./heaptap", "start", "-i", 1, "-p", master.pid).stdout.strip()
    allocate_in(master, worker, worker.start("worker"))
    profile = profile_from("stop", session)
    assert allocated_by_pid(profile) == each_once(master)
    assert f"warning: cannot attach to {worker.pid} (family): it belongs to" in profile.stderr


@as_root
def test_a_stranger_that_gets_a_descendants_pid_is_left_out():
    namespace = [tool("unshare"), "--pid", "--fork", "--mount-proc"]
    if run(*namespace, "true", status=None).returncode != 0:
        pytest.skip("a pid namespace is not allowed here")
    daemon = start(*namespace, BUILD / "daemon/heaptapd")
    read_until(daemon.stderr, "listening on")
    spaces = f"/proc/{daemon.pid}/ns"
    inside = [
        tool("nsenter"), f"--pid={spaces}/pid_for_children", f"--mount={spaces}/mnt", "--wd=.",
    ]
    master, stranger = start_family(*inside), start_family(*inside)
    session = Session(run(*inside, HEAPTAP, "start", "-i", 1, "-p", master.pid).stdout.strip())

    def start_as(pid, parent):
        run(*inside, "sh", "-c", f"echo {pid - 1} >/proc/sys/kernel/ns_last_pid")
        child = parent.start("worker")
        assert child.pid == pid
        return child

    first = start_as(500, master)
    first.allocate()
    tick = os.times().elapsed
    first.send("exit")
    master.ask("brief", 0)  # which reaps it

    # The kernel tells processes of one pid apart by the tick in which each started.
    wait_until(lambda: os.times().elapsed > tick + 0.015)
    second = start_as(500, stranger)
    allocate_in(second, second.start("worker"))
    assert allocated_by_pid(session.stop()) == {500: 100}
