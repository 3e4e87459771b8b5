"""Measures what heaptap costs, and prints Markdown tables. docs/performance.md has the method."""

import argparse
import contextlib
import functools
import importlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench import tables
from bench.harness import ROOT, Options

# A part is the module of that name, whose measure() takes the options.
DEFAULT_PARTS = ["instructions", "timing", "intake", "memory", "live", "start", "api"]
OTHER_PARTS = ["steady", "daemon", "reports", "memtrack", "python"]

# These are programs of their own, which take the build folder. Most also take --quick.
PROGRAMS = {"api", "reports", "memtrack", "python"}
ALWAYS_FULL = {"memtrack"}


@contextlib.contextmanager
def private_folder() -> Iterator[None]:
    # A socket's path must fit 108 bytes, which one under TMPDIR may not.
    with tempfile.TemporaryDirectory(prefix="heaptap-", dir="/tmp") as folder:
        os.chdir(folder)
        os.environ["HEAPTAP_SOCKET"] = f"{folder}/socket"
        yield
        os.chdir(ROOT)


def run_program(name: str, options: Options) -> str:
    command = [sys.executable, f"{ROOT}/test/bench/{name}.py", str(options.build)]
    if options.quick and name not in ALWAYS_FULL:
        command.append("--quick")
    with tempfile.TemporaryDirectory(prefix="heaptap-", dir="/tmp") as folder:
        result = subprocess.run(
            command, cwd=ROOT, stdout=subprocess.PIPE, text=True,
            env={**os.environ, "PYTHONPATH": f"{ROOT}/test", "HEAPTAP_SOCKET": f"{folder}/socket"},
        )
    if result.returncode != 0:
        sys.exit(f"{result.stdout}{name}.py failed")
    output = result.stdout.rstrip()
    return f"\n### {name}.py\n\n" + (output if "|---" in output else f"```\n{output}\n```")


def run_parts(names: list[str], options: Options) -> None:
    programs = [name for name in names if name in PROGRAMS]
    # A quick run's times mean nothing, so its programs can run beside its other parts.
    with ThreadPoolExecutor(max_workers=2) as pool:
        run = functools.partial(run_program, options=options)
        outputs = pool.map(run, programs) if options.quick else map(run, programs)
        for name in names:
            if name not in PROGRAMS:
                module, _, choice = name.partition(":")
                with private_folder():
                    measure = importlib.import_module(f"bench.{module}").measure
                    measure(options, *filter(None, choice.split(",")))
        for output in outputs:
            print(output, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=(
        f"by default {', '.join(DEFAULT_PARTS)}; also {', '.join(OTHER_PARTS)}; "
        "timing:WORKLOAD,... times only those workloads"))
    parser.add_argument("--quick", action="store_true",
                        help="use small sizes, and with no NAME run every part that has them")
    parser.add_argument("--longer", type=float, default=1, metavar="FACTOR",
                        help="spend so many times longer on `timing`, for steadier medians")
    parser.add_argument("--build", type=Path, default=ROOT / "build", metavar="FOLDER",
                        help="the build to measure (default: build)")
    arguments = parser.parse_intermixed_args()
    for name in arguments.names:
        if name not in DEFAULT_PARTS + OTHER_PARTS and not name.startswith("timing:"):
            parser.error(f"there is no part '{name}'; --help lists them")

    options = Options(arguments.build.resolve(), arguments.quick, arguments.longer)
    print(f"Load average at the start: {os.getloadavg()[0]:.2f}, on {os.cpu_count()} cores.")
    brief_parts = [name for name in DEFAULT_PARTS + OTHER_PARTS if name not in ALWAYS_FULL]
    run_parts(arguments.names or (brief_parts if options.quick else DEFAULT_PARTS), options)
    tables.show_targets(is_judged=not options.quick)


if __name__ == "__main__":
    main()
