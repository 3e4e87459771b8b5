"""Measures what the reporting API costs an allocator that links libheaptap.so.

    python3 test/bench/api.py BUILD_FOLDER [--quick]

Instructions are callgrind's, less those of the same loop with no reports, and include samples.
--quick fills the exact heap with a million blocks in place of ten.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

# What is measured, its workload, the same with no reports, and the target.
CALLS = [
    ("inline countdown", "countdown", "bump", 3),
    ("reportAllocation + reportFree", "reported", "pool", 30),
]
EXACT_HEAPS = [("no checks", "exact"), ("all checks", "checked")]
MOST_BYTES_PER_BLOCK = 64
STEPS = 1_000_000


def output_of(command: list[str], folder: Path) -> str:
    return subprocess.check_output(command, cwd=folder, stderr=subprocess.STDOUT, text=True)


def per_step(launcher: list[str], workload: str, folder: Path) -> float:
    """The difference between two runs leaves out start-up."""
    command = [*launcher, "valgrind", "--tool=callgrind", "./api", workload]
    short, long = (
        int(re.findall(r"Collected : (\d+)", output_of([*command, str(steps)], folder))[0])
        for steps in (STEPS, 2 * STEPS)
    )
    return (long - short) / STEPS


def compile_workload(build: Path, folder: Path) -> None:
    subprocess.run([
        "cc", "-O2", f"-I{ROOT}/client/include", f"{ROOT}/test/bench/workloads/api.c",
        "-o", f"{folder}/api", f"-L{build}/client", f"-Wl,-rpath,{build}/client", "-lheaptap",
    ], check=True)


def count_instructions(build: Path, folder: Path) -> None:
    record = [f"{build}/daemon/heaptap", "record", "--seed", "1", "-o", "api.folded", "-i"]
    sessions: dict[str, list[str]] = {
        "idle": [], "at 512 KiB": [*record, "512k", "--"], "at 4 KiB": [*record, "4k", "--"],
    }

    for title, workload, baseline, target in CALLS:
        print(f"{title}: instructions per 32-byte block (target {target})")
        plain = per_step([], baseline, folder)
        for session, launcher in sessions.items():
            added = per_step(launcher, workload, folder) - plain
            if launcher and "bench;" not in (folder / "api.folded").read_text():
                sys.exit(f"the profile of {workload} has no samples, so its cost means nothing")
            print(f"  {session:<12} {added:+6.1f}")


def measure_memory(blocks: int, folder: Path) -> None:
    print(f"{blocks:,} live exact blocks: bytes per block (target {MOST_BYTES_PER_BLOCK})")
    for title, workload in EXACT_HEAPS:
        stated, resident = map(int, output_of(["./api", workload, str(blocks)], folder).split())
        print(f"  {title:<12} {stated / blocks:6.1f} stated, {resident / blocks:.1f} of peak RSS")


def main() -> None:
    if len(sys.argv) < 2 or sys.argv[2:] not in ([], ["--quick"]):
        sys.exit(__doc__)
    build = Path(sys.argv[1]).resolve()

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        compile_workload(build, folder)
        count_instructions(build, folder)
        measure_memory(1_000_000 if sys.argv[2:] else 10_000_000, folder)


if __name__ == "__main__":
    main()
