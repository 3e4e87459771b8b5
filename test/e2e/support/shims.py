"""Runs `heaptap record` with one of the test builds of the shim, from shims/."""

import shutil
from pathlib import Path

from harness import BUILD, HEAPTAP


def heaptap_with_shim(name: str) -> Path:
    """A copy of heaptap in the test's folder, which finds that shim in place of the real one."""
    tree = Path(f"with-{name}").resolve()
    for folder in ("daemon", "client"):
        (tree / folder).mkdir(parents=True)
    shim = BUILD / f"test/e2e/support/shims/{name}.so"
    shutil.copy(shim, tree / "client/libheaptap-malloc.so")
    return Path(shutil.copy(HEAPTAP, tree / "daemon"))
