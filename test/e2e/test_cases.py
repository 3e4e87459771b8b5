"""Runs the programs in cases/, whose allocations are known, under an installed heaptap.

A case must print and exit as it does unprofiled, and its profile must hold what its header says:

    // build: COMMAND          makes ./case; $SRC is the case's path
    // interval: BYTES         1 by default, which records every allocation
    // transports: NAME...     both by default
    // expect: [HEAP@]SITE METRIC VALUE [TOLERANCE%]
"""

import re
from pathlib import Path

import pytest

import pprof
from harness import BUILD, PROGRAMS, TRANSPORTS, run, tool
from installation import install, installed


def directives(source, name):
    return re.findall(rf"^// {name}: (.+)$", source.read_text(), re.MULTILINE)


def directive(source, name, default):
    return (directives(source, name) or [default])[0]


CASES = [
    pytest.param(source, transport, id=f"{source.stem}-{transport}")
    for source in sorted(Path(__file__).with_name("cases").glob("*.c*"))
    for transport in directive(source, "transports", " ".join(TRANSPORTS)).split()
]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return install(tmp_path_factory.mktemp("root"))


def build_case(source, root):
    environment = {
        "SRC": source,
        "CPATH": PROGRAMS,
        "PKG_CONFIG_PATH": installed(root, "heaptap.pc").parent,
        "PKG_CONFIG_SYSROOT_DIR": root,
        "LD_RUN_PATH": installed(root, "libheaptap.so").parent,
    }
    for command in directives(source, "build") or ["cc -O2 -g -pthread $SRC -o case"]:
        tool(command.split()[0])
        run("sh", "-c", command, env=environment)


def check_case(source, transport, root, emulator=()):
    build_case(source, root)
    plain = run(*emulator, "./case", status=None)
    profiled = run(
        installed(root, "bin/heaptap"), "record", "-i", directive(source, "interval", "1"),
        "--transport", transport, "--seed", 1, "-o", "case.pb.gz", "--", *emulator, "./case",
        status=plain.returncode,
    )
    assert profiled.stdout == plain.stdout

    samples = pprof.read(Path("case.pb.gz"))
    expectations = directives(source, "expect")
    assert expectations
    for expectation in expectations:
        site, metric, value, *tolerance = expectation.split()
        share = float(tolerance[0].rstrip("%")) / 100 if tolerance else 0
        expected = pytest.approx(int(value), abs=int(value) * share)
        assert pprof.total(samples, site, metric) == expected, expectation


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
        tool("cc"), "-O2", "-g", f"-I{include}", f"-I{PROGRAMS}", PROGRAMS / "three_heaps.c",
        installed(root, "libheaptap.a"), "-o", "case",
    )
    run(installed(root, "bin/heaptap"), "record", "-i", 1, "-o", "case.pb.gz", "--", "./case")

    samples = pprof.read(Path("case.pb.gz"))
    assert pprof.total(samples, "game.audio@fill", "inuse_space") == 100 * 1000
    assert pprof.total(samples, "libc.malloc@fill", "inuse_space") == 400 * 1000
