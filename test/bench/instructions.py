"""Counts the instructions that the malloc shim adds to each malloc/free pair of churn.c.

    python3 test/bench/instructions.py BUILD_FOLDER

Callgrind's counts do not depend on the machine's load. They cover the profiled process in user
space: not the kernel, and not the daemon.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

CHURN_SOURCE = Path(__file__).resolve().parent / "workloads/churn.c"

# The difference between two runs leaves out start-up and the first visit to each call site.
SHORT_RUN_PAIRS = 256_000
LONG_RUN_PAIRS = 1_280_000


def instructions(launcher: list[str], pairs: int, folder: Path) -> int:
    counts = folder / "callgrind.out"
    command = [
        *launcher, "valgrind", "--tool=callgrind", f"--callgrind-out-file={counts}",
        "./churn", str(pairs),
    ]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if result.returncode != 0:
        sys.exit(f"{' '.join(command)} failed:\n{result.stderr}")
    return int(re.findall(r"^summary: (\d+)", counts.read_text(), re.MULTILINE)[0])


def per_pair(launcher: list[str], folder: Path) -> float:
    short, long = (instructions(launcher, n, folder) for n in (SHORT_RUN_PAIRS, LONG_RUN_PAIRS))
    return (long - short) / (LONG_RUN_PAIRS - SHORT_RUN_PAIRS)


def require_samples(folder: Path) -> None:
    """A session that failed to start would look wonderfully cheap."""
    if "burst" not in (folder / "churn.folded").read_text():
        sys.exit("the profile of churn has no samples, so its cost means nothing")


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    build = Path(sys.argv[1]).resolve()
    preload = ["env", f"LD_PRELOAD={build}/client/libheaptap-malloc.so"]
    record = [f"{build}/daemon/heaptap", "record", "--seed", "1", "-o", "churn.folded"]

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        subprocess.run(["cc", "-O2", "-pthread", CHURN_SOURCE, "-o", folder / "churn"], check=True)

        plain = per_pair([], folder)
        print("instructions per malloc/free pair")
        print(f"  unprofiled        {plain:7.1f}")
        print(f"  shim, idle        {per_pair(preload, folder) - plain:+7.1f}")
        for interval in ("512 KiB", "4 KiB"):
            added = per_pair([*record, "-i", interval, "--"], folder) - plain
            require_samples(folder)
            print(f"  shim at {interval:<9} {added:+7.1f}")


if __name__ == "__main__":
    main()
