"""The names that `heaptap record` gives, when files are stripped, deleted, replaced or damaged."""

import os
import random
import re
import shutil
import tempfile
from pathlib import Path

import pytest

import pprof
from harness import BUILD, HEAPTAP, finish, program_source, record, run, start, tool, wait_until
from named_program import (
    HOST_STACK, LIBRARY_STACK, build_both, build_host, build_library, leak_frames, names, strip,
)

ORDINARY_USER = 54321


@pytest.mark.parametrize("flags", ["-pie", "-no-pie", "-no-pie -fuse-ld=lld"])
def test_recorded_frames_agree_with_llvm(flags):
    _, host, expected = build_both(*flags.split())
    assert leak_frames(record(host).samples)[:6] == expected


@pytest.mark.parametrize(
    "debug_file, flags, options",
    [
        (".debug/{name}.dbg", ["--add-gnu-debuglink={}"], []),
        ("debug/{name}.debug", [], ["--debug-dir", "debug"]),
        ("debug/.build-id/{id}.debug", [], ["--debug-dir", "debug"]),
    ],
    ids=["debuglink", "by name", "by build id"],
)
def test_stripped_binaries_are_named_from_their_debug_files(debug_file, flags, options):
    library, host, expected = build_both()
    for binary in (library, host):
        strip(binary, debug_file, *flags)

    assert leak_frames(record(host, options=options).samples)[:6] == expected


@pytest.fixture
def open_folder(monkeypatch):
    """Moves to a folder that an ordinary user can reach, with a copy of heaptap in it."""
    with tempfile.TemporaryDirectory(prefix="heaptap-", dir="/tmp") as folder:
        os.chmod(folder, 0o777)
        monkeypatch.chdir(folder)
        monkeypatch.setenv("HEAPTAP_SOCKET", f"{folder}/socket")
        for path in [HEAPTAP, *BUILD.glob("client/libheaptap*.so*")]:
            if path.is_file():
                copy = path.relative_to(BUILD)
                copy.parent.mkdir(exist_ok=True)
                shutil.copy(path, copy)
        yield


def start_recording(user, *command):
    prefix = []
    if user == "root" and not can_open_mapped_files():
        pytest.skip("needs root, with the right to open /proc/PID/map_files")
    if user != "root" and os.geteuid() == 0:
        identity = [f"--reuid={ORDINARY_USER}", f"--regid={ORDINARY_USER}", "--clear-groups"]
        prefix = [tool("setpriv"), *identity]
    copy = HEAPTAP.relative_to(BUILD)
    return start(*prefix, copy, "record", "-i", 1, "-o", "run.pb.gz", "--", *command)


def can_open_mapped_files():
    return os.geteuid() == 0 and os.access(next(Path("/proc/self/map_files").iterdir()), os.R_OK)


def holds_deleted(process, path):
    return f"{path} (deleted)" in run("ls", "-l", f"/proc/{process.pid}/fd", status=None).stdout


@pytest.mark.parametrize("user", ["root", "ordinary"])
@pytest.mark.parametrize("change", ["deleted", "replaced", "replaced, with no build id"])
def test_files_that_go_while_the_program_runs_give_their_own_names(open_folder, change, user):
    flags = ["-Wl,--build-id=none"] if "no build id" in change else []
    library, host = build_library(*flags), build_host(*flags)
    others = ["", ""]
    if change != "deleted":
        others = [
            build_library("-DRENAME", *flags, output="other.so"),
            build_host("-DRENAME", *flags, output="other"),
        ]

    recorder = start_recording(user, host, others[0], library, others[1], host)
    if user == "root":
        wait_until(lambda: holds_deleted(recorder, library))
    assert finish(recorder).returncode == 0

    in_library = LIBRARY_STACK if user == "root" else ["libnamed.so+", "library_export"]
    found = names(leak_frames(pprof.read(Path("run.pb.gz"))))
    assert found[:found.index("main") + 1] == in_library + HOST_STACK


def test_a_short_process_in_another_mount_namespace_has_the_names_of_its_own_files():
    unshare = [tool("unshare"), "--map-root-user", "--mount", "--propagation=private"]
    if run(*unshare, "true", status=None).returncode != 0:
        pytest.skip("it needs a mount namespace")
    library, host = build_library(), build_host()
    library.rename("inner.so")
    build_library("-DRENAME")

    script = f"mount --bind inner.so libnamed.so && exec {host}"
    profile = record(*unshare, "sh", "-c", script, options=["--no-leaks"])
    assert names(leak_frames(profile.samples))[:3] == LIBRARY_STACK


def damage(library, part):
    image = bytearray(library.read_bytes())
    generator = random.Random(part)
    if part == "section headers":
        offset = int.from_bytes(image[0x28:0x30], "little")
        size = len(image) - offset
    else:
        table = run("readelf", "-SW", library).stdout
        found = re.search(rf"{re.escape(part)} +\w+ +\w+ (\w+) (\w+)", table)
        offset, size = int(found[1], 16), int(found[2], 16)
    image[offset:offset + size] = generator.randbytes(size)
    library.write_bytes(image)


@pytest.mark.parametrize("part", ["section headers", ".debug_info", ".debug_line", ".symtab"])
def test_a_damaged_library_costs_its_own_names_and_no_more(part):
    library, host = build_library(), build_host()
    damage(library, part)

    found = names(leak_frames(record(host).samples))
    end = found.index("main") + 1
    assert found[end - 3:end] == HOST_STACK
    assert len(found[:end - 3]) >= 2
    assert set(found[:end - 3]) <= {*LIBRARY_STACK, "libnamed.so+"}


def test_a_rust_program_has_demangled_names_and_lines():
    source = program_source("symbols_leak.rs")
    run(tool("rustc"), "-g", "-O", source, "-o", "leak")
    lines = list(enumerate(source.read_text().splitlines(), 1))

    frames = leak_frames(record("./leak").samples)
    assert [frame for frame in frames if frame.file == str(source)] == [
        (f"symbols_leak::{function}", str(source), number)
        for function, call in [("shop::stock", "with_capacity"), ("main", "shop::stock")]
        for number, text in lines if call in text
    ]
    assert not [name for name in names(frames) if re.search(r"^_[RZ]|[0-9a-f]{16}", name)]
