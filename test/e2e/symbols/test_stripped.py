"""What a stripped file still gives: its functions' bounds, and the symbols in .gnu_debugdata."""

import lzma
import os
import platform
import random
import re
import struct
import zlib
from pathlib import Path

import pytest

import pprof
from harness import compile_program, heaptap, program_source, record, run, tool
from named_program import build_host, build_library, leak_frames, names, strip

SIZES = [1000, 2000, 4000]
LOCATIONS, FUNCTION_OFFSET = 3, 6  # in proto/recording.proto
WIDE_RECORDS = pytest.param(
    "-mcmodel=large -fno-dwarf2-cfi-asm",
    marks=pytest.mark.skipif(platform.machine() != "x86_64", reason="it is a model of x86-64"),
)


def build_stripped(*flags):
    """Returns the program, and what each of its functions is called once it has no symbols."""
    program = compile_program("three_calls.c", "-Wl,--build-id", *flags)
    rows = re.findall(r"^0*(\w+) [Tt] (\w+)$", run("nm", program).stdout, re.M)
    strip(program, "debug/{name}.debug")
    return program, {name: f"three_calls+0x{start}" for start, name in rows}


def folded(path):
    lines = heaptap("report", path, "--metric", "live", "--format", "folded", "-o", "-").stdout
    return {tuple(stack.split(";")[-2:]): int(size)
            for stack, size in (line.rsplit(" ", 1) for line in lines.splitlines())}


@pytest.mark.parametrize("flags", ["-pie", "-no-pie -fuse-ld=lld", WIDE_RECORDS])
def test_the_calls_of_one_nameless_function_are_one_frame(flags):
    program, nameless = build_stripped(*flags.split())
    heaptap("record", "-i", 1, "-o", "run.heaptap", "-o", "run.pb.gz", "--", program)

    for path in "run.heaptap", "run.pb.gz":
        assert folded(path) == {
            (nameless["main"], nameless["thrice"]): sum(SIZES),
            (nameless["main"], nameless["once"]): 8000,
        }


def test_code_with_no_unwind_data_is_not_put_in_the_function_before_it():
    library = compile_program("symbols_library.c", "-c", "-fPIC", "-fno-omit-frame-pointer",
                              "-fno-asynchronous-unwind-tables", output="library.o")
    host = compile_program("symbols_host.c", library, "-fno-omit-frame-pointer")
    listing = run("nm", "-S", host).stdout
    start, size = (int(n, 16) for n in re.findall(r"(\w+) (\w+) t library_private", listing)[0])
    run("strip", host)

    innermost = leak_frames(record(host).samples)[0].function
    assert start < int(innermost.split("+")[1], 16) < start + size


@pytest.mark.parametrize("path", ["run.heaptap", "run.pb.gz"])
def test_each_call_can_still_be_named_later(path):
    program, _ = build_stripped()
    heaptap("record", "-i", 1, "-o", path, "--", program)
    heaptap("symbolize", path, "--debug-dir", "debug", "-o", "named.pb.gz")

    assert {sample.values["inuse_space"]: sample.frames[0].line
            for sample in pprof.read(Path("named.pb.gz"))} == {
        int(size): number
        for number, text in enumerate(program_source("three_calls.c").read_text().splitlines(), 1)
        for size in re.findall(r"malloc\((\d+)\)", text)
    }


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def encode(fields):
    return b"".join(
        varint(number << 3) + varint(value) if isinstance(value, int)
        else varint(number << 3 | 2) + varint(len(value)) + value
        for number, values in fields.items() for value in values
    )


def drop_function_offsets(path):
    data = Path(path).read_bytes()
    output, at = data[:12], 12
    while at < len(data):
        size, inflated_size, flags, _ = struct.unpack_from("<4I", data, at)
        body = data[at + 16:at + 16 + size]
        body = zlib.decompress(body) if inflated_size else body
        at += 16 + size
        if body[0] >> 3 == LOCATIONS:
            table = pprof._message(pprof._message(body)[LOCATIONS][0])
            table.pop(FUNCTION_OFFSET, None)
            body = encode({LOCATIONS: [encode(table)]})
        header = struct.pack("<3I", len(body), 0, flags)
        output += header + struct.pack("<I", zlib.crc32(header + body)) + body
    Path(path).write_bytes(output)


def record_as_first_release(program, path):
    heaptap("record", "-i", 1, "-o", path, "--", program)
    drop_function_offsets(path)


def test_a_recording_with_no_starts_shows_calls_until_it_is_symbolized():
    program, nameless = build_stripped()
    record_as_first_release(program, "old.heaptap")
    assert sorted(folded("old.heaptap").values()) == [*SIZES, 8000]

    heaptap("symbolize", "old.heaptap")
    assert folded("old.heaptap")[nameless["main"], nameless["thrice"]] == sum(SIZES)


def test_a_diff_matches_the_frames_of_a_recording_with_no_starts():
    program, _ = build_stripped()
    record_as_first_release(program, "old.heaptap")
    heaptap("record", "-i", 1, "-o", "new.heaptap", "--", program)

    for pair in ("old.heaptap", "new.heaptap"), ("new.heaptap", "old.heaptap"):
        assert "three_calls+" not in heaptap("diff", *pair).stdout


def notes_on_names():
    report = heaptap("report", "run.heaptap", "--format", "json", "-o", "-").stdout
    return re.findall(r'frames in [^"]* have no names[^"]*', report)


def test_a_note_says_how_to_name_a_stripped_program_until_it_is_named():
    program, _ = build_stripped()
    heaptap("record", "-i", 1, "-o", "run.heaptap", "--", program)
    [note] = notes_on_names()
    assert "three_calls" in note and "--debug-dir" in note

    heaptap("symbolize", "run.heaptap", "--debug-dir", "debug")
    assert notes_on_names() == []


def test_no_note_asks_for_the_names_of_a_system_library_under_the_program_s_own():
    Path("lines.c").write_text("#include <stdio.h>\n"
                               'int main(void) { return getc(fopen("lines.c", "r")) == EOF; }\n')
    heaptap("record", "-i", 1, "-o", "run.heaptap", "--", compile_program(Path("lines.c")))
    assert notes_on_names() == []


@pytest.mark.parametrize("release, advice, server", [
    ("ID=debian", "-dbgsym", "debuginfod.debian.net"),
    ('VERSION_ID="24.04"\nID=ubuntu\nID_LIKE=debian', "-dbgsym", "debuginfod.ubuntu.com"),
    ('ID="rocky"\nID_LIKE="rhel centos fedora"', "dnf debuginfo-install", None),
    ("ID=unheard-of", "its debug package", None),
])
def test_the_note_for_a_system_program_fits_the_system_that_it_ran_in(release, advice, server):
    unshare = [tool("unshare"), "--map-root-user", "--mount", "--propagation=private"]
    if run(*unshare, "true", status=None).returncode != 0:
        pytest.skip("it needs a mount namespace")
    program, _ = build_stripped()
    place = os.path.realpath(tool("tsort"))
    Path("release").write_text(release + "\n")
    script = (f"mount --bind release /etc/os-release && mount --bind {program} {place} && "
              f"exec {place}")
    heaptap("record", "-i", 1, "-o", "run.heaptap", "--", *unshare, "sh", "-c", script,
            env={"LC_ALL": "C"})

    [note] = notes_on_names()
    assert advice in note
    assert re.findall(r"https://(\S+)", note) == ([server] if server else [])


def add_mini_debug(library, pack):
    """As Fedora does: the compressed file has only the functions that are not exported."""
    run("objcopy", "--only-keep-debug", library, "mini")
    run("objcopy", "--strip-all", "--keep-symbol=library_private", "mini")
    Path("mini.xz").write_bytes(pack(Path("mini").read_bytes()))
    run("objcopy", "--strip-all", "--add-section", ".gnu_debugdata=mini.xz", library)


@pytest.mark.parametrize("pack, private", [
    (lzma.compress, "library_private"),
    (lambda image: lzma.compress(image + random.Random(1).randbytes(99999)), "library_private"),
    (lambda image: lzma.compress(image)[:-40], "libnamed.so+"),
    (lambda image: lzma.compress(image[:200]), "libnamed.so+"),
    (lambda image: image, "libnamed.so+"),
], ids=["whole", "large", "cut short", "of a cut file", "not compressed"])
def test_gnu_debugdata_adds_to_the_exported_functions(pack, private):
    library, host = build_library(), build_host()
    add_mini_debug(library, pack)

    assert names(leak_frames(record(host).samples))[:2] == [private, "library_export"]
