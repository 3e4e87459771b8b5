"""What profiles reveal: no arguments unless asked, and no recording to other users."""

import gzip
import json
import os
import sys
from pathlib import Path

import pytest

from daemon import Puppet, Session, read_line, start_daemon, start_session
from fleet import Fleet
from harness import HEAPTAP, finish, heaptap, start, tool, wait_until

SECRET = "hunter2"
EXTENSIONS = ["heaptap", "html", "svg", "txt", "folded", "json", "pb.gz", "pftrace"]
EVERY_OUTPUT = [f"--output=out.{extension}" for extension in EXTENSIONS]
PUPPET_WITH_SECRET = ["sh", "-c", f'exec "$0" --password={SECRET}']


@pytest.fixture(autouse=True)
def usual_umask():
    old = os.umask(0o022)
    yield
    os.umask(old)


def holds_secret(data):
    return SECRET.encode() in (gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data)


def outputs_with_secret():
    return [name for name in EXTENSIONS if holds_secret(Path(f"out.{name}").read_bytes())]


def commands(path="out.heaptap"):
    report = json.loads(heaptap("report", "--format", "json", path).stdout)
    return [process["command"] for process in report["processes"]]


def modes(pattern):
    return {path.name: path.stat().st_mode & 0o777 for path in Path().glob(pattern)}


def test_no_output_of_a_command_or_its_children_holds_an_argument():
    result = heaptap("record", "-i", 1, *EVERY_OUTPUT, "--", "sh", "-c", f"ls {SECRET} 2>&-; true")

    assert set(commands()) == {"sh", "ls"}
    assert outputs_with_secret() == []
    assert SECRET not in result.stderr


def test_args_keeps_the_whole_command_line():
    heaptap("record", "--args", *EVERY_OUTPUT, "--", "true", "--password", SECRET)

    assert commands() == [f"true --password {SECRET}"]
    assert {"html", "txt", "json"} <= set(outputs_with_secret())


def test_an_interpreter_is_named_with_its_script():
    Path("job.py").write_text("")
    heaptap("record", "-o", "out.heaptap", "--", sys.executable, "-uX", SECRET, "job.py", SECRET)
    assert commands() == [f"{sys.executable} job.py"]


def test_a_title_that_replaced_the_arguments_is_left_out():
    start_daemon()
    script = f'$0 = "worker number one, for {SECRET}"; $| = 1; print "a" x 9999, "\\n" while <>'
    worker = start(HEAPTAP, "exec", tool("perl"), "-e", script)
    print(file=worker.stdin, flush=True)
    read_line(worker.stdout)
    assert SECRET in Path(f"/proc/{worker.pid}/cmdline").read_text()

    session = start_session("-p", worker.pid, "-o", "out.heaptap")
    finish(worker, "\n")
    session.stop()
    assert commands() == ["perl"]


@pytest.mark.parametrize("options", [[], ["--args"]])
def test_a_session_holds_arguments_only_if_asked(options):
    start_daemon()
    puppet = Puppet(*PUPPET_WITH_SECRET)
    session = start_session("-p", puppet.pid, *options)
    puppet.allocate("site_a")
    heaptap("stop", session.id, *EVERY_OUTPUT)

    assert bool(outputs_with_secret()) == bool(options)


@pytest.mark.parametrize("value", ["false", "true"])
def test_the_standing_session_serves_arguments_only_if_asked(value):
    Path("config").write_text(f"args = {value}\n")
    fleet = Fleet("--config", "config")
    Puppet(*PUPPET_WITH_SECRET).allocate("site_a")
    Session("s1").dump()

    pages = [fleet.get(path) for path in ("/", "/metrics", "/targets", "/debug/pprof/heap")]
    assert not any(page.status != 200 or holds_secret(page.body) for page in pages)
    assert holds_secret(fleet.get("/report").body) == (value == "true")


@pytest.mark.parametrize("umask", [0, 0o022, 0o277])
def test_a_recording_is_private_whatever_the_umask(umask):
    os.umask(umask)
    heaptap("record", "-o", "live.heaptap", "-o", "second.heaptap", "true")
    heaptap("report", "live.heaptap", "--format", "heaptap", "-o", "converted")

    assert modes("*") == dict.fromkeys(["live.heaptap", "second.heaptap", "converted"], 0o600)


def test_a_recording_does_not_take_the_mode_of_the_file_that_it_replaces_and_a_report_does():
    for name in ("a.heaptap", "b.heaptap", "merged.heaptap", "old.html"):
        Path(name).touch()
        Path(name).chmod(0o664)
    heaptap("record", "-o", "a.heaptap", "-o", "old.html", "-o", "new.html", "true")
    heaptap("record", "-o", "b.heaptap", "true")
    heaptap("merge", "a.heaptap", "b.heaptap", "-o", "merged.heaptap")

    assert set(modes("*.heaptap").values()) == {0o600}
    assert modes("*.html") == {"old.html": 0o664, "new.html": 0o644}


def test_partial_rotated_and_dumped_recordings_are_private():
    start_daemon()
    puppet = Puppet()
    Path("out.heaptap").touch()
    session = start_session(
        "-p", puppet.pid, "-o", "out.heaptap", "--max-size", "24k", "--every", "5ms"
    )
    assert wait_until(lambda: modes("*.partial")) == {"out.heaptap.partial": 0o600}

    wait_until(lambda: puppet.churn("site_a", 1) and Path("out.1.heaptap").exists())
    heaptap("dump", session.id, "-o", "dump.heaptap")
    session.stop()
    assert set(modes("*.heaptap").values()) == {0o600}
