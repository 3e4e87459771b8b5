"""Prints Markdown tables, and keeps each figure that has a target for the last one."""

import statistics
from collections.abc import Sequence

from bench.harness import KIB, MIB

_targets: list[tuple[str, ...]] = []


def row(*cells: str) -> None:
    print("|" + "".join(f" {cell} |" if cell else " |" for cell in cells), flush=True)


def table(title: str, *columns: str) -> None:
    print(f"\n### {title}\n")
    row(*columns)
    print("|---" * len(columns) + "|")


def mebibytes(size: float) -> str:
    return f"{size / MIB:,.{1 if size < 100 * MIB else 0}f} MiB"


def interval_name(interval: int) -> str:
    return "`-i 1`" if interval == 1 else f"{interval // KIB} KiB"


def spread(values: Sequence[float]) -> str:
    """Half the distance between the quartiles, against the median."""
    if len(values) < 2:
        return ""
    low, median, high = statistics.quantiles(values, method="inclusive")
    return f"±{(high - low) / 2 / median:.1%}"


def target(measure: str, figure: str, goal: str, is_met: bool) -> None:
    _targets.append((measure, figure, goal, "yes" if is_met else "**no**"))


def at_most(measure: str, value: float, limit: float, unit: str = "", digits: int = 1) -> None:
    is_met = round(value, digits) <= limit
    target(measure, f"{value:,.{digits}f}{unit}", f"≤ {limit:g}{unit}", is_met)


def show_targets(is_judged: bool) -> None:
    if _targets:
        table("Targets", "Measure", "Figure", "Target", "Met")
    for *cells, verdict in _targets:
        row(*cells, verdict if is_judged else "not judged")
