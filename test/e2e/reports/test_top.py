"""`heaptap top`, in a real terminal (tmux) and through a pipe."""

import json
import os
import re
import shlex
import signal
from pathlib import Path

import pytest

from harness import HEAPTAP, compile_program, finish, heaptap, run, start, tool, wait_until

POOL = r"pool\x1b[2J"
EARLIER = "earlier allocations"


class Terminal:
    """A private tmux server whose shell runs top, and then tells how top left the terminal."""

    def __init__(self):
        self.socket = os.environ["HEAPTAP_SOCKET"] + ".tmux"

    def tmux(self, *arguments, status=0):
        command = [tool("tmux"), "-u", "-f", "/dev/null", "-S", self.socket, *arguments]
        return run(*command, status=status, env={"SHELL": "/bin/sh"}).stdout

    def top(self, *arguments, redirection=""):
        command = shlex.join(str(word) for word in (HEAPTAP, "top", *arguments))
        script = (
            f"trap : INT; modes=$(stty -g); {command} {redirection}; status=$?; "
            '[ "$modes" = "$(stty -g)" ] && echo "restored, status $status"; read line'
        )
        self.tmux("new-session", "-d", "-x", 100, "-y", 30, script)

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def shows(self, pattern):
        def matching_screen():
            self.screen = self.tmux("capture-pane", "-p")
            return re.search(pattern, self.screen, re.DOTALL)

        try:
            wait_until(matching_screen)
        except AssertionError:
            pytest.fail(f"{pattern!r} is not in:\n{self.screen}")
        return self.screen

    def is_restored(self, status):
        screen = self.shows(f"restored, status {status}\n")
        assert self.tmux("display", "-p", "#{alternate_on} #{cursor_flag}") == "0 1\n"
        return screen


@pytest.fixture
def terminal(monkeypatch):
    Path("temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(Path("temporary").resolve()))
    terminal = Terminal()
    yield terminal
    terminal.tmux("kill-server", status=None)


@pytest.fixture
def program():
    return compile_program("top_target.c", libheaptap=True)


@pytest.fixture
def target(program):
    process = start(HEAPTAP, "exec", program)
    assert process.stdout.readline() == "ready\n"
    return process


def allocate_in(target):
    target.stdin.write("a")
    target.stdin.flush()
    assert target.stdout.readline() == "done\n"


def session_of(target):
    (entry,) = [p for p in json.loads(heaptap("ps", "--json").stdout) if p["pid"] == target.pid]
    return entry["session"]


def start_session(target):
    daemon = start(HEAPTAP.with_name("heaptapd"))
    wait_until(lambda: heaptap("sessions", status=None).returncode == 0)
    return daemon, heaptap("start", "-i", 1, "-p", target.pid).stdout.strip()


def read_until(process, text):
    lines = []
    while not lines or text not in lines[-1]:
        lines.append(process.stdout.readline())
        assert lines[-1], f"no {text!r} in {lines}"
    return lines[-1]


def test_keys_sort_open_callers_and_pick_a_heap(terminal, program):
    terminal.top("-i", 1, "--", program, "now")
    screen = terminal.shows(r"make_buffer.*make_nodes.*use_scratch")
    assert re.search(r"4\.00 MiB +exact +4\.00 MiB .* 2 +make_buffer +top_target.c:\d+", screen)
    assert EARLIER not in screen

    terminal.press("p")
    terminal.shows(r"▾PEAK.* 0 B +exact +8\.00 MiB[^\n]*use_scratch.*make_buffer.*make_nodes")
    terminal.press("b")
    terminal.shows(r"▾BLOCKS.* 1,000 +make_nodes.*make_buffer.*use_scratch")

    terminal.press("Down", "Enter")
    screen = terminal.shows(
        r"Callers of make_buffer.*3\.00 MiB[^\n]*load_images.*1\.00 MiB[^\n]*load_sounds"
    )
    assert "make_nodes" not in screen
    terminal.press("Enter")
    terminal.shows(r"Callers of make_buffer ← load_images\n.*3\.00 MiB[^\n]*allocate")
    terminal.press("Left", "Left")
    terminal.shows(r"SITE.*make_nodes.* 2/\d")

    terminal.press("Tab")
    screen = terminal.shows(re.escape(POOL) + r" ◂.*512 KiB[^\n]*fill_pool")
    assert "make_buffer" not in screen
    terminal.press("?")
    terminal.shows("sort by rate")
    terminal.press("q")
    terminal.shows("fill_pool")


def test_the_rate_falls_to_nothing_when_allocation_stops(terminal, program):
    terminal.top("-i", 1, "--", program, "now")
    terminal.shows(r" 0 B/s +2 +make_buffer")


@pytest.mark.parametrize("key, status", [("q", 0), ("C-c", 128 + signal.SIGINT)])
def test_quitting_ends_the_command_and_prints_its_output(terminal, program, key, status):
    terminal.top("--", program, "now")
    screen = terminal.shows("make_buffer")
    pid = re.search(r"pid (\d+)", screen)[1]
    assert "ready" not in screen

    terminal.press(key)
    assert terminal.is_restored(status).startswith("ready\n")
    assert not Path("/proc", pid).exists()
    assert os.listdir("temporary") == []


def test_a_command_keeps_redirected_input_and_gives_its_status(terminal, program):
    Path("orders").write_text("ax")
    terminal.top("-i", 1, "--", program, redirection="< orders")
    terminal.shows(r"ended: top_target [^\n]* exited with status 3.*▾PEAK.*use_scratch")
    terminal.press("q")
    terminal.is_restored(3)


def test_the_picture_outlasts_resizes_and_the_process(terminal, target):
    terminal.top("-i", 1, "-p", target.pid)
    terminal.shows("Waiting for the first sample")
    allocate_in(target)
    terminal.shows(EARLIER + ".*make_buffer")

    for width, height in [(1, 1), (12, 3), (200, 2), (3, 50)]:
        terminal.tmux("resize-window", "-x", width, "-y", height)
        terminal.press("End", "Enter", "Left", "?", "?", "Home")
    terminal.tmux("resize-window", "-x", 45, "-y", 10)
    terminal.shows(r"LIVE  SITE\n +4\.00 MiB +make_buffer")
    terminal.tmux("resize-window", "-x", 130, "-y", 30)
    terminal.shows(r"█+\S? +make_buffer")

    target.kill()
    terminal.shows(r"ended: [^\n]* killed by signal 9.*4\.00 MiB[^\n]*make_buffer")
    terminal.press("q")
    terminal.is_restored(0)
    assert list(Path().rglob("*.heaptap")) == []


def test_the_picture_outlasts_the_daemon(terminal, target):
    daemon, session = start_session(target)
    allocate_in(target)
    terminal.top(session)
    terminal.shows("make_buffer")
    daemon.kill()
    terminal.shows(r"ended: [^\n]*the daemon has gone.*make_buffer")


@pytest.mark.parametrize("number, status", [(signal.SIGTERM, 0), (signal.SIGUSR1, 138)])
def test_a_signal_leaves_the_terminal_restored(terminal, target, number, status):
    terminal.top("-p", target.pid)
    terminal.shows("Waiting")
    shell = terminal.tmux("display", "-p", "#{pane_pid}").strip()
    os.kill(int(Path(f"/proc/{shell}/task/{shell}/children").read_text()), number)
    terminal.is_restored(status)


def test_a_pipe_gets_plain_lines_until_the_command_ends(program):
    output = heaptap("top", "-i", 1, "--", program, stdin="aax", status=3).stdout
    assert re.search(r"live +8\.00 MiB +peak +8\.00 MiB .* blocks +4 +site make_buffer", output)
    assert re.search(r"live +\d.* heap " + re.escape(POOL), output)
    assert re.search(r"\nended: top_target \(pid \d+\) exited with status 3\n\Z", output)
    assert "exited" not in output.rsplit("\n\n", 1)[-1].split("ended: ")[0]
    assert "\x1b" not in output


def test_the_mean_rate_is_what_was_allocated_over_the_time():
    shell = "sleep 1; exec ./top_target"
    compile_program("top_target.c", libheaptap=True)
    output = heaptap("top", "-i", 1, "--", "sh", "-c", shell, stdin="ax", status=3).stdout
    lines = re.findall(r"([\d.]+)s .* rate +([\d.]+) (.)iB/s .*use_scratch", output)
    seconds, rate, unit = lines[-1]
    mebibytes = float(seconds) * float(rate) / {"K": 1024, "M": 1}[unit]
    assert mebibytes == pytest.approx(8, rel=0.06)  # the time is printed to 0.1 s


def test_an_interrupt_ends_the_session_that_top_began(target):
    top = start(HEAPTAP, "top", "-n", "top_tar*")
    wait_until(lambda: session_of(target))
    allocate_in(target)
    read_until(top, EARLIER)
    top.send_signal(signal.SIGINT)
    assert finish(top).returncode == 0
    assert session_of(target) is None


def test_a_session_goes_on_after_it_was_watched(target):
    _, session = start_session(target)
    allocate_in(target)
    top = start(HEAPTAP, "top", session)
    assert "live   4.00 MiB" in read_until(top, "site make_buffer")
    top.send_signal(signal.SIGINT)
    assert finish(top).returncode == 0
    assert session_of(target) == session


@pytest.mark.parametrize(
    "arguments, status, message",
    [
        ([], 125, "give one of"),
        (["s1", "-p", "1"], 125, "give one of"),
        (["./server", "8080"], 125, "put -- before a command"),
        (["s1", "-i", "1"], 125, "has its settings from"),
        (["s1"], 125, "no daemon is listening"),
        (["--", "no-such-program"], 127, "no such command"),
    ],
)
def test_a_mistake_gets_one_line(arguments, status, message):
    result = heaptap("top", *arguments, status=status)
    assert message in result.stderr
    assert (result.stdout, result.stderr.count("\n")) == ("", 1)
