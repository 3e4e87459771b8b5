"""Runs the programs in cases/, whose allocations are known, under an installed heaptap.

A case must print and exit as it does unprofiled, and its profile must hold what its header says:

    // build: COMMAND          makes ./case; $SRC is the case's path
    // interval: BYTES         1 by default, which records every allocation
    // transports: NAME...     both by default
    // expect: [HEAP@]SITE METRIC VALUE [TOLERANCE%]
"""

import re
from collections.abc import Sequence
from pathlib import Path

import pytest

import pprof
from harness import E2E, SHARED_PROGRAMS, TRANSPORTS, run, tool
from installation import installed


def directives(source: Path, name: str) -> list[str]:
    return re.findall(rf"^// {name}: (.+)$", source.read_text(), re.MULTILINE)


def directive(source: Path, name: str, default: str) -> str:
    return (directives(source, name) or [default])[0]


CASES = [
    pytest.param(source, transport, id=f"{source.stem}-{transport}")
    for source in sorted(E2E.glob("cases/*.c*"))
    for transport in directive(source, "transports", " ".join(TRANSPORTS)).split()
]


def build_case(source: Path, root: Path) -> None:
    environment = {
        "SRC": source,
        "CPATH": SHARED_PROGRAMS,
        "PKG_CONFIG_PATH": installed(root, "heaptap.pc").parent,
        "PKG_CONFIG_SYSROOT_DIR": root,
        "LD_RUN_PATH": installed(root, "libheaptap.so").parent,
    }
    for command in directives(source, "build") or ["cc -O2 -g -pthread $SRC -o case"]:
        tool(command.split()[0])
        run("sh", "-c", command, env=environment)


def check_case(source: Path, transport: str, root: Path, emulator: Sequence[str] = ()) -> None:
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
