"""heaptap for Python. Importing it lets sessions profile this process: `heaptap record -p PID`.

It may be imported before pytest, which would warn of that without this word: PYTEST_DONT_REWRITE
"""

from . import _native
from ._native import snapshot

__all__ = ["record", "snapshot", "tag"]

# Every profiled program imports this at start-up, so it loads no module that Python has not.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from contextlib import AbstractContextManager
    from os import PathLike
    from typing import Any, Callable, TypeVar

    _Function = TypeVar("_Function", bound=Callable[..., Any])


def record(
    output: "str | PathLike[str]", *, interval: int | str = 4096
) -> "AbstractContextManager[None]":
    """Profiles this process during a `with` block. The extension of `output` picks the format.

    If that cannot be done, it says why on standard error, and the block runs unprofiled.
    """
    from ._recorder import recording

    return recording(output, interval)


# A scope is one run of a `with` block, and tags.c takes the last in `scopes` that is not void. A
# task starts with its parent's scopes, and keeps them after they have ended in the parent. A
# scope's `context_id` is that of the context that opened it, or 0 once it has ended there.


def _scopes_that_matter() -> list[_native.Scope]:
    """This context's own, after the last that it inherited. Chains of tasks can be endless."""
    here = _native.context_id()
    kept: list[_native.Scope] = []
    for scope in _native.scopes.get(()):
        if not scope.is_void:
            kept = [*kept, scope] if scope.context_id == here else [scope]
    return kept


class tag:
    """Tags what a task or thread allocates, in every heap. Use it in `with`, or as a decorator.

    Tags may nest. Tasks and callbacks that are started within one inherit it, as they do any
    context variable.
    """

    def __init__(self, name: str) -> None:
        self._name = name
        self._number = _native.tag_named(name)
        self._first_scopes: list[_native.Scope] = []  # up to two

    def __enter__(self) -> None:
        scope = _native.Scope(self._number)
        if len(self._first_scopes) < 2:
            self._first_scopes.append(scope)
        _native.scopes.set((*_scopes_that_matter(), scope))
        scope.context_id = _native.context_id()

    def __exit__(self, kind: type[BaseException] | None = None, *details: object) -> None:
        scope = self._ending_scope()
        if scope is None:
            return

        # A generator may end in another task, which cannot change the context that opened the
        # scope. The collector may close one in the middle of a change to this context.
        if scope.context_id != _native.context_id() or kind is GeneratorExit:
            scope.make_void()
        else:
            _native.scopes.set(tuple([kept for kept in _native.scopes.get() if kept is not scope]))
            scope.context_id = 0

    def _ending_scope(self) -> _native.Scope | None:
        if len(self._first_scopes) == 1:
            return self._first_scopes[0]

        here = _native.context_id()
        for scope in reversed(_native.scopes.get(())):
            if scope.tag == self._number and scope.context_id == here and not scope.is_void:
                return scope
        return None

    def __call__(self, function: "_Function") -> "_Function":
        import functools
        import inspect

        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError(
                f"heaptap.tag cannot decorate {function!r}: a generator runs after its call has "
                "returned; put 'with heaptap.tag(...)' around the code that iterates over it"
            )

        def call(*arguments: "Any", **keywords: "Any") -> "Any":
            with tag(self._name):
                return function(*arguments, **keywords)

        async def await_call(*arguments: "Any", **keywords: "Any") -> "Any":
            with tag(self._name):
                return await function(*arguments, **keywords)

        wrapper: "Any" = await_call if inspect.iscoroutinefunction(function) else call
        tagged: "_Function" = functools.wraps(function)(wrapper)
        return tagged
