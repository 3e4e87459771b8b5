"""Checks bench.heaptap, since a profiler that dropped samples would look wonderfully cheap."""

import math
import sys

from bench.harness import Options, run

# A right estimate is further off than this in fewer than one run in 100,000.
STANDARD_ERRORS = 5


def stacks(options: Options, *filters: str) -> list[tuple[str, int]]:
    """The folded stacks and their amounts. Fails on any loss, which the root's name would state."""
    lines = run(options.heaptap, "report", "bench.heaptap", "--format=folded", "-o-", *filters)
    found = []
    for line in lines.splitlines():
        stack, amount = line.rsplit(" ", 1)
        if " [" in (root := stack.partition(";")[0]):
            sys.exit(f"the profile is not complete: {root}")
        found.append((stack, int(amount)))
    return found


def blocks_by_stack(options: Options, function: str) -> list[int]:
    allocated = stacks(options, "--metric=allocated", "--blocks")
    return [blocks for stack, blocks in allocated if stack.endswith(f";{function}")]


def require(what: str, found: float, expected: float, tolerance: float = 0) -> None:
    if abs(found - expected) > tolerance:
        sys.exit(f"the profile is wrong: it has {found:,.0f} {what}, "
                 f"not {expected:,.0f} ± {tolerance:,.0f}")


def require_bytes(options: Options, metric: str, expected: int, interval: int, slack: int) -> None:
    """Compares the total of all heaps. `slack` is how far `expected` itself may be off."""
    # With a heap named, memory that a program maps for itself, as g++ does, is no loss.
    folded = stacks(options, f"--metric={metric}", "--hide=.", "--heap=*")
    found = sum(amount for _, amount in folded)
    # No block adds more variance than its size times the interval. The second term covers the
    # skew of an estimate from few samples.
    error = math.sqrt(expected * interval) + interval
    require(f"{metric} bytes", found, expected, STANDARD_ERRORS * error + slack)
