"""Runs parts of CPython's test suite with and without heaptap, and compares them test by test.

    cpython.py BUILD [MODULE...]

Each difference is printed with the failure's text. The exit status is 1 if there is any.
"""

import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

PYTHON = "/usr/bin/python3"
MODULES = ["test_threading", "test_subprocess", "test_os", "test_signal", "test_json"]
INTERVAL = 64
TIME_LIMIT_S = 900  # The suite ends a module that hangs, and prints where.


class Outcome(NamedTuple):
    verdict: str
    details: str = ""


ABSENT = Outcome("absent")


def outcome_of(case: ElementTree.Element) -> Outcome:
    for verdict in ("error", "failure", "skipped"):
        if (element := case.find(verdict)) is not None:
            return Outcome(verdict, element.text or "")
    return Outcome("passed")


def run_module(module: str, launcher: list[str]) -> dict[str, Outcome]:
    """The outcome of each test by name, and the suite's exit status under the module's name."""
    with tempfile.TemporaryDirectory(prefix="heaptap-") as folder:
        report, log = Path(folder, "report.xml"), Path(folder, "log")
        # A pipe would keep us waiting for every process that a test leaves behind.
        with log.open("w") as output:
            status = subprocess.call(
                [*launcher, PYTHON, "-m", "test", f"--timeout={TIME_LIMIT_S}",
                 f"--junit-xml={report}", module],
                cwd=folder, env={**os.environ, "HEAPTAP_SOCKET": f"{folder}/socket"},
                stdin=subprocess.DEVNULL, stdout=output, stderr=output,
            )
        printed = log.read_text(errors="replace")
        cases = ElementTree.parse(report).findall(".//testcase[@name]") if report.exists() else []

    if not cases:
        sys.exit(f"{printed}\n{module} ran no tests; is the Python test suite installed?")
    outcomes = {case.attrib["name"]: outcome_of(case) for case in cases}
    return {**outcomes, module: Outcome(f"status {status}", printed)}


def compare(module: str, heaptap: Path) -> int:
    """Prints the differences and a summary, and returns how many tests differ."""
    plain = run_module(module, [])
    profiled = run_module(module, [str(heaptap), "record", "-i", str(INTERVAL), "--"])

    differences = 0
    for name in sorted(plain.keys() | profiled.keys()):
        before, after = plain.get(name, ABSENT), profiled.get(name, ABSENT)
        if before.verdict != after.verdict:
            print(f"{name}: {before.verdict} unprofiled, {after.verdict} profiled")
            print(after.details or before.details)
            differences += 1

    counts = Counter(outcome.verdict for name, outcome in plain.items() if name != module)
    tally = ", ".join(f"{count} {verdict}" for verdict, count in counts.most_common())
    print(f"{module}: {tally} unprofiled; {differences} differences", flush=True)
    return differences


def main() -> int:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    heaptap = Path(sys.argv[1], "daemon/heaptap").resolve()
    return 1 if sum(compare(module, heaptap) for module in sys.argv[2:] or MODULES) else 0


if __name__ == "__main__":
    sys.exit(main())
