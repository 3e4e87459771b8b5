"""Stands in for the standard module: `from heaptap import tracemalloc`.

The classes are the standard ones, and the engine is heaptap's. It needs no daemon.
"""

from tracemalloc import (
    DomainFilter, Filter, Frame, Snapshot, Statistic, StatisticDiff, Trace, Traceback,
)

from . import _native
from ._native import (
    clear_traces, get_traceback_limit, get_traced_memory, get_tracemalloc_memory, is_tracing,
    reset_peak, start, stop,
)

__all__ = [
    "DomainFilter", "Filter", "Frame", "Snapshot", "Statistic", "StatisticDiff", "Trace",
    "Traceback", "clear_traces", "get_object_traceback", "get_traceback_limit",
    "get_traced_memory", "get_tracemalloc_memory", "is_tracing", "reset_peak", "start", "stop",
    "take_snapshot",
]

_get_traces = _native.get_traces


def get_object_traceback(obj: object) -> Traceback | None:
    """Where `obj` was allocated, or None if it has no trace."""
    frames = _native.get_object_traceback(obj)
    return None if frames is None else Traceback(frames)


def take_snapshot() -> Snapshot:
    """The traces of all live blocks."""
    if not is_tracing():
        # Callers compare this text with the standard module's.
        raise RuntimeError(
            "the tracemalloc module must be tracing memory allocations to take a snapshot"
        )
    return Snapshot(_get_traces(), get_traceback_limit())
