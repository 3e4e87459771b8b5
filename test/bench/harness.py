"""What every part shares: the build, the programs compiled for it, and what /proc says of them.

A part runs in an empty folder of its own, with a private HEAPTAP_SOCKET.
"""

import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
WORKLOADS = ROOT / "test/bench/workloads"
TOOLS = ROOT / "test/bench/tools"

KIB = 1 << 10
MIB = 1 << 20
GIB = 1 << 30


@dataclass(frozen=True)
class Options:
    build: Path
    quick: bool
    longer: float  # multiplies the time that is spent on each timed configuration

    @property
    def heaptap(self) -> str:
        return f"{self.build}/daemon/heaptap"

    @property
    def shim(self) -> str:
        return f"{self.build}/client/libheaptap-malloc.so"

    def record(self, interval: int, *options: str, folder: str = ".") -> list[str]:
        """The words to put before a command, to profile it into bench.heaptap."""
        output = f"{folder}/bench.heaptap"
        return [self.heaptap, "record", "-i", str(interval), "-o", output, *options, "--"]


def run(*command: str | Path) -> str:
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode != 0:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{result.stderr}")
    return result.stdout.strip()


# A child's highest RSS starts as its parent's, so a small parent comes between.
USAGE_PROBE = """
import os, sys
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print("\\n", usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
sys.exit(status != 0)
"""


def usage_of(*command: str) -> tuple[float, int]:
    """Its CPU time, and the highest RSS of any of its processes, in bytes."""
    *_, seconds, peak = run(sys.executable, "-S", "-c", USAGE_PROBE, *command).split()
    return float(seconds), int(peak) * KIB


def instructions(launcher: list[str], command: list[str]) -> int:
    """Callgrind's count, which does not depend on the machine's load. `command` may begin with
    further options for it."""
    run(*launcher, "valgrind", "--tool=callgrind", "--callgrind-out-file=counts", *command)
    return int(re.findall(r"^summary: (\d+)", Path("counts").read_text(), re.MULTILINE)[0])


def compile_c(output: str, *arguments: str | Path) -> None:
    run("cc", "-O2", "-g", "-D_GNU_SOURCE", f"-I{ROOT}", "-o", output, *arguments)


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def memory(pid: int, key: str) -> int:
    """A figure of /proc/PID/status, such as VmHWM, in bytes. It is 0 once the process has ended."""
    found = re.search(key + r":\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) * KIB if found else 0
