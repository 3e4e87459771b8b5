"""A program and a library whose one leak has a known stack, for tests of naming."""

import json
import os
import re
from pathlib import Path

import pprof
from harness import Argument, compile_program, run, tool

LEAK = 4242
LIBRARY_STACK = ["library_inlined", "library_private", "library_export"]
HOST_STACK = ["host_inlined", "host_private", "main"]
STACK = LIBRARY_STACK + HOST_STACK


def build_library(*flags: Argument, output: str = "libnamed.so") -> Path:
    flags = ("-shared", "-fPIC", "-Wl,--build-id,-soname,libnamed.so", *flags)
    return compile_program("symbols_library.c", *flags, output=output)


def build_host(*flags: Argument, output: str = "host") -> Path:
    flags = ("-Wl,--build-id,-rpath,$ORIGIN", "libnamed.so", *flags)
    return compile_program("symbols_host.c", *flags, output=output)


def build_id(path: Path) -> str:
    found = re.search(r"Build ID: (\w+)", run("readelf", "-n", path).stdout)
    return found[1] if found else "-"


def strip(binary: Path, debug_file: str, *flags: str) -> Path:
    """Moves the symbols and DWARF to `debug_file`, in which {name} and {id} are filled in."""
    identity = build_id(binary)
    path = Path(debug_file.format(name=binary.name, id=f"{identity[:2]}/{identity[2:]}"))
    path.parent.mkdir(parents=True, exist_ok=True)
    run("objcopy", "--only-keep-debug", binary, path)
    run("objcopy", "--strip-all", *(flag.format(path) for flag in flags), binary)
    return path


def leak_frames(samples: list[pprof.Sample]) -> list[pprof.Frame]:
    [leak] = [sample for sample in samples if sample.values["inuse_space"] == LEAK]
    return [frame._replace(file=frame.file and os.path.normpath(frame.file))
            for frame in leak.frames]


def names(frames: list[pprof.Frame]) -> list[str]:
    """The functions, with "libnamed.so+0x1234" as "libnamed.so+"."""
    return [re.sub(r"\+0x\w+$", "+", frame.function) for frame in frames]


def llvm_frames(binary: Path, *calls: tuple[str, str]) -> list[pprof.Frame]:
    """What llvm-symbolizer says of each (caller, callee) call that objdump finds."""
    listing = run("objdump", "-d", binary).stdout
    pattern = r"<{}>:\n(?:.+\n)*? *(\w+):.*\s(?:call|bl)\s.*<{}"
    addresses = ["0x" + re.findall(pattern.format(*call), listing)[0] for call in calls]
    output = run(tool("llvm-symbolizer"), "--output-style=JSON", f"--obj={binary}", *addresses)
    return [
        pprof.Frame(frame["FunctionName"], os.path.normpath(frame["FileName"]), frame["Line"])
        for answer in json.loads(output.stdout)
        for frame in answer["Symbol"]
    ]


def build_both(*flags: Argument) -> tuple[Path, Path, list[pprof.Frame]]:
    """The library, the program, and the leak's frames up to main."""
    library, host = build_library(), build_host(*flags)
    frames = llvm_frames(
        library, ("library_private", "malloc"), ("library_export", "library_private")
    ) + llvm_frames(host, ("host_private", "library_export"), ("main", "host_private"))
    assert names(frames) == STACK
    return library, host, frames
