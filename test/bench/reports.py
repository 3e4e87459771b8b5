"""Measures the time and memory of reports on 100,000 and 1,000,000 distinct stacks.

    python3 test/bench/reports.py BUILD_FOLDER [--quick]

--quick takes 1,000 and 10,000 stacks.
Times are CPU time, which a busy machine changes little. The tools use one core.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

SOURCE = Path(__file__).resolve().parent / "workloads/stacks.c"
RECORDING = "stacks.heaptap"

# The last word of each is the file that it writes.
COMMANDS = {
    "text": ["report", RECORDING, "-o", "report.txt"],
    "HTML": ["report", RECORDING, "-o", "report.html"],
    "diff": ["diff", f"{RECORDING}@1s", f"{RECORDING}@end", "-o", "diff.txt"],
}


def measure(command: list[str], folder: Path) -> tuple[float, float]:
    """CPU seconds and the highest resident size in MiB."""
    with subprocess.Popen(command, cwd=folder) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"{' '.join(command)} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def require_all_stacks(count: int, folder: Path) -> None:
    """A recording that lost stacks would look wonderfully cheap. The text shows five of them."""
    if f" {count - 5:,} more" not in (folder / "report.txt").read_text():
        sys.exit(f"the recording does not have {count:,} stacks, so its cost means nothing")


def main() -> None:
    if len(sys.argv) < 2 or sys.argv[2:] not in ([], ["--quick"]):
        sys.exit(__doc__)
    heaptap = f"{Path(sys.argv[1]).resolve()}/daemon/heaptap"

    print(f"{'stacks':>11}  output  CPU time    memory       file")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        subprocess.run(["cc", "-O1", "-g", SOURCE, "-o", folder / "stacks"], check=True)
        for digits in (3, 4) if sys.argv[2:] else (5, 6):
            record = [heaptap, "record", "-i", "1", "-o", RECORDING, "./stacks", str(digits)]
            subprocess.run(record, cwd=folder, check=True, capture_output=True)
            for output, arguments in COMMANDS.items():
                seconds, memory = measure([heaptap, *arguments], folder)
                size = (folder / arguments[-1]).stat().st_size / 1024
                print(f"{10**digits:11,}  {output:6} {seconds:7.2f} s {memory:5.0f} MiB "
                      f"{size:6.0f} KiB")
            require_all_stacks(10**digits, folder)


if __name__ == "__main__":
    main()
