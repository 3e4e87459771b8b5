"""heaptap for Python. Importing it lets sessions profile this process: `heaptap record -p PID`."""

# Every profiled program imports this at start-up, so it loads no module that Python has not.
from _thread import get_ident

from . import _native
from ._native import snapshot

__all__ = ["snapshot", "tag"]


class tag:
    """Tags what this thread allocates within a `with` block, in every heap. Blocks may nest."""

    def __init__(self, name: str) -> None:
        self._number = _native.tag_named(name)
        self._outer: dict[int, list[int]] = {}  # by thread, so that threads can share one

    def __enter__(self) -> None:
        outer = self._outer.setdefault(get_ident(), [])
        outer.append(0)
        outer[-1] = _native.set_tag(self._number)

    def __exit__(self, *exception: object) -> None:
        outer = self._outer.get(get_ident())
        if outer:  # A generator may be finished by another thread.
            _native.set_tag(outer.pop())
            if not outer:
                del self._outer[get_ident()]
