"""Tells meson and setup.py whether the adapter can be built for the interpreter that runs this.

As a script, it prints an extension's suffix and the headers' folders, or fails with the cause.
"""

import os
import sys
import sysconfig

# interpreter.h and tags.c read CPython's internals, which any minor version may change. They can
# still compile then, and crash the program.
OLDEST, NEWEST = (3, 10), (3, 14)


def find_obstacle() -> str:
    """Empty if there is none."""
    version = sys.version_info[:2]
    if sys.implementation.name != "cpython" or version < OLDEST:
        return "it is not CPython %d.%d or later" % OLDEST
    if version > NEWEST:
        return (
            "it is Python %d.%d, and this heaptap knows CPython's internals only up to %d.%d; "
            "use a later heaptap or an earlier Python" % (version + NEWEST)
        )
    if sysconfig.get_config_var("Py_GIL_DISABLED"):
        return "it is a free-threaded build"
    if not os.path.exists(sysconfig.get_path("include") + "/Python.h"):
        return "its headers are missing; install python3-dev"
    return ""


if __name__ == "__main__":
    if find_obstacle():
        sys.exit(find_obstacle())
    print(sysconfig.get_config_var("EXT_SUFFIX")[1:-len(".so")])
    print(sysconfig.get_path("include"))
    print(sysconfig.get_path("platinclude"))
