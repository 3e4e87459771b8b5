"""heaptap for Python. Importing it lets sessions profile this process: `heaptap record -p PID`."""

# Every profiled program imports this at start-up, so it loads no module that Python has not.
from _thread import _local  # type: ignore

from . import _native
from ._native import snapshot

__all__ = ["snapshot", "tag"]


class _Thread(_local):  # type: ignore
    def __init__(self) -> None:
        self.blocks: list[tag] = []  # that are open, oldest first
        self.outer = 0  # the tag from before the first


_thread = _Thread()


class tag:
    """Tags what this thread allocates within a `with` block, in every heap. Blocks may nest."""

    def __init__(self, name: str) -> None:
        self._number = _native.tag_named(name)

    def __enter__(self) -> None:
        blocks = _thread.blocks
        blocks.append(self)
        outer = _native.set_tag(self._number)
        if len(blocks) == 1:
            _thread.outer = outer

    def __exit__(self, *exception: object) -> None:
        # Tasks end their blocks in any order, and a generator may be finished by another thread.
        blocks = _thread.blocks
        index = len(blocks) - 1
        while index >= 0 and blocks[index] is not self:
            index -= 1
        if index >= 0:
            del blocks[index]
            _native.set_tag(blocks[-1]._number if blocks else _thread.outer)
