"""Compares named allocation with UCX's own memtrack, for each pair of named.c.

    python3 test/bench/memtrack.py BUILD_FOLDER

Callgrind runs one thread at a time, so only the CPU times show contention. They are medians of
runs that take turns.
"""

import os
import re
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
LIVE_BLOCKS_A_THREAD = 1024
COUNTED_PAIRS = (50_000, 150_000)
TIMED_PAIRS = 2_000_000
ROUNDS = 7

# The program, and the variable that turns its tracking on.
CONTENDERS = {
    "tracking off": ("./ours", None),
    "heaptap": ("./ours", "HEAPTAP_MEMTRACK_DEST"),
    "UCX": ("./theirs", "UCX_MEMTRACK_DEST"),
}


def compile_both(build: Path) -> None:
    compile_named = ["cc", "-O2", "-pthread", str(HERE / "workloads/named.c")]
    library = build / "client/memtrack"
    ours = [f"-I{HERE}/../../client/include", f"-L{library}", f"-Wl,-rpath,{library}"]
    subprocess.run([*compile_named, *ours, "-lheaptap-memtrack", "-o", "ours"], check=True)
    subprocess.run([*compile_named, "-DWITH_LIBUCS", "-l:libucs.so.0", "-o", "theirs"], check=True)


def run(launcher: list[str], contender: str, pairs: int, threads: int) -> None:
    program, variable = CONTENDERS[contender]
    env = {**os.environ, "UCX_VFS_ENABLE": "n", **({variable: "stdout"} if variable else {})}
    command = [*launcher, program, str(pairs), str(threads)]
    dump = subprocess.run(command, env=env, check=True, capture_output=True, text=True).stdout

    # A tracker that failed to start would look wonderfully cheap.
    blocks = LIVE_BLOCKS_A_THREAD * threads // 8
    if variable and not re.search(rf"mm_recv_desc: .*count: +{blocks} /", dump):
        sys.exit(f"{contender} did not count the blocks, so its cost means nothing:\n{dump}")


def instructions_a_pair(contender: str, threads: int) -> float:
    counts = []
    for pairs in COUNTED_PAIRS:
        run(["valgrind", "--tool=callgrind", "--callgrind-out-file=out"], contender, pairs, threads)
        counts.append(int(re.findall(r"^summary: (\d+)", Path("out").read_text(), re.M)[0]))
    return (counts[1] - counts[0]) / (COUNTED_PAIRS[1] - COUNTED_PAIRS[0])


def nanoseconds_a_pair(contender: str, threads: int) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    run([], contender, TIMED_PAIRS, threads)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return seconds * 1e9 / TIMED_PAIRS


def compare(threads: int) -> None:
    rounds = [{c: nanoseconds_a_pair(c, threads) for c in CONTENDERS} for _ in range(ROUNDS)]
    for contender in CONTENDERS:
        times = [result[contender] for result in rounds]
        print(
            f"  {threads:7}  {contender:12}  {instructions_a_pair(contender, threads):12.1f}"
            f"  {statistics.median(times):6.1f} ({min(times):.1f} to {max(times):.1f})"
        )


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    build = Path(sys.argv[1]).resolve()

    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        compile_both(build)
        print("named allocation, for each malloc/free pair")
        print("  threads  tracker       instructions  CPU ns")
        for threads in (1, 2):
            compare(threads)


if __name__ == "__main__":
    main()
