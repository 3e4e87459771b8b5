"""Measures what heaptap costs workloads/objects.py, against the plain run and tracemalloc.

    python3 test/bench/python.py BUILD_FOLDER [--quick]

It gives the user and system CPU time of the interpreter's process, start-up included, as the least
of several runs, and callgrind's count of its instructions in user space. Neither has the daemon's.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

WORKLOAD = Path(__file__).resolve().parent / "workloads/objects.py"

# The stack is made deep enough to fill a traceback of this many frames.
DRIVER = """
import sys, time
{setup}
def run(depth):
    return run(depth - 1) if depth > 1 else exec(code, {{"__name__": "__main__"}})
code = compile(open({workload!r}).read(), {workload!r}, "exec")
run({depth})
{check}
print(time.process_time())
"""


class Case(NamedTuple):
    name: str
    interval: str = ""  # of a session
    setup: str = ""
    depth: int = 1


def traced(module: str, depth: int, more: str = "") -> Case:
    call = f"{module}.start({depth}{more})"
    return Case(call, setup=f"import {module}; engine = {module}; {call}", depth=depth)


CASES = [
    Case("plain"),
    Case("import heaptap, idle", setup="import heaptap"),
    Case("record --python -i 512k", "512k"),
    Case("record --python -i 4k", "4k"),
    traced("tracemalloc", 1),
    traced("heaptap.tracemalloc", 1),
    traced("tracemalloc", 25),
    traced("heaptap.tracemalloc", 25),
    traced("heaptap.tracemalloc", 25, ", interval=4096"),
]


def run(case: Case, build: Path, folder: Path, rounds: int, wrapper: list[str]) -> float:
    """Returns the CPU time. An engine that failed to start would look cheap, so it is checked."""
    python = (build / "client/python/interpreters.txt").read_text().strip().split(":")[0]
    check = "assert engine.get_traced_memory()[1] > 1e6" if "engine" in case.setup else ""
    setup = f"sys.path.append({str(build / 'client/python')!r}); {case.setup}"
    driver = DRIVER.format(setup=setup, workload=str(WORKLOAD), depth=case.depth, check=check)
    command = [*wrapper, python, "-c", driver, str(rounds)]
    if case.interval:
        command = [f"{build}/daemon/heaptap", "record", "--python", "--seed", "1",
                   "-i", case.interval, "--metric", "allocated", "-o", "out.folded", "--", *command]

    environment = {**os.environ, "PYTHONHASHSEED": "1"}
    result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if result.returncode != 0:
        sys.exit(f"{case.name} failed:\n{result.stderr}")
    if case.interval and ";build" not in (folder / "out.folded").read_text():
        sys.exit(f"the profile of {case.name} has no Python frames, so its cost means nothing")
    return float(result.stdout.split()[-1])


def instructions_a_round(case: Case, build: Path, folder: Path) -> int:
    """The difference between two runs leaves out start-up."""
    counts = []
    for rounds in (1, 2):
        run(case, build, folder, rounds, ["valgrind", "--tool=callgrind", "--callgrind-out-file=n"])
        counts += re.findall(r"^summary: (\d+)", (folder / "n").read_text(), re.MULTILINE)
    return int(counts[1]) - int(counts[0])


def main() -> None:
    if len(sys.argv) < 2 or sys.argv[2:] not in ([], ["--quick"]):
        sys.exit(__doc__)
    build = Path(sys.argv[1]).resolve()
    is_quick = len(sys.argv) > 2
    rounds, repeats = (5, 1) if is_quick else (20, 5)

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # The cases take turns, so that a busy spell falls on all alike.
        turns = [[run(case, build, folder, rounds, []) for case in CASES] for _ in range(repeats)]
        seconds = [min(times) for times in zip(*turns)]
        counts = [  # Deep tracebacks would take callgrind many minutes.
            0 if is_quick or case.depth > 1 else instructions_a_round(case, build, folder)
            for case in CASES
        ]

    print(f"objects.py, {rounds} rounds: CPU time, and instructions a round")
    for case, time, count in zip(CASES, seconds, counts):
        counted = f" {count / 1e6:7.0f} M {count / counts[0]:6.2f}x" if count else ""
        print(f"  {case.name:<46} {time:6.2f} s {time / seconds[0]:6.2f}x{counted}")


if __name__ == "__main__":
    main()
