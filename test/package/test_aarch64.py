"""Runs the cases of test/e2e under qemu-user, with the client that aarch64.sh has built."""

import os
import shutil
from pathlib import Path

import pytest

import pprof
from case_runner import CASES, check_case
from harness import compile_program, run, tool
from installation import install, installed
from test_stacks import is_cut, own_functions

FOLDER = Path(os.environ["HEAPTAP_AARCH64"])
LIBRARIES = ":".join(f"{FOLDER}/sysroot/{lib}/aarch64-linux-gnu" for lib in ("usr/lib", "lib"))
QEMU = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-E", f"LD_LIBRARY_PATH={LIBRARIES}"]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """The native tools with AArch64 libraries. qemu ignores the shim, and its guest loads it."""
    folder = install(tmp_path_factory.mktemp("root"))
    for name in "libheaptap.so", "libheaptap-malloc.so":
        shutil.copy(FOLDER / "tree/client" / name, installed(folder, name))
    return folder


@pytest.fixture(autouse=True)
def cross_compilers(tmp_path, monkeypatch):
    (tmp_path / "cc").symlink_to(tool("aarch64-linux-gnu-gcc"))
    (tmp_path / "c++").symlink_to(tool("aarch64-linux-gnu-g++"))
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")


@pytest.mark.parametrize("source, transport", CASES)
def test_the_program_is_undisturbed_and_its_profile_is_right(source, transport, root):
    check_case(source, transport, root, QEMU)


@pytest.mark.parametrize("arguments, callers", [
    ("deep 100", "recurse " * 100 + "deep main"),
    ("realigned 100", "aligned realigned main"),
    ("huge", "huge main"),
    ("growing", "growing main"),
    ("signals", "inner_handler outer_handler signals main"),
    ("alternate", "inner_handler outer_handler signals alternate main"),
    ("fibers", "plain fiber_body"),
], ids=lambda text: text.split()[0])
def test_a_stack_is_whole(arguments, callers, root):
    command = [*QEMU, compile_program("stacks.c"), *arguments.split()]
    run(installed(root, "bin/heaptap"), "record", "-i", 1, "-o", "out.pb.gz", "--", *command)

    samples = [sample for sample in pprof.read(Path("out.pb.gz")) if sample.functions[0] == "leaf"]
    assert samples
    for sample in samples:
        assert own_functions(sample) == ["leaf", *callers.split()]
        assert not is_cut(sample), sample.functions
