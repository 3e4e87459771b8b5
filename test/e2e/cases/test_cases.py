"""Runs the programs in this folder. support/case_runner.py lists what their headers may say."""

from pathlib import Path

import pytest

import pprof
from case_runner import CASES, check_case
from harness import BUILD, SHARED_PROGRAMS, program_source, run, tool
from installation import install, installed


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return install(tmp_path_factory.mktemp("root"))


@pytest.mark.parametrize("source, transport", CASES)
def test_the_program_is_undisturbed_and_its_profile_is_right(source, transport, root):
    check_case(source, transport, root)


def test_an_installed_heaptap_preloads_the_shim_installed_with_it(root):
    maps = run(installed(root, "bin/heaptap"), "record", "--", "cat", "/proc/self/maps").stdout
    assert str(installed(root, "libheaptap-malloc.so")) in maps
    assert str(BUILD) not in maps


def test_a_program_links_against_the_installed_static_library(root):
    include = installed(root, "heaptap/heap_profile.h").parents[1]
    run(
        tool("cc"), "-O2", "-g", f"-I{include}", f"-I{SHARED_PROGRAMS}",
        program_source("three_heaps.c"), installed(root, "libheaptap.a"), "-o", "case",
    )
    run(installed(root, "bin/heaptap"), "record", "-i", 1, "-o", "case.pb.gz", "--", "./case")

    samples = pprof.read(Path("case.pb.gz"))
    assert pprof.total(samples, "game.audio@fill", "inuse_space") == 100 * 1000
    assert pprof.total(samples, "libc.malloc@fill", "inuse_space") == 400 * 1000
