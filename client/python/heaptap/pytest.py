"""A pytest plugin: the markers `max_peak` and `max_retained` limit a test's memory.

pip has every run of pytest load it, so it keeps to what pytest 6.2 and pluggy 0.13 have.
"""

from __future__ import annotations

import gc
import linecache
import logging
import os
import re
import sys
import tracemalloc
import warnings
from collections import Counter
from collections.abc import Callable, Generator
from typing import NamedTuple, TypeVar

import pytest

from . import _native

__all__: list[str] = []

_MARKERS = {
    "max_peak": "fail if the test's blocks ever add up to more than this, such as '10M'",
    "max_retained": "fail if the test leaves more than this allocated, such as '64k'",
}
_MOST_ROWS = 5

_Method = TypeVar("_Method")


def _hook(**options: bool) -> Callable[[_Method], _Method]:
    """Older releases of pluggy have no types."""
    decorator: Callable[[_Method], _Method] = pytest.hookimpl(None, **options)
    return decorator


class _Frame(NamedTuple):
    function: str
    file: str
    line: int


class _Site(NamedTuple):
    via: str
    frames: tuple[_Frame, ...]  # the user's, innermost first


def pytest_configure(config: pytest.Config) -> None:
    for name, meaning in _MARKERS.items():
        config.addinivalue_line("markers", f"{name}(size): {meaning}")
    meter = _Meter()
    config.pluginmanager.register(meter)
    config.pluginmanager.register(_Judge(meter))


class _Meter:
    limits: dict[str, int] = {}
    refusal = ""

    @_hook(trylast=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        _read_limits(item)

    # The innermost wrapper, so that other plugins' work is left out.
    @_hook(hookwrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, object, None]:
        self.limits, self.refusal = _read_limits(item), ""
        if self.limits:
            # The test meets the collector and the free lists in one state, whatever ran before it.
            gc.collect()
            try:
                _native.start_sites(tracemalloc.is_tracing() and tracemalloc.get_traceback_limit())
            except RuntimeError as error:
                self.refusal = f"heaptap cannot measure this test: {error}"
        try:
            yield
        finally:
            if self.limits and not self.refusal:
                _native.stop_sites()


class _Judge:
    """A wrapper cannot fail a test in every pluggy. This runs after one that has not raised."""

    def __init__(self, meter: _Meter) -> None:
        self._meter = meter

    @_hook(trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> None:
        meter = self._meter
        if meter.limits and (failure := meter.refusal or _find_excess(item, meter.limits)):
            pytest.fail(failure, pytrace=False)


def _find_excess(item: pytest.Item, limits: dict[str, int]) -> str:
    if "max_retained" in limits:
        _drop_log_records(item)
        _share_repeated_warnings()
        # The interpreter caches the names of attributes that were looked up.
        getattr(sys, "_clear_internal_caches", sys._clear_type_cache)()
        gc.collect()
    sizes: dict[str, Counter[_Site]] = {name: Counter() for name in _MARKERS}
    for live, at_peak, frames in _native.stop_sites():
        site = _make_site(frames)
        sizes["max_peak"][site] += at_peak
        if site.via != "import":  # which test pays for a module depends on their order
            sizes["max_retained"][site] += live

    folder = str(item.config.invocation_params.dir)
    return "\n\n".join(_explain(name, limit, sizes[name], folder)
                       for name, limit in limits.items() if sizes[name].total() > limit)


def _read_limits(item: pytest.Item) -> dict[str, int]:
    marks = filter(None, map(item.get_closest_marker, _MARKERS))
    return {mark.name: _read_limit(mark) for mark in marks}


def _read_limit(mark: pytest.Mark) -> int:
    """Sizes are written as for the heaptap command."""
    values = [*mark.args, *mark.kwargs.values()]
    if len(values) == 1 and set(mark.kwargs) <= {"size"}:
        (size,) = values
        if isinstance(size, int | float) and not isinstance(size, bool) and 0 <= size < 2**63:
            return int(size)
        pattern = r" *([0-9]{1,19}(?:\.[0-9]*)?|\.[0-9]+) *(?:([kmgt])i?b?|b|bytes?)? *"
        if isinstance(size, str) and (match := re.fullmatch(pattern, size.lower())):
            return round(float(match[1]) * (1 << 10 * " kmgt".index(match[2] or " ")))

    given = [*map(repr, mark.args), *(f"{key}={value!r}" for key, value in mark.kwargs.items())]
    pytest.fail(f"{mark.name}({', '.join(given)}): give one size, such as 4096, '512k' or '1.5G'",
                pytrace=False)


def _drop_log_records(item: pytest.Item) -> None:
    """pytest keeps them for `caplog`, along with their arguments. Reports have a text of them."""
    if "caplog" not in getattr(getattr(item, "_request", None), "fixturenames", ()):
        for handler in logging.root.handlers:
            if type(handler).__module__ == "_pytest.logging":
                getattr(handler, "records", []).clear()


def _share_repeated_warnings() -> None:
    """pytest keeps every warning for its summary, in which equal ones are only counted."""
    caught = getattr(getattr(warnings, "_showwarnmsg_impl", None), "__self__", None)
    if isinstance(caught, list):
        first: dict[object, warnings.WarningMessage] = {}
        caught[:] = [
            first.setdefault((each.category, each.filename, each.lineno, str(each.message)), each)
            for each in caught
        ]


def _make_site(names: list[tuple[bytes, bytes, int]]) -> _Site:
    called, *frames = (_Frame(os.fsdecode(function), os.fsdecode(file), line)
                       for function, file, line in names)
    if called.file.startswith("<frozen importlib._bootstrap>"):
        return _Site("import", tuple(frames))
    if called == frames[0]:
        return _Site("", tuple(frames))
    package = re.match(r".*/(?:(?:site|dist)-packages|python3[^/]*)/(\w+)", called.file)
    return _Site(package[1] if package else called.function, tuple(frames))


def _explain(name: str, limit: int, sizes: Counter[_Site], folder: str) -> str:
    def place(frame: _Frame) -> str:
        return f"{frame.file.removeprefix(folder + os.sep)}:{frame.line}"

    total = sizes.total()
    figures = _spell(total), _spell(limit)
    if figures[0] == figures[1]:
        figures = f"{total:,} B", f"{limit:,} B"
    verb = "peaked at" if name == "max_peak" else "retained"
    lines = [f"the test {verb} {figures[0]}, over its {name} of {figures[1]}"]

    rows = [row for row in sizes.most_common(_MOST_ROWS) if row[1] * 100 >= total]
    for (via, (frame, *callers)), size in rows or sizes.most_common(_MOST_ROWS):
        first, *rest = dict.fromkeys(map(place, (frame, *callers)))
        row = f"{_spell(size):>10}  {first} in {frame.function}" + (f", via {via}" if via else "")
        lines.append(" ← ".join([row, *rest]))
        if source := linecache.getline(frame.file, frame.line).strip():
            lines.append(f"{'':14}{source}")
        total -= size
    if total:
        lines.append(f"{_spell(total):>10}  elsewhere")
    return "\n".join(lines)


def _spell(size: float) -> str:
    units = ["B", "KiB", "MiB", "GiB", "TiB"]
    while size >= 1023.5 and len(units) > 1:
        size /= 1024
        del units[0]
    decimals = 0 if units[0] == "B" or size >= 99.95 else 1 if size >= 9.995 else 2
    return f"{size:.{decimals}f} {units[0]}"
