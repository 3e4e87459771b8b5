"""`heaptap symbolize` names a profile later, from files that prove themselves by build id."""

import gzip
import os
import re
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

import pprof
from harness import HEAPTAP, TIME_LIMIT_S, heaptap, missing, run, tool
from named_program import (
    HOST_STACK, LEAK, STACK, build_both, build_host, build_id, build_library, leak_frames, names,
    strip,
)

RECORDING = Path("run.heaptap")
UNNAMED = ["libnamed.so+", "library_export", "host+", "host+"]


def record(host):
    heaptap("record", "-i", 1, "-o", RECORDING, "-o", "run.pb.gz", "--", host)


def record_stripped(*flags):
    """Leaves the debug files in debug/, and returns what build_both() does."""
    library, host, expected = build_both(*flags)
    for binary in (library, host):
        strip(binary, "debug/.build-id/{id}.debug")
    record(host)
    return library, host, expected


def frames_of(path=RECORDING):
    heaptap("report", path, "-o", "read.pb.gz")
    return leak_frames(pprof.read(Path("read.pb.gz")))


def missing_ids(result):
    return set(re.findall(r"^  ([0-9a-f]+)  ", result.stderr, re.M))


def figures(*metrics):
    """Each metric's folded stacks, without their names."""
    reports = [heaptap("report", "--metric", m, "--format", "folded").stdout for m in metrics]
    return [sorted(re.findall(r" (\d+)$", report, re.M)) for report in reports]


def test_a_recording_is_named_in_place_without_its_binaries():
    library, host, expected = record_stripped()
    identities = {build_id(library), build_id(host)}
    library.unlink()
    host.unlink()
    before, totals = RECORDING.read_bytes(), figures("live", "peak", "allocated")
    assert names(frames_of())[:4] == UNNAMED

    assert identities <= missing_ids(heaptap("symbolize"))
    assert RECORDING.read_bytes() == before

    result = heaptap("symbolize", "--debug-dir", "debug")
    assert frames_of()[:6] == expected
    assert figures("live", "peak", "allocated") == totals
    assert not identities & missing_ids(result)
    summary = r"\n  read debug/\S+\n  2 of 2 addresses named, 2 with lines; 2 improved\n"
    assert re.search(re.escape(str(library)) + summary, result.stderr)


def test_a_rewritten_recording_is_private_and_keeps_its_owner():
    record_stripped()
    owner = os.geteuid() or 61001
    os.chown(RECORDING, owner, -1)
    RECORDING.chmod(0o644)

    assert "Rewrote" in heaptap("symbolize", "--debug-dir", "debug").stderr
    assert (RECORDING.stat().st_uid, RECORDING.stat().st_mode & 0o777) == (owner, 0o600)


@pytest.mark.parametrize("flags", ["-pie", "-no-pie", "-no-pie -fuse-ld=lld"])
def test_a_pprof_file_is_named_into_another(flags):
    *_, expected = record_stripped(*flags.split())
    before = Path("run.pb.gz").read_bytes()

    heaptap("symbolize", "run.pb.gz", "--debug-dir", "debug", "-o", "named.pb.gz")
    assert leak_frames(pprof.read(Path("named.pb.gz")))[:6] == expected
    assert Path("run.pb.gz").read_bytes() == before


def encode(*fields):
    """A protobuf message from (number, integer or bytes) pairs."""
    def varint(value):
        return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)

    return b"".join(
        varint(number << 3) + varint(value) if isinstance(value, int)
        else varint(number << 3 | 2) + varint(len(value)) + value
        for number, value in fields
    )


@pytest.mark.parametrize("excess", [0, 4096])
def test_another_tools_mapping_of_the_code_alone_is_placed_or_left_unnamed(excess):
    # lld gives code an address that differs from its offset in the file.
    library = build_library("-fuse-ld=lld")
    headers = run("readelf", "-lW", library).stdout
    [segment] = re.findall(r"LOAD +(\S+) (\S+) \S+ \S+ (\S+) R E", headers)
    offset, address, size = (int(number, 16) for number in segment)
    [function] = re.findall(r"(\w+) T library_export", run("nm", library).stdout)
    bias = 0x7F0000000000
    start, end = bias + (address & ~4095), bias + ((address + size + 4095) & ~4095) + excess
    strings = ["", "inuse_space", "bytes", str(library), build_id(library)]
    Path("other.pb.gz").write_bytes(gzip.compress(encode(
        (1, encode((1, 1), (2, 2))),
        (2, encode((1, 1), (2, LEAK))),
        (3, encode((1, 1), (2, start), (3, end), (4, offset & ~4095), (5, 3), (6, 4))),
        (4, encode((1, 1), (2, 1), (3, bias + int(function, 16)))),
        *((6, text.encode()) for text in strings),
    )))

    heaptap("symbolize", "other.pb.gz", "-o", "named.heaptap")
    assert names(frames_of("named.heaptap")) == ["libnamed.so+" if excess else "library_export"]


def test_symbols_gain_lines_and_inlined_calls_and_never_lose_them():
    library, host, expected = build_both()
    shutil.copy(host, "whole")
    run("strip", "--strip-debug", host)
    shutil.copy(host, "symbols")
    record(host)
    assert frames_of()[3:5] == [("host_private", "", 0), ("main", "", 0)]

    for replacement in ("whole", "symbols"):
        os.rename(replacement, host)
        heaptap("symbolize")
        assert frames_of()[:6] == expected
        run("strip", library)


@pytest.mark.parametrize("style", ["sha1", "none"])
def test_a_file_at_the_modules_path_needs_the_build_id(style):
    build_library()
    host = build_host(f"-Wl,--build-id={style}", "-s")
    record(host)
    build_host(f"-Wl,--build-id={style}", "-DRENAME")

    result = heaptap("symbolize", "--debug-dir", ".")
    assert names(frames_of())[3:5] == ["host+", "host+"]
    assert ("no build id" if style == "none" else "no file with its build id") in result.stderr


def test_a_failed_write_leaves_the_recording_as_it_was():
    record_stripped()
    before, files = RECORDING.read_bytes(), set(os.listdir())

    script = 'trap "" XFSZ; exec prlimit --fsize=100 "$@"'
    result = run("sh", "-c", script, "sh", HEAPTAP, "symbolize", "--debug-dir", "debug", status=2)
    assert "cannot write" in result.stderr
    assert (RECORDING.read_bytes(), set(os.listdir())) == (before, files)


def test_what_cannot_be_done_is_refused_in_one_line():
    record_stripped()
    Path("cut.heaptap").write_bytes(RECORDING.read_bytes()[:-1])

    for arguments, reason in [
        (["run.pb.gz"], "give -o"),
        (["cut.heaptap"], "cut short"),
        ([RECORDING, "--debug-dir", "absent"], "absent"),
        ([RECORDING, "--debug-dir", "host"], "name the folder"),
        ([RECORDING, "--debuginfod"], "DEBUGINFOD_URLS is empty"),
    ]:
        [line] = heaptap("symbolize", *arguments, status=2).stderr.splitlines()
        assert reason in line


class DebugFileHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        identity = self.path.split("/")[2]
        self.server.asked.append(identity)
        if self.server.is_silent:
            self.server.closing.wait(TIME_LIMIT_S)
            return
        body = self.server.files.get(identity, b"")
        self.send_response(200 if body else 404)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    if "/" not in run("cc", "-print-file-name=libdebuginfod.so.1").stdout:
        missing("libdebuginfod")
    with ThreadingHTTPServer(("127.0.0.1", 0), DebugFileHandler) as mock:
        mock.files, mock.asked, mock.is_silent, mock.closing = {}, [], False, threading.Event()
        # For heaptap alone: binutils would ask the server too.
        mock.env = {"DEBUGINFOD_URLS": f"http://127.0.0.1:{mock.server_port}"}
        monkeypatch.setenv("DEBUGINFOD_CACHE_PATH", str(Path("cache").resolve()))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=mock.serve_forever, args=[0.01]).start()
        yield mock
        mock.closing.set()
        mock.shutdown()


def test_debuginfod_is_asked_only_with_the_flag(server):
    _, host, expected = record_stripped()
    for path in Path("debug/.build-id").glob("*/*"):
        server.files[path.parent.name + path.stem] = path.read_bytes()

    heaptap("record", "-i", 1, "-o", RECORDING, "--", host, env=server.env)
    heaptap("symbolize", env=server.env)
    assert names(frames_of())[:4] == UNNAMED
    assert server.asked == []

    heaptap("symbolize", "--debuginfod", env=server.env)
    assert frames_of()[:6] == expected


def test_debuginfod_supplies_the_file_that_dwz_shares(server):
    library, host = build_library(), build_host()
    shutil.copy(host, "sibling")
    run(tool("dwz"), "-m", "shared", host, "sibling")
    for path in (strip(host, "separate"), Path("shared")):
        server.files[build_id(path)] = path.read_bytes()
        path.unlink()
    record(host)

    heaptap("symbolize", "--debuginfod", env=server.env)
    assert names(frames_of())[:6] == STACK
    assert set(server.files) <= set(server.asked)
    assert build_id(library) not in server.asked


def test_a_download_of_another_build_gives_no_names(server):
    library, host, _ = record_stripped()
    server.files[build_id(host)] = build_host("-DRENAME", output="other").read_bytes()

    result = heaptap("symbolize", "--debuginfod", env=server.env)
    assert names(frames_of())[:4] == UNNAMED
    assert {build_id(library), build_id(host)} <= missing_ids(result) & set(server.asked)


@pytest.mark.parametrize("limit", ["DEBUGINFOD_TIMEOUT", "DEBUGINFOD_MAXTIME"])
def test_a_silent_server_is_waited_for_once_and_local_files_still_count(server, limit):
    _, host, _ = record_stripped()
    os.rename(next(Path("debug").rglob(f"{build_id(host)[2:]}.debug")), "host.debug")
    server.is_silent = True
    server.env[limit] = 1

    result = heaptap("symbolize", "--debuginfod", "--debug-dir", ".", env=server.env)
    assert "debuginfod failed: Connection timed out" in result.stderr
    assert names(frames_of())[2:5] == HOST_STACK
    assert len(server.asked) <= 1
