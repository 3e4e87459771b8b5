"""Builds programs that run on glibc 2.28, which `./dev test` gets from conda-forge."""

import shlex
from pathlib import Path

import pytest

from harness import ROOT, tool

PREFIX = ROOT / "build-tools/old-glibc"
SYSROOT = PREFIX / "x86_64-conda-linux-gnu/sysroot"

needs_old_glibc = pytest.mark.skipif(
    not (PREFIX / "lib/libstdc++.so.6").exists(),
    reason="./dev test gets an old glibc by micromamba")


def flags_for(sysroot: Path | str) -> list[str]:
    libraries = Path(sysroot) / "lib64"
    return [f"--sysroot={sysroot}", f"-B{sysroot}/usr/lib64", f"-L{sysroot}/usr/lib64",
            f"-L{libraries}", f"-Wl,--dynamic-linker={libraries}/ld-linux-x86-64.so.2",
            f"-Wl,-rpath,{libraries},--disable-new-dtags"]


def write_compilers(folder: Path) -> None:
    """Writes a `cc` and a `c++` for it. They link libdl and libpthread only where needed."""
    runtime = PREFIX / "lib"
    extras: dict[str, list[str]] = {
        "cc": [], "c++": [f"-L{runtime}", f"-Wl,-rpath,{runtime}", "-lgcc_s"]}
    run_path = "${LD_RUN_PATH:+-Wl,-rpath,$LD_RUN_PATH}"
    folder.mkdir()
    for name, more in extras.items():
        flags = shlex.join([*flags_for(SYSROOT), *more, "-Wl,--as-needed", "-ldl", "-lpthread"])
        (folder / name).write_text(f'#!/bin/sh\nexec {tool(name)} "$@" {flags} {run_path}\n')
        (folder / name).chmod(0o755)
