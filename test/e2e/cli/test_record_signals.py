"""Each signal reaches a recorded command once, and a killed recorder leaves nothing behind."""

import os
import re
import signal
from pathlib import Path

import pytest

from daemon import process_status
from harness import HEAPTAP, compile_program, finish, heaptap, run, start, tool, wait_until

RECORD = [HEAPTAP, "record", "-o", "r.heaptap", "--"]
TOP = [HEAPTAP, "top", "--"]


class Listener:
    """programs/list_signals.c under a launcher."""

    def __init__(self, *launcher, leaves_group=False):
        self.log = Path("signals")
        self.log.write_text("")
        self.process = start(*launcher, "sh", "-c", 'exec "$@" >signals', "sh",
                             compile_program("list_signals.c"), *["leave"] * leaves_group,
                             env={"TMPDIR": Path.cwd()})
        self.pid = wait_until(self.lines)[0]

    def lines(self):
        return [int(line) for line in self.log.read_text().split()]

    def wait_for(self, number):
        wait_until(lambda: number in self.lines()[1:])

    def socket(self):
        environment = Path(f"/proc/{self.pid}/environ").read_text()
        return Path(re.search("HEAPTAP_RECORD=([^\0]+)", environment)[1])

    def signals(self, marker=signal.SIGHUP, through=None):
        """All that it has had. Wait for the first copy of a signal before this, as the kernel lets
        a marker with a lower number overtake it. A second copy is passed on before the marker."""
        os.kill(through or self.process.pid, marker)
        self.wait_for(marker)
        os.kill(self.pid, signal.SIGRTMAX)
        assert finish(self.process).returncode == 0
        return [number for number in self.lines()[1:] if number not in (marker, signal.SIGRTMAX)]


def children(pid):
    return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT", "SIGUSR1", "SIGABRT", "SIGPIPE", "SIGPWR",
                                  "SIGVTALRM", "SIGXCPU", "SIGWINCH", "SIGRTMIN"])
def test_a_signal_to_the_recorder_or_to_the_group_arrives_once(name, send):
    listener = Listener(*RECORD)
    send(listener.process.pid, signal.Signals[name])
    listener.wait_for(signal.Signals[name])
    assert listener.signals() == [signal.Signals[name]]


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_signal_to_top_or_to_the_group_arrives_once(send):
    listener = Listener(*TOP)
    send(listener.process.pid, signal.SIGINT)
    listener.wait_for(signal.SIGINT)
    assert listener.signals(signal.SIGTERM) == [signal.SIGINT]


def test_top_passes_on_both_of_two_signals_that_come_together():
    listener = Listener(*TOP)
    wait_until(lambda: len(children(listener.process.pid)) == 2)  # the second is the witness
    for number in signal.SIGSTOP, signal.SIGINT, signal.SIGQUIT, signal.SIGCONT:
        listener.process.send_signal(number)
    listener.wait_for(signal.SIGINT)
    listener.wait_for(signal.SIGQUIT)
    assert sorted(listener.signals(signal.SIGTERM)) == [signal.SIGINT, signal.SIGQUIT]


def test_top_survives_a_signal_to_the_group_that_the_command_survives():
    listener = Listener(*TOP)
    os.killpg(listener.process.pid, signal.SIGUSR1)
    listener.wait_for(signal.SIGUSR1)
    assert listener.signals() == [signal.SIGUSR1]


def test_real_time_signals_are_all_counted():
    listener = Listener(*RECORD)
    for send in [os.killpg, os.kill, os.kill, os.killpg, os.kill]:
        send(listener.process.pid, signal.SIGRTMIN)
    wait_until(lambda: len(listener.lines()) > 5)
    assert listener.signals() == [signal.SIGRTMIN] * 5


def test_a_command_that_has_left_the_group_still_gets_its_signal():
    listener = Listener(*RECORD, leaves_group=True)
    os.killpg(listener.process.pid, signal.SIGTERM)
    listener.wait_for(signal.SIGTERM)
    assert listener.signals() == [signal.SIGTERM]


def test_nothing_but_the_recorder_answers_to_heaptaps_name():
    listener = Listener(*RECORD)
    [witness] = set(children(listener.process.pid)) - {listener.pid}
    assert "heaptap" not in Path(f"/proc/{witness}/cmdline").read_text()
    assert "heaptap" not in process_status(witness)["Name"]
    assert "heaptap" not in Path(f"/proc/{witness}/exe").resolve().name


def test_signals_are_still_passed_on_without_the_witness():
    listener = Listener(*RECORD)
    [witness] = set(children(listener.process.pid)) - {listener.pid}
    os.kill(witness, signal.SIGKILL)
    os.kill(listener.process.pid, signal.SIGTERM)
    listener.wait_for(signal.SIGTERM)
    assert listener.signals() == [signal.SIGTERM]


def test_signals_are_passed_on_to_a_command_that_could_not_be_profiled():
    listener = Listener("sh", "-c", 'ulimit -d 6000; exec "$@"', "sh", *RECORD)
    os.killpg(listener.process.pid, signal.SIGUSR1)
    os.kill(listener.process.pid, signal.SIGTERM)
    listener.wait_for(signal.SIGTERM)
    os.kill(listener.pid, signal.SIGRTMAX)
    assert "runs unprofiled" in finish(listener.process).stderr
    assert listener.lines()[1:] == [signal.SIGUSR1, signal.SIGTERM, signal.SIGRTMAX]


def test_ctrl_c_and_ctrl_z_work_as_without_heaptap():
    server = [tool("tmux"), "-S", Path(os.environ["HEAPTAP_SOCKET"]).with_name("tmux")]
    log = Path("signals")
    log.write_text("")
    program = compile_program("list_signals.c")
    run(*server, "-f", "/dev/null", "new-session", "-d", "bash --norc")
    try:
        run(*server, "send-keys", f"{HEAPTAP} record -- {program} >signals", "Enter")
        pid = int(wait_until(log.read_text))
        recorder = int(process_status(pid)["PPid"])
        assert os.getpgid(pid) == recorder

        run(*server, "send-keys", "C-z")
        wait_until(lambda: process_status(pid)["State"] == process_status(recorder)["State"] == "T")
        run(*server, "send-keys", "fg", "Enter")
        wait_until(lambda: process_status(pid)["State"] != "T")
        run(*server, "send-keys", "C-c")
        wait_until(lambda: log.read_text().split()[1:])
        os.kill(recorder, signal.SIGTERM)
        wait_until(lambda: "15" in log.read_text().split())
        assert log.read_text().split()[1:] == ["2", "15"]
        os.kill(pid, signal.SIGRTMAX)
    finally:
        run(*server, "kill-server")


def test_a_killed_recorder_leaves_no_folder():
    listener = Listener(*RECORD)
    folder = listener.socket().parent
    assert folder.exists()
    listener.process.kill()
    wait_until(lambda: not folder.exists())


@pytest.mark.parametrize("launcher", [RECORD, TOP], ids=["record", "top"])
def test_the_next_run_removes_the_folders_of_a_killed_group_and_no_others(launcher):
    def folders(listener):
        return {listener.socket().parent, *Path.cwd().glob("heaptap-top.*")}

    living = folders(Listener(*TOP))
    killed = Listener(*launcher)
    abandoned = folders(killed) - living
    os.killpg(killed.process.pid, signal.SIGKILL)
    finish(killed.process)

    def is_swept():
        run(*launcher, "true", env={"TMPDIR": Path.cwd()})
        return not any(folder.exists() for folder in abandoned)

    wait_until(is_swept)
    assert all(list(folder.iterdir()) for folder in living)


def test_a_folder_that_only_has_such_a_name_is_kept():
    Path("heaptap-top.theirs").mkdir()
    heaptap("top", "--", "true", env={"TMPDIR": Path.cwd()})
    assert os.listdir() == ["heaptap-top.theirs"]
