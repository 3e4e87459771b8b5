"""Measures what heaptap costs, and prints Markdown tables. docs/performance.md has the method."""

import argparse
import contextlib
import importlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from bench import tables
from bench.harness import ROOT, Options

# A part is the module of that name, whose measure() takes the options.
DEFAULT_PARTS = ["instructions", "timing", "intake", "memory", "live", "start", "api", "attach"]
OTHER_PARTS = ["steady", "daemon", "reports", "memtrack", "python", "leaks", "resident", "soak"]


@contextlib.contextmanager
def private_folder() -> Iterator[None]:
    # A socket's path must fit 108 bytes, which one under TMPDIR may not.
    with tempfile.TemporaryDirectory(prefix="heaptap-", dir="/tmp") as folder:
        os.chdir(folder)
        os.environ["HEAPTAP_SOCKET"] = f"{folder}/socket"
        yield
        os.chdir(ROOT)


def run_part(name: str, options: Options) -> None:
    module, _, choice = name.partition(":")
    with private_folder():
        part = importlib.import_module(f"bench.{module}")
        part.measure(options, *filter(None, choice.split(",")))


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=(
        f"by default {', '.join(DEFAULT_PARTS)}; also {', '.join(OTHER_PARTS)}; "
        "timing:WORKLOAD,... times only those workloads, "
        "and soak:KIND,... tries only those kinds"))
    parser.add_argument("--quick", action="store_true",
                        help="use small sizes, and with no NAME run every part")
    parser.add_argument("--longer", type=float, default=1, metavar="FACTOR",
                        help="spend so many times longer on `timing`, for steadier medians")
    parser.add_argument("--build", type=Path, default=ROOT / "build", metavar="FOLDER",
                        help="the build to measure (default: build)")
    arguments = parser.parse_intermixed_args()
    for name in arguments.names:
        if name not in DEFAULT_PARTS + OTHER_PARTS and not name.startswith(("timing:", "soak:")):
            parser.error(f"there is no part '{name}'; --help lists them")

    options = Options(arguments.build.resolve(), arguments.quick, arguments.longer)
    print(f"Load average at the start: {os.getloadavg()[0]:.2f}, on {os.cpu_count()} cores.")
    for name in arguments.names or DEFAULT_PARTS + OTHER_PARTS * options.quick:
        run_part(name, options)
    tables.show_targets(is_judged=not options.quick)


if __name__ == "__main__":
    main()
